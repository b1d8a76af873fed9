"""Asks at every tick whether a position or velocity drive's joints follow their setpoints.

Such a drive hides its effort, so an outside force shows only as a deflection that the servo's model
does not explain. That following error is in rad or m, and is positive when the joint is pushed back
from its setpoint. Every vector is (nu,).
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip, limited, low_pass
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.model_error import FRICTION_FRACTION, UNKNOWN_PAYLOAD_FRACTION
from lqbr_control.tracking.servo.observer import ServoObserver

TIMING_ERROR = 0.004  # s by which a command or a reading may come late
EFFORT_ERROR = 0.5  # of the effort that accelerates the model, since rotors are often guessed
SIGNIFICANCE = 2.0  # standard deviations of the lag and of the compliance
# From this speed on, a wrong model's effort may change by this fraction of the motor's capacity.
FULL_SPEED = 1.0  # rad/s
MOVING_ERROR = 0.3
RINGING_BANDWIDTH = 3.0  # rad/s at which the errors that a motion has caused die away
SWINGING_FACTOR = 3.0  # on the bounds of a joint that takes part in a swing, whose errors are large
# On arming, a soft servo sags under the robot's weight, and overshoots. The integral action takes
# that up within about this time, and meanwhile does not count as outside.
SAGGING_OVERSHOOT = 2.0
SAGGING_TIME = 0.4  # s
SAGGED = 0.1  # the allowance at which most of the sag has been taken up
SAGGING_BANDWIDTH = 30.0  # rad/s
# The model's error changes with the pose, so what the integral action has added counts as outside
# only until the joint has moved on by about this much.
FORGETTING_TRAVEL = 0.1  # rad or m
MOVING_SPEED = 0.01  # rad/s of the model
# A joint's pace is its speed over its model's. It moves freely at this fraction of its best pace.
KEEPING_UP = 0.35
MIN_PACE = 0.1


class ServoMotion(NamedTuple):
    """The motion that the bounds depend on, low-passed like the deflection."""

    velocity: ca.SX  # measured
    model_velocity: ca.SX
    model_acceleration: ca.SX
    inertial_effort: ca.SX  # M a of the model
    is_led: ca.SX  # whether a goal is moving the model
    slack: ca.SX  # rad that a coarse or a creeping drive may be off besides
    lateness: ca.SX  # s for which joint states have lately been missing


class ServoLoad(NamedTuple):
    """What the servos carry."""

    weight: ca.SX  # the effort that holds the robot up, less any that the drive adds
    unit_weight: ca.SX  # the effort that holds up 1 kg at the tool
    carried_offset: ca.SX  # rad that the integral action has added for good since arming
    sagging: ca.SX  # from `sagging_allowance`


class ServoBounds(NamedTuple):
    """The following errors that are no sign of contact, in rad or m."""

    lower: ca.SX
    upper: ca.SX
    unloaded: ca.SX  # the size of both, without any payload's part
    at_rest: ca.SX  # the part for noise, backlash and friction
    unproven: ca.SX  # of that, the part for friction on a servo softer than it has shown itself
    dynamic: ca.SX  # the part for what the servo's model lacks in motion
    noise: ca.SX  # a standard deviation of what the servo's equation leaves out
    compliance: ca.SX  # rad/(N m): the highest that is still likely


class Pace(NamedTuple):
    """How well each joint keeps up with its model, beside its best in this move."""

    is_free: ca.SX  # One that is not would teach a soft and slow servo, and so hide a contact.
    is_held_back: ca.SX  # It has been keeping up, and no longer does.


def sagging_allowance(kernel: Recurrence, watched: ca.SX, dt: ca.SX) -> ca.SX:
    """A factor that fades from 1 to 0 once a joint is `watched`."""
    watched_for = watched * (kernel.state("watched_for", watched.numel()) + dt)
    return ca.exp(-((kernel.advance("watched_for", watched_for) / SAGGING_TIME) ** 2))


def servo_bounds(
    kernel: Recurrence, robot: Robot, observer: ServoObserver, motion: ServoMotion, load: ServoLoad
) -> ServoBounds:
    """The sum of the allowances that docs/drives.md lists."""
    mean, deviation, capacity = observer.prior, observer.deviation, ca.DM(robot.capacity)
    payload = kernel.input("heaviest_payload") * load.unit_weight
    payload = limited(payload, UNKNOWN_PAYLOAD_FRACTION * capacity)
    max_weight = ca.fabs(load.weight) + ca.fabs(payload)
    friction = FRICTION_FRACTION * capacity + robot.friction[robot.actuated]

    # Until a joint has moved, only its sag on arming and the other joints show that it is soft.
    max_compliance = observer.max_compliance
    by_sag = ca.fabs(load.carried_offset) / (max_weight + friction)
    by_sag = ca.if_else(load.sagging > SAGGED, by_sag, kernel.state("compliance_by_sag", robot.nu))
    kernel.advance("compliance_by_sag", by_sag)
    shown = ca.fmax(mean.compliance, ca.fmin(by_sag, max_compliance))
    likely = ca.fmin(ca.mmax(shown * capacity) / capacity, max_compliance)
    compliance = ca.fmax(likely, mean.compliance + deviation.compliance / 2)

    tolerance = kernel.input("following_tolerance", robot.nu)
    # Friction may go from one end of its band to the other.
    at_rest = tolerance + motion.slack + 2 * friction * compliance
    dynamic, noise = _motion_allowance(kernel, robot, observer, motion, likely)
    unlearned_lag = motion.is_led * SIGNIFICANCE * deviation.lag * ca.fabs(motion.velocity)
    symmetric = at_rest + dynamic + unlearned_lag
    symmetric *= ca.DM(np.where(robot.unguarded[robot.actuated], SWINGING_FACTOR, 1.0))
    # A servo that has been seen to sag gets twice as long for it.
    may_sag = load.sagging * SAGGING_OVERSHOOT * max_compliance
    symmetric += ca.fmax(may_sag, load.sagging**0.25 * shown) * max_weight

    # A payload may be picked up, and what has been carried may be put down.
    picked_up = likely * payload
    put_down = -clip(load.carried_offset, ca.fmin(picked_up, 0), ca.fmax(picked_up, 0))
    return ServoBounds(
        lower=ca.fmin(picked_up, put_down) - symmetric,
        upper=ca.fmax(picked_up, put_down) + symmetric,
        unloaded=symmetric,
        at_rest=at_rest,
        unproven=2 * friction * (compliance - likely),
        dynamic=dynamic,
        noise=(tolerance + noise) / 2,
        compliance=compliance,
    )


def _motion_allowance(
    kernel: Recurrence,
    robot: Robot,
    observer: ServoObserver,
    motion: ServoMotion,
    likely_compliance: ca.SX,
) -> tuple[ca.SX, ca.SX]:
    """The error that a motion may cause, and the part of it that no learning would remove."""
    mean, deviation = observer.prior, observer.deviation
    # A delay that passes for lag, and a servo of higher order, err in step with the acceleration.
    total_lag = mean.lag + deviation.lag + robot.dynamics.parameters["loop_delay"]
    timing = (TIMING_ERROR + motion.lateness) * ca.fabs(motion.model_velocity)
    timing += total_lag**2 / 2 * ca.fabs(motion.model_acceleration)

    inertial = ca.fabs(motion.inertial_effort)
    moving = ca.fmin(ca.mmax(ca.fabs(motion.model_velocity)) / FULL_SPEED, 1)
    effort_error = EFFORT_ERROR * inertial + moving * MOVING_ERROR * ca.DM(robot.capacity)
    unlearned = SIGNIFICANCE * deviation.compliance * (inertial + moving * effort_error / 2)
    allowance = motion.is_led * (timing + likely_compliance * effort_error + unlearned)
    last = kernel.state("dynamic_bound", robot.nu)
    lingering = low_pass(last, 0, RINGING_BANDWIDTH, kernel.inputs["dt"])
    allowance = kernel.advance("dynamic_bound", ca.fmax(allowance, lingering))
    return allowance, timing + mean.compliance * effort_error


def watch_pace(kernel: Recurrence, motion: ServoMotion) -> Pace:
    is_moving = ca.fabs(motion.model_velocity) > MOVING_SPEED
    pace = ca.if_else(is_moving, clip(motion.velocity / motion.model_velocity, 0, 1), 0)
    best_pace = ca.fmax(is_moving * kernel.state("best_pace", pace.numel()), pace)
    is_free = pace > ca.fmax(KEEPING_UP * kernel.advance("best_pace", best_pace), MIN_PACE)
    return Pace(is_free=is_free, is_held_back=(1 - is_free) * (best_pace > KEEPING_UP))


def contact_ratio(
    kernel: Recurrence,
    error: ca.SX,
    position: ca.SX,
    bounds: ServoBounds,
    pace: Pace,
    watched: ca.SX,
) -> ca.SX:
    """The stronger of two signs of contact, each divided by its limit.

    One is an error beyond the bounds. The other is an error that grows while the joint stands
    still, which no payload explains, since a payload moves the joint.
    """
    nu = error.numel()
    stuck_position = kernel.state("stuck_position", nu)
    is_stuck = watched * (ca.fabs(position - stuck_position) < bounds.at_rest / 2)
    kernel.advance("stuck_position", ca.if_else(is_stuck, stuck_position, position))
    stuck_error = ca.if_else(is_stuck, kernel.state("stuck_error", nu), error)
    growth = ca.fmin(ca.fabs(error), ca.fabs(error - kernel.advance("stuck_error", stuck_error)))
    # A joint that is stopped in mid-move has already had all of its friction against it.
    max_growth = bounds.unloaded - pace.is_held_back * bounds.unproven
    return ca.fmax(ca.fmax(error / bounds.upper, error / bounds.lower), growth / max_growth)


def fade(
    windup: ca.SX, motion: ServoMotion, bounds: ServoBounds, sagging: ca.SX, dt: ca.SX
) -> ca.SX:
    """What is left of the integral action that counts as outside, after this tick."""
    speed = ca.fmin(ca.fabs(motion.velocity), ca.fabs(motion.model_velocity))
    ringing = RINGING_BANDWIDTH * bounds.dynamic / (bounds.dynamic + bounds.at_rest)
    return low_pass(
        windup, 0, speed / FORGETTING_TRAVEL + ringing + SAGGING_BANDWIDTH * sagging, dt
    )
