"""The safe state: stop the robot, carry its load, and give way to whatever it presses on.

    effort = g(q) + load - M (w^2 (q - anchor) + 2 w v)

This is a critically damped spring of bandwidth w about `anchor`.

During a trial (see trial.py) it lets `load` leak away and the anchor follow the joint. If the joint
sinks, the leak stops, and an integrator takes the load up again.

Feedback acts only through readings that are trusted. A joint without them is called blind. It is
braked by dead reckoning, and then keeps the effort that was holding it.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.drives import JointGains
from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip, limited, low_pass
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot
from lqbr_control.tracking import trial
from lqbr_control.tracking.guards import driven_inertia, rate_limited_bandwidth
from lqbr_control.tracking.load import (
    LOAD_BANDWIDTH,
    carried_load,
    configured_weight,
    friction_margin,
)
from lqbr_control.tracking.monitor import Observations

LEAK_BANDWIDTH = 5.0  # rad/s
# The integrator's bandwidth over w. This is stable with up to ten times the modelled inertia.
INTEGRAL_RATIO = 0.2
DEADBAND = 0.001  # rad or m, within which the integrator rests, or it would hunt against friction
MAX_OFFSET = 0.05  # rad or m, beyond which the anchor is dragged along, so nothing springs back


class HoldRequest(NamedTuple):
    """What the controller asks of the hold."""

    engaged: ca.SX  # whether the hold commands the robot
    guided: ca.SX  # whether its anchor follows `reference`, in which case it makes no trial
    reference: ca.SX  # (q, v), shape (2 nq,)
    spring: ca.SX  # 0 to damp only
    max_bandwidth: ca.SX  # rad/s
    blind: ca.SX  # (nq,)
    lower: ca.SX  # (nq,): the limits on the anchor
    upper: ca.SX


class HoldEfforts(NamedTuple):
    """The hold's answer. Each is (nu,), and includes any gravity that the drive adds."""

    feedback: ca.SX  # the effort of the equation above
    standing: ca.SX  # what would keep the robot still without feedback
    weight: ca.SX  # g(q) of the configured model
    gains: JointGains  # of `feedback`


def hold(
    kernel: Recurrence,
    robot: Robot,
    request: HoldRequest,
    seen: Observations,
    measured_load: ca.SX,
    slip: ca.SX,
    dt: ca.SX,
) -> HoldEfforts:
    """`slip` (nq,) is the way that each joint is slipping. All below is for the driven joints."""
    dynamics, driven = robot.dynamics, robot.actuated.tolist()
    blind, slip = request.blind[driven], slip[driven]
    has_feedback = request.engaged * (1 - blind)
    continuing = has_feedback * kernel.state("holding", robot.nu)  # it held at the last tick too
    kernel.advance("holding", has_feedback)

    offset = (1 - blind) * _offset_from_anchor(kernel, robot, request, continuing)
    velocity = (dynamics.v - request.guided * request.reference[robot.nq :])[driven]
    # Blind and sighted joints are uncoupled, so that neither's error moves the other's motor.
    coupled = blind @ blind.T + (1 - blind) @ (1 - blind).T
    inertia = driven_inertia(dynamics, dynamics.mass_matrix(dynamics.q)) * coupled
    w = rate_limited_bandwidth(
        request.max_bandwidth, kernel.inputs["effort_rate"], inertia @ velocity, inertia @ offset
    )
    # The second term stiffens a light joint whose own damping would make it crawl.
    stiffness = w**2 * inertia + ca.diag(dynamics.parameters["damping"][driven] * w / 2)
    spring_effort = request.spring * stiffness @ offset
    damping_effort = 2 * w * inertia @ velocity

    signals = trial.TrialSignals(
        position=dynamics.q[driven],
        slip=slip,
        force=seen.unexplained[driven],
        min_change=seen.bounds.friction[driven],
        is_outside=seen.outside[driven] != 0,
        max_unit_weight=seen.bounds.max_unit_weight[driven],
        needs_first=True,
        continuing=continuing,
    )
    in_trial = trial.in_trial(kernel, robot, signals, dt) * (1 - request.guided) * (1 - blind)
    anchor_offset = ca.if_else(in_trial, low_pass(offset, 0, w, dt), offset)
    kernel.advance("anchor", dynamics.q[driven] - anchor_offset)

    # Outside a trial, an integrator takes up the load. Under one that is beyond the bounds, the
    # spring is at its longest and the joint still sinks, so the damping effort is taken up too.
    load = ca.if_else(continuing, kernel.state("load", robot.nu), measured_load)
    beyond_deadband = request.spring * stiffness @ (offset - limited(offset, DEADBAND))
    # So it is when a load has gone, and what was learned of it now drives the joint away.
    is_driven_away = (ca.fabs(offset) >= MAX_OFFSET) * (load * velocity > 0)
    is_sinking = ca.fmax(seen.outside[driven] * velocity > 0, is_driven_away)
    integrated = load - dt * w * (INTEGRAL_RATIO * beyond_deadband + is_sinking * damping_effort)
    # Without a spring there is nothing to integrate, so the load returns to what it first was.
    first_load = ca.if_else(continuing, kernel.state("first_load", robot.nu), measured_load)
    margin = friction_margin(robot, kernel.inputs["unknown_friction"])[driven]
    restored = low_pass(load, first_load - margin * slip, LOAD_BANDWIDTH, dt)
    leaked = low_pass(load, 0, LEAK_BANDWIDTH, dt)
    load = ca.if_else(in_trial, leaked, ca.if_else(request.spring, integrated, restored))
    # Anti-windup: a load beyond the motor's limit would have to leak away before a trial or the
    # damping had any effect.
    weight, max_effort = configured_weight(robot), kernel.inputs["effort_limit"]
    load = kernel.advance("load", clip(load, -max_effort - weight, max_effort - weight))
    bounds = seen.bounds
    kernel.advance("first_load", clip(first_load, -bounds.upper[driven], -bounds.lower[driven]))

    leaking = in_trial * (ca.fabs(load) > bounds.friction[driven] / 4)
    kernel.output("trial_pending", ca.mmax(leaking + (1 - kernel.next_states["braked"])))
    carried = carried_load(kernel, measured_load, margin, slip, blind, dt)
    return HoldEfforts(
        feedback=weight + ca.if_else(blind, carried, load) - spring_effort - damping_effort,
        # A joint that has stood through its trial needs nothing beyond its weight.
        standing=weight + ca.if_else(in_trial, 0, carried),
        weight=weight,
        gains=JointGains(request.spring * ca.diag(stiffness), 2 * w * ca.diag(inertia)),
    )


def _offset_from_anchor(
    kernel: Recurrence, robot: Robot, request: HoldRequest, continuing: ca.SX
) -> ca.SX:
    """q - anchor, shape (nu,)."""
    q, v, driven = robot.dynamics.q, robot.dynamics.v, robot.actuated.tolist()
    # A new anchor lies where the joint will have stopped, so that the spring does not pull it back.
    stopping_place = q + limited(v / request.max_bandwidth, MAX_OFFSET)
    anchor = ca.if_else(continuing, kernel.state("anchor", robot.nu), stopping_place[driven])
    anchor = clip(anchor, request.lower[driven], request.upper[driven])
    anchor = ca.if_else(request.guided, request.reference[: robot.nq][driven], anchor)
    return limited(difference(q[driven], anchor, robot.wraps[driven]), MAX_OFFSET)
