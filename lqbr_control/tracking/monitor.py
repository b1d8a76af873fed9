"""Asks at every tick whether the commands and the motion agree with the model.

These are expressions in the control law's kernel. `diagnosis.py` puts their answers into words.
The effort that the model does not explain is the residual

    r = M(q) a + c(q, v) + g(q) + drag(v) - S gain u,      a = (v - previous v) / dt,

where u is the effort applied since the last tick. Every signal passes the same low-pass filter, so
that they all lag alike.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.model_error import Bounds, FilteredMotion, model_error_bounds
from lqbr_control.tracking.monitor_filters import MonitorFilters
from lqbr_control.tracking.reversal import is_reversed
from lqbr_control.tracking.shaking import is_shaking
from lqbr_control.tracking.stillness import STILL_DISTANCE

# An outside effort that is only this fraction of its limit is a fault too, if it lasts.
LASTING_FRACTION = 0.25
LASTING_BANDWIDTH = 3.0  # rad/s, so it must last for about a third of a second
# On a joint that does not move at all, model error cannot change by more than this many times the
# friction, which at most goes from one end of its band to the other.
STUCK_FRICTIONS = 2.0
BLOCKED_TRAVEL = 0.004  # rad or m by which a stiff obstacle gives


class MonitorInputs(NamedTuple):
    """What the monitor is given besides the state. Each is (nq,), unless it says otherwise."""

    watched: ca.SX  # whether the joint's readings are good, and our commands act on the robot
    sent: ca.SX  # (nu,): the effort that the last command asks for
    applied: ca.SX  # (nu,): the same, with the gravity that the drive adds
    measured_position: ca.SX
    tracking_error: ca.SX  # the distance from the reference, or 0 without one
    velocity_error: ca.SX  # v less the reference's, likewise
    reference_velocity: ca.SX


class Observations(NamedTuple):
    """What the monitor has found. Each array is (nq,)."""

    unexplained: ca.SX  # r
    bounds: Bounds
    motion: FilteredMotion
    outside: ca.SX  # the part of r beyond the bounds
    touched: ca.SX  # whether that is over its limit
    reversed: ca.SX
    shaking: ca.SX


def observe(
    kernel: Recurrence, robot: Robot, tool_frame: str, dt: ca.SX, inputs: MonitorInputs
) -> Observations:
    dynamics, nq, watched = robot.dynamics, robot.nq, inputs.watched
    q, v = dynamics.q, dynamics.v
    filters = MonitorFilters(kernel, dt, watched)
    sent, applied = dynamics.applied_effort(inputs.sent), dynamics.applied_effort(inputs.applied)

    # After a gap, or while the estimator settles, a change of velocity is no acceleration.
    watched_for = kernel.state("watched_for", nq)
    kernel.advance("watched_for", watched * (watched_for + dt))
    settled = watched_for > 0
    a = ca.if_else(watched * settled, (v - kernel.state("last_velocity", nq)) / dt, 0)
    kernel.advance("last_velocity", v)
    last_position = kernel.state("last_reading", nq)
    travel = settled * difference(inputs.measured_position, last_position, robot.wraps)
    kernel.advance("last_reading", inputs.measured_position)

    r = filters.second_order("unexplained", dynamics.load(q, v, a) - applied)
    inertial = dynamics.tree.inverse_dynamics(q, v, a, robot.gravity)
    inertial -= dynamics.gravity_torque(q)
    motion = FilteredMotion(
        acceleration=filters.second_order("acceleration", a),
        inertial=filters.second_order("inertial", inertial),
        applied=filters.second_order("filtered_applied", ca.densify(applied)),
    )
    filters.second_order("filtered_sent", ca.densify(sent))
    kernel.output("unexplained", r)
    kernel.output("filtered_applied", motion.applied)
    kernel.output("step_response", filters.step_response)

    bounds = model_error_bounds(kernel, robot, tool_frame, motion)
    outside = r - clip(r, bounds.lower, bounds.upper)
    ratio = _contact_ratio(filters, robot, bounds, outside, travel, inputs.tracking_error)
    reversed_joints = is_reversed(filters, travel, inputs.tracking_error, bounds.friction)
    shaking = is_shaking(
        filters, motion.acceleration, inputs.velocity_error, inputs.reference_velocity
    )
    return Observations(
        unexplained=r,
        bounds=bounds,
        motion=motion,
        outside=outside,
        touched=kernel.output("contact_ratio", ratio) > 1,
        reversed=kernel.output("reversed", reversed_joints),
        shaking=kernel.output("shaking", shaking),
    )


def _contact_ratio(
    filters: MonitorFilters,
    robot: Robot,
    bounds: Bounds,
    outside: ca.SX,
    travel: ca.SX,
    tracking_error: ca.SX,
) -> ca.SX:
    """The strongest of three signs of contact at each joint, each divided by its limit."""
    # 1. Effort beyond the bounds on model error. A swing's brief errors are large, so on the joints
    # of one, only a lasting effort counts.
    lasting = filters.first_order("lasting_outside", outside, LASTING_BANDWIDTH) / LASTING_FRACTION
    worst = ca.fmax(ca.fabs(lasting), ca.fabs(outside) * ca.DM(~robot.unguarded))
    pushed = worst / ca.fmax(bounds.outside, 1e-12)

    # 2. Growing effort with no change at all in the reading. If that is because the reading is
    # frozen, the joint does move, unseen.
    unmoved = _added_effort(filters, "unmoved", travel, 1e-12, filters.watched)
    stuck = unmoved / bounds.friction / STUCK_FRICTIONS

    # 3. Growing effort on a joint that falls behind. On a weak joint, the bounds that allow for a
    # load would let a blocked one press far too hard.
    is_behind = filters.watched * (tracking_error > STILL_DISTANCE)
    pressing = _added_effort(filters, "blocked", travel, BLOCKED_TRAVEL, is_behind)
    blocked = pressing / filters.kernel.input("max_pressing", robot.nq)
    return ca.fmax(pushed, ca.fmax(stuck, blocked))


def _added_effort(
    filters: MonitorFilters, name: str, travel: ca.SX, distance: float, watching: ca.SX
) -> ca.SX:
    """How much harder a joint has come to press since it last moved further than `distance`.

    Both the command and the unexplained effort must have changed, since a new load changes only the
    second at first, and a motion of the other joints changes only the first.
    """
    kernel, nq = filters.kernel, travel.numel()
    moved = kernel.state(f"{name}_travel", nq) + travel
    # A load that was there all along takes the filters a moment to show.
    filters_settled = kernel.states["watched_for"] > 4 / filters.bandwidth
    stuck = watching * (ca.fabs(moved) < distance) * filters_settled
    kernel.advance(f"{name}_travel", stuck * moved)
    changes = []
    for signal in ("unexplained", "filtered_applied"):
        present = kernel.next_states[signal]
        when_it_stuck = ca.if_else(stuck, kernel.state(f"{name}_{signal}", nq), present)
        kernel.advance(f"{name}_{signal}", when_it_stuck)
        changes.append(ca.fabs(present - when_it_stuck))
    return ca.fmin(*changes)
