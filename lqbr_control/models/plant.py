"""A discrete-time plant x+ = f(x, u; parameters), as CasADi expressions."""

import math
from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from lqbr_control.kernels.inputs import Inputs
from lqbr_control.kernels.products import Multiply, unrolled
from lqbr_control.models.custom_jacobian import CustomJacobian
from lqbr_control.models.stop_gradient import StopGradient


@dataclass(frozen=True, eq=False)
class Plant:
    """A discrete-time plant, x+ = state_map @ reduced_step(x, u).

    `state_map` depends on the parameters alone. Semi-implicit Euler has the reduced step (q, v+),
    so half of its Jacobian is constant, which halves the work of a backward sweep.

    The reduced step comes in two more forms, for derivatives. `jacobian_rule` gives its Jacobian
    from closed forms. `adjoint_step` has the same value and first derivatives, with its costly
    factors behind `stop_gradient`, and gives the cheapest reverse-mode product.
    """

    x: ca.SX
    u: ca.SX
    parameters: Inputs  # run-time inputs, among them the step "dt" [s]
    reduced_step: ca.SX
    state_map: ca.SX
    jacobian_rule: CustomJacobian
    adjoint_step: ca.SX
    state_names: tuple[str, ...]
    input_names: tuple[str, ...]
    wraps: np.ndarray  # (nx,) bool: angles that are the same a turn later
    input_limit: np.ndarray  # (nu,): |u| may not exceed it
    stop_gradient: StopGradient = field(default_factory=StopGradient)
    # The initial values of the states that wrappers appended, for starts that leave them out.
    tail: np.ndarray = field(default_factory=lambda: np.zeros(0))
    scheduled: tuple[str, ...] = ()  # parameters that may differ from knot to knot

    @property
    def nx(self) -> int:
        return self.x.numel()

    @property
    def nu(self) -> int:
        return self.u.numel()

    @property
    def dt(self) -> ca.SX:
        return self.parameters["dt"]

    @property
    def next_state(self) -> ca.SX:
        return self.state_map @ self.reduced_step

    def reduced_jacobian(self, times: Multiply = unrolled) -> ca.SX:
        """d reduced_step / d(x, u), shape (nx, nx + nu). `times` forms its matrix products."""
        return self.jacobian_rule.jacobian(ca.vertcat(self.x, self.u), times)

    def jacobian(self) -> ca.SX:
        """d x+ / d(x, u), shape (nx, nx + nu)."""
        return self.state_map @ self.reduced_jacobian()

    def rate(self, expression: ca.SX) -> ca.SX:
        """d expression / d dt at dt = 0. For `next_state`, this is dx/dt."""
        derivative = ca.reshape(ca.jacobian(ca.vec(expression), self.dt), expression.shape)
        return ca.substitute(derivative, self.dt, ca.SX(0))

    def difference(self, x: ca.SX, reference: ca.SX) -> ca.SX:
        """x - reference for two of this plant's states, with angles the short way round."""
        return difference(x, reference, self.wraps)


def difference(x: ca.SX, reference: ca.SX, wraps: np.ndarray) -> ca.SX:
    """x - reference, the short way round for the entries that wrap."""
    error = x - reference
    for index in np.flatnonzero(wraps).tolist():
        error[index] -= math.tau * ca.floor(error[index] / math.tau + 0.5)
    return error


def nearest_turn(angles: np.ndarray, near: np.ndarray, wraps: np.ndarray) -> np.ndarray:
    """`angles`, with whole turns added to those that wrap so that they lie closest to `near`.

    This is the numeric form of `difference`, which is nearest_turn(x, reference) - reference.
    """
    return angles + wraps * math.tau * np.round((near - angles) / math.tau)
