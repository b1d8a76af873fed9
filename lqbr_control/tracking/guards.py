"""The last steps of the torque path, which hold whatever the plan says."""

import casadi as ca
import numpy as np

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip, limited, low_pass
from lqbr_control.models.dynamics import Dynamics
from lqbr_control.models.limits import LIMIT_SLACK

TOLERATED_LAG = 0.008  # s by which the rate limiter may trail the policy; twice this is too much
FULL_SLOWDOWN = 0.1  # the fractional loss of bandwidth from which that lag counts in full
RECOVERY_BANDWIDTH = 2.0  # rad/s at which the policy gets the robot back


def driven_inertia(dynamics: Dynamics, mass: ca.SX) -> ca.SX:
    """Effort per acceleration of the driven joints, while the others swing freely: (nu, nu).

    With S selecting the driven joints, that is inv(S' inv(M) S), over the actuators' gains.
    """
    S = dynamics.selection
    if S.size1() == S.size2():
        inertia = S.T @ mass @ S
    else:
        inertia = ca.inv(S.T @ ca.ldl_solve(ca.densify(ca.SX(S)), *ca.ldl(mass)))
    return ca.diag(1 / dynamics.parameters["actuator_gain"]) @ inertia


def rate_limited_bandwidth(
    max_bandwidth: ca.SX, effort_rate: ca.SX, momentum: ca.SX, offset: ca.SX
) -> ca.SX:
    """The highest bandwidth w at which the limit on `effort_rate` can keep up with a stop.

    Stopping takes effort rates of about w^2 M v and w^3 M e, for a `momentum` M v and an `offset`
    M e. Asking for more makes the effort lag, and the robot then swings ever wider.
    """
    by_momentum = (2 * ca.mmax(ca.fabs(momentum) / effort_rate)) ** -0.5
    by_offset = (2 * ca.mmax(ca.fabs(offset) / effort_rate)) ** (-1 / 3)
    return ca.fmin(max_bandwidth, ca.fmin(by_momentum, by_offset))


def recovery_blend(
    kernel: Recurrence, lag: ca.SX, slowdown: ca.SX, allowed: ca.SX, dt: ca.SX
) -> ca.SX:
    """How far, from 0 to 1, to turn from the policy to a law that knows the rate limit.

    A policy that asks for effort faster than it can be given acts late, and a small push then grows
    into a swing. `lag` [s] is how long the limiter would take to reach the policy's effort. It
    counts only while the error is large enough to cause a `slowdown` of the rate-limited bandwidth,
    so that noise alone does nothing.
    """
    excess_lag = clip((lag - TOLERATED_LAG) / TOLERATED_LAG, 0, 1)
    needed = excess_lag * clip(slowdown / FULL_SLOWDOWN, 0, 1)
    fading = low_pass(kernel.state("recovery"), 0, RECOVERY_BANDWIDTH, dt)
    return kernel.advance("recovery", ca.if_else(allowed, ca.fmax(needed, fading), 0))


def position_range(kernel: Recurrence, q: ca.SX, reset: ca.SX) -> tuple[ca.SX, ca.SX]:
    """The lower and upper position limits, widened for a joint that is outside them.

    So neither arming nor a new limit moves the robot. The widened limit follows the joint as a goal
    brings it back in, and moves out again only on a `reset`.
    """
    nq = q.numel()
    lower = ca.if_else(reset, -np.inf, kernel.state("widened_lower", nq, -np.inf))
    upper = ca.if_else(reset, np.inf, kernel.state("widened_upper", nq, np.inf))
    lower = ca.fmin(kernel.input("lower", nq), ca.fmax(lower, q - LIMIT_SLACK))
    upper = ca.fmax(kernel.input("upper", nq), ca.fmin(upper, q + LIMIT_SLACK))
    return kernel.advance("widened_lower", lower), kernel.advance("widened_upper", upper)


def braking_effort(
    dynamics: Dynamics,
    effort: ca.SX,
    bandwidth: ca.SX,
    position_limits: tuple[ca.SX, ca.SX],
    velocity_limit: ca.SX,
) -> ca.SX:
    """The smallest change of `effort` (nu,) that keeps each joint within its limits.

    With T = 1 / (2 bandwidth), the velocity after T must lie between the two values of
    clip((position limit - q) / (4 T), velocity limit). That makes a stop critically damped.
    """
    q, v, T = dynamics.q, dynamics.v, 1 / (2 * bandwidth)
    a = dynamics.acceleration(q, v, effort, T)
    min_a, max_a = (
        (limited((limit - q) / (4 * T), velocity_limit) - v) / T for limit in position_limits
    )
    inertia = driven_inertia(dynamics, dynamics.implicit_mass(q, v, T))
    return inertia @ dynamics.selection.T @ (clip(a, min_a, max_a) - a)


def limited_effort(previous: ca.SX, target: ca.SX, max_effort: ca.SX, max_change: ca.SX) -> ca.SX:
    """previous + s (target - previous), with the largest s up to 1 that changes no effort by more
    than `max_change`. The target is first cut to `max_effort`.

    All joints share s, because slowing one alone would throw the others through their coupling.
    """
    change = limited(target, max_effort) - previous
    fraction = ca.fmin(1, ca.mmin(max_change / ca.fmax(ca.fabs(change), 1e-300)))
    # A drive may trip on a command that passes its limit even by a rounding error.
    lowest, highest = ca.fmin(previous, -max_effort), ca.fmax(previous, max_effort)
    return clip(previous + fraction * change, lowest, highest)
