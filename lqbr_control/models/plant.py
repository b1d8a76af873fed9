"""A discrete-time plant x+ = f(x, u; parameters), as CasADi expressions."""

import math
from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from lqbr_control.kernels.inputs import Inputs
from lqbr_control.kernels.products import Multiply, unrolled
from lqbr_control.models.custom_jacobian import Outline
from lqbr_control.models.stop_gradient import Frozen


@dataclass(frozen=True, eq=False)
class Plant:
    """x+ = lift @ core(x, u), where `lift` depends on the parameters alone.

    Semi-implicit Euler has core = (q, v+): half of its Jacobian is constant, which halves a sweep.
    For derivatives, the core comes in two more forms. `outline` gives its Jacobian. `tangent`, once
    thawed, has its value and first derivatives only, and gives the cheapest adjoint.
    """

    x: ca.SX
    u: ca.SX
    parameters: Inputs  # holds "dt"
    core: ca.SX
    lift: ca.SX
    outline: Outline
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

    def core_jacobian(self, times: Multiply = unrolled) -> ca.SX:
        """d core / d(x, u), shape (nx, nx + nu)."""
        return self.outline.jacobian(ca.vertcat(self.x, self.u), times)

    def jacobian(self) -> ca.SX:
        """d x+ / d(x, u), shape (nx, nx + nu)."""
        return self.lift @ self.core_jacobian()

    def difference(self, x: ca.SX, reference: ca.SX) -> ca.SX:
        return difference(x, reference, self.wraps)


def difference(x: ca.SX, reference: ca.SX, wraps: np.ndarray) -> ca.SX:
    """x - reference, the short way round for the entries that wrap."""
    error = x - reference
    for index in np.flatnonzero(wraps).tolist():
        error[index] -= math.tau * ca.floor(error[index] / math.tau + 0.5)
    return error


def nearest_turn(angles: np.ndarray, near: np.ndarray, wraps: np.ndarray) -> np.ndarray:
    """`angles`, with whole turns added to those that wrap so that they lie closest to `near`."""
    return angles + wraps * math.tau * np.round((near - angles) / math.tau)
