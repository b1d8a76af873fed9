"""A discrete-time plant x+ = f(x, u; parameters), as CasADi expressions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from lqbr_control.kernels.inputs import Inputs
from lqbr_control.models.frozen import Frozen


@dataclass(frozen=True, eq=False)
class Plant:
    """x+ = lift @ core(x, u), where `lift` depends on the parameters alone.

    Semi-implicit Euler has core = (q, v+): half of its Jacobian is constant, which halves a sweep.
    `tangent`, once thawed, has the core's value and first derivatives, and is cheaper to
    differentiate; its second derivatives are wrong.
    """

    x: ca.SX
    u: ca.SX
    parameters: Inputs  # holds "dt"
    core: ca.SX
    lift: ca.SX
    tangent: ca.SX
    state_names: tuple[str, ...]
    input_names: tuple[str, ...]
    wraps: np.ndarray  # (nx,) bool: angles that are the same a turn later
    input_limit: np.ndarray  # (nu,): |u| may not exceed it
    frozen: Frozen = field(default_factory=Frozen)
    # Where the last states, which a wrapper appended, begin if a start leaves them out.
    tail: np.ndarray = field(default_factory=lambda: np.zeros(0))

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
        return self.lift @ self.core

    def first_derivative(self, derive: Callable[[ca.SX], ca.SX]) -> ca.SX:
        """derive(core), for any `derive` that differentiates once."""
        return self.frozen.thaw(derive(self.tangent))

    def core_jacobian(self) -> ca.SX:
        """d core / d(x, u), shape (nx, nx + nu)."""
        point = ca.vertcat(self.x, self.u)
        return self.first_derivative(lambda core: forward_jacobian(core, point))

    def jacobian(self) -> ca.SX:
        """d x+ / d(x, u), shape (nx, nx + nu)."""
        return self.lift @ self.core_jacobian()

    def difference(self, x: ca.SX, reference: ca.SX) -> ca.SX:
        return difference(x, reference, self.wraps)


def forward_jacobian(expression: ca.SX, point: ca.SX) -> ca.SX:
    """Forward mode: a joint moves only its descendants, so most of its seeds stay zero."""
    return ca.jacobian(expression, point, {"allow_reverse": False})


def difference(x: ca.SX, reference: ca.SX, wraps: np.ndarray) -> ca.SX:
    """x - reference, the short way round for the entries that wrap."""
    error = x - reference
    for index in np.flatnonzero(wraps).tolist():
        error[index] -= math.tau * ca.floor(error[index] / math.tau + 0.5)
    return error


def nearest_turn(angles: np.ndarray, near: np.ndarray, wraps: np.ndarray) -> np.ndarray:
    """`angles`, with whole turns added to those that wrap so that they lie closest to `near`."""
    return angles + wraps * math.tau * np.round((near - angles) / math.tau)
