"""One step of an integrator, as an expression."""

from collections.abc import Callable
from typing import Literal

import casadi as ca

Integrator = Literal["semi_implicit_euler", "rk4"]
RK4_STABILITY = 2.78  # the largest dt times decay rate at which RK4 does not diverge


def rk4(rate: Callable[[ca.SX], ca.SX], x: ca.SX, dt: ca.SX) -> ca.SX:
    """The classical Runge-Kutta step of dx/dt = rate(x)."""
    k1 = rate(x)
    k2 = rate(x + dt / 2 * k1)
    k3 = rate(x + dt / 2 * k2)
    k4 = rate(x + dt * k3)
    return x + dt / 6 * (k1 + 2 * (k2 + k3) + k4)


def semi_implicit_state_map(joints: int, dt: ca.SX) -> ca.SX:
    """The matrix that takes (q, v+) to (q + dt v+, v+)."""
    identity = ca.SX.eye(joints)
    return ca.blockcat([[identity, dt * identity], [ca.SX(joints, joints), identity]])
