"""The last steps of the torque path, which hold whatever the plan says."""

import casadi as ca
import numpy as np

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import all_finite, clip, limited, low_pass
from lqbr_control.models.dynamics import Dynamics
from lqbr_control.models.limits import LIMIT_SLACK

BEARABLE_LAG, FULLY_SLOWED, RECOVERY_BANDWIDTH = 0.008, 0.1, 2.0  # s, a share, and rad/s


def driven_inertia(dynamics: Dynamics, mass: ca.SX) -> ca.SX:
    """Command per acceleration of the driven joints, the others swinging freely: (nu, nu)."""
    S = dynamics.selection
    if dynamics.robot.fully_actuated:
        inertia = S.T @ mass @ S
    else:
        inertia = ca.inv(S.T @ ca.ldl_solve(ca.densify(ca.SX(S)), *ca.ldl(mass)))
    return ca.diag(1 / dynamics.parameters["actuator_gain"]) @ inertia


def affordable_bandwidth(most: ca.SX, rate: ca.SX, momentum: ca.SX, offset: ca.SX) -> ca.SX:
    """The bandwidth w, up to `most`, at which the effort `rate` limit can keep up with a stop.

    That takes rates of about w^2 M v and w^3 M e, for a `momentum` M v and an `offset` M e. Asking
    for more makes the effort lag, and the robot then swings ever wider.
    """
    moving, away = (ca.mmax(ca.fabs(load) / rate) for load in (momentum, offset))
    return ca.fmin(most, ca.fmin((2 * moving) ** -0.5, (2 * away) ** (-1 / 3)))


def recovery_share(
    kernel: Recurrence, lag: ca.SX, slowed: ca.SX, allowed: ca.SX, dt: ca.SX
) -> ca.SX:
    """How far, from 0 to 1, to turn from the policy to a law that knows the rate limit.

    A policy that asks for effort faster than it can be given acts late, and a small push then grows
    into a swing. `lag` [s] is how long the limiter would take to reach the policy's effort. It
    counts only while the error is large enough to have `slowed` the affordable bandwidth, so that
    noise alone does nothing.
    """
    need = clip((lag - BEARABLE_LAG) / BEARABLE_LAG, 0, 1) * clip(slowed / FULLY_SLOWED, 0, 1)
    fading = low_pass(kernel.state("recovery"), 0, RECOVERY_BANDWIDTH, dt)
    return kernel.advance("recovery", ca.if_else(allowed, ca.fmax(need, fading), 0))


def position_range(kernel: Recurrence, q: ca.SX, afresh: ca.SX) -> tuple[ca.SX, ca.SX]:
    """The position limits, widened for a joint that is outside them.

    So neither arming nor a new limit moves the robot. The widened limit follows the joint as a goal
    brings it back in, and never retreats unless `afresh`.
    """
    nq = q.numel()
    lower = ca.if_else(afresh, -np.inf, kernel.state("widened_lower", nq, -np.inf))
    upper = ca.if_else(afresh, np.inf, kernel.state("widened_upper", nq, np.inf))
    lower = ca.fmin(kernel.input("lower", nq), ca.fmax(lower, q - LIMIT_SLACK))
    upper = ca.fmax(kernel.input("upper", nq), ca.fmin(upper, q + LIMIT_SLACK))
    return kernel.advance("widened_lower", lower), kernel.advance("widened_upper", upper)


def braking(
    dynamics: Dynamics,
    effort: ca.SX,
    bandwidth: ca.SX,
    room: tuple[ca.SX, ca.SX],
    speed: ca.SX,
) -> ca.SX:
    """The least change of `effort` that keeps each joint within its `room` and its `speed`.

    With T = 1 / (2 bandwidth), the velocity after T must lie between the two values of
    clip((limit - q) / (4 T), speed), which makes the stop at a limit critically damped.
    """
    q, v, T = dynamics.q, dynamics.v, 1 / (2 * bandwidth)
    a = dynamics.acceleration(q, v, effort, T)
    least, most = ((limited((limit - q) / (4 * T), speed) - v) / T for limit in room)
    inertia = driven_inertia(dynamics, dynamics.implicit_mass(q, v, T))
    return inertia @ dynamics.selection.T @ (clip(a, least, most) - a)


def rate_limited(previous: ca.SX, target: ca.SX, step: ca.SX, limit: ca.SX) -> ca.SX:
    """u = previous + s (target - previous), with the largest s up to 1 that `step` allows.

    All joints share s: clipping one alone would throw the others, through their coupling.
    """
    change = ca.if_else(all_finite(target), limited(target, limit) - previous, 0)
    share = ca.fmin(1, ca.mmin(step / ca.fmax(ca.fabs(change), 1e-300)))
    return clip(previous + share * change, ca.fmin(previous, -limit), ca.fmax(previous, limit))
