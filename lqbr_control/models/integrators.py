"""One step of each integrator, as a CasADi expression."""

from collections.abc import Callable
from typing import Literal

import casadi as ca

Integrator = Literal["semi_implicit_euler", "rk4"]
RK4_STABILITY = 2.78  # the largest product of dt and a decay rate at which RK4 does not diverge


def rk4(derivative: Callable[[ca.SX], ca.SX], x: ca.SX, dt: ca.SX) -> ca.SX:
    """The classical Runge-Kutta step of dx/dt = derivative(x)."""
    k1 = derivative(x)
    k2 = derivative(x + dt / 2 * k1)
    k3 = derivative(x + dt / 2 * k2)
    k4 = derivative(x + dt * k3)
    return x + dt / 6 * (k1 + 2 * (k2 + k3) + k4)


def constant_acceleration(q: ca.SX, v: ca.SX, a: ca.SX, dt: ca.SX) -> tuple[ca.SX, ca.SX]:
    """(q + dt v + dt^2 a / 2, v + dt a), which is exact if `a` does not change during the step."""
    return q + dt * (v + dt / 2 * a), v + dt * a


def semi_implicit_reduced_step(q: ca.SX, v: ca.SX, a: ca.SX, dt: ca.SX) -> ca.SX:
    """(q, v+), the part of a semi-implicit Euler step that depends on the dynamics."""
    return ca.vertcat(q, v + dt * a)


def semi_implicit_state_map(joints: int, dt: ca.SX) -> ca.SX:
    """The matrix that completes that step: it takes (q, v+) to (q + dt v+, v+)."""
    identity = ca.SX.eye(joints)
    return ca.blockcat([[identity, dt * identity], [ca.SX(joints, joints), identity]])
