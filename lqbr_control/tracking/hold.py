"""The safe state: stop the robot, carry its load, and give way to whatever it presses on.

    effort = g(q) + load - M (w^2 (q - anchor) + 2 w v)

This is a critically damped spring of bandwidth w about `anchor`.

A load and a contact look the same at rest, so the hold tries which it is. It lets `load` leak away
and the anchor follow the joint. A contact's force then fades, and the joint hardly moves. A real
load makes the joint sink: after a few milliradians the leak stops, and an integrator takes the
load up again. The trial is repeated whenever an outside force changes, so a hand can push the robot
away, while a weight cannot.

Feedback acts only through readings that are trusted. A joint without them is called blind. It is
braked by dead reckoning, and then keeps the effort that was holding it.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip, limited, low_pass
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot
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
BRAKING_TIME = 0.2  # s before the first trial
MAX_SINKING = 0.003  # rad or m that a joint may sink in a trial, under model error
MAX_GIVING_WAY = 0.025  # rad or m, likewise under an outside force that could be a weight
MAX_GIVING_WAY_SIDEWAYS = 0.1  # rad or m, on a joint that no weight can load, as on an upright axis
MIN_UNIT_WEIGHT = 0.2  # N m/kg: the effort of a mass on a lever of 2 cm
# A new trial starts when an outside force changes by this fraction. Lifting a load raises the force
# too, by its friction, so a rise while the joint moves against the force must be larger.
RETRIAL_CHANGE = 0.2
RETRIAL_RISE_WHILE_LIFTING = 0.5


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

    in_trial = _in_trial(kernel, robot, seen, slip, continuing, dt)
    in_trial *= (1 - request.guided) * (1 - blind)
    anchor_offset = ca.if_else(in_trial, low_pass(offset, 0, w, dt), offset)
    kernel.advance("anchor", dynamics.q[driven] - anchor_offset)

    # Outside a trial, an integrator takes up the load. Under one that is beyond the bounds, the
    # spring is at its longest and the joint still sinks, so the damping effort is taken up too.
    load = ca.if_else(continuing, kernel.state("load", robot.nu), measured_load)
    beyond_deadband = request.spring * stiffness @ (offset - limited(offset, DEADBAND))
    is_sinking = seen.outside[driven] * velocity > 0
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


def _in_trial(
    kernel: Recurrence, robot: Robot, seen: Observations, slip: ca.SX, continuing: ca.SX, dt: ca.SX
) -> ca.SX:
    """Which driven joints are letting their load leak away, to see whether it is real."""
    driven, nu = robot.actuated.tolist(), robot.nu
    q, r = robot.dynamics.q[driven], seen.unexplained[driven]
    is_outside = seen.outside[driven] != 0

    # The first trial starts once the robot has been braked, unless a release has just shown that
    # the load is real.
    age = kernel.advance("hold_age", ca.mmax(continuing) * (kernel.state("hold_age") + dt))
    just_braked = kernel.advance("braked", age > BRAKING_TIME) * (1 - kernel.state("braked"))
    first = just_braked * (1 - kernel.input("load_is_known"))

    # Another starts when an outside force has come, gone or changed since the last.
    last_r = continuing * kernel.state("trial_effort", nu)
    was_outside = continuing * kernel.state("trial_was_outside", nu)
    lifting = (ca.fabs(r) > ca.fabs(last_r)) * (slip * r < 0)
    fraction = ca.if_else(lifting, RETRIAL_RISE_WHILE_LIFTING, RETRIAL_CHANGE)
    threshold = ca.fmax(fraction * ca.fabs(last_r), seen.bounds.friction[driven])
    changed = (ca.fabs(r - last_r) > threshold) * ca.fmax(is_outside, was_outside)
    starts = ca.fmax(first, ca.mmax(changed))
    kernel.advance("trial_effort", ca.if_else(starts, r, last_r))
    kernel.advance("trial_was_outside", ca.if_else(starts, is_outside, was_outside))

    # A joint's trial ends when it has sunk.
    origin = kernel.advance("trial_origin", ca.if_else(starts, q, kernel.state("trial_origin", nu)))
    could_be_weight = seen.bounds.max_unit_weight[driven] > MIN_UNIT_WEIGHT
    giving_way = ca.if_else(could_be_weight, MAX_GIVING_WAY, MAX_GIVING_WAY_SIDEWAYS)
    allowed = ca.if_else(is_outside, giving_way, MAX_SINKING)
    sunk = ca.fabs(difference(q, origin, robot.wraps[driven])) > allowed
    running = ca.fmax(starts, continuing * kernel.state("in_trial", nu))
    return kernel.advance("in_trial", running * (1 - sunk))
