"""Asks at every tick whether a position or velocity drive's joints follow their setpoints.

Such a drive hides its effort, so an outside force shows only as a deflection that the servo's model
does not explain. That following error is in rad or m, and is positive when the joint is pushed back
from its setpoint. Every vector is (nu,).
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip, limited, low_pass
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.model_error import FRICTION_FRACTION, UNKNOWN_PAYLOAD_FRACTION
from lqbr_control.tracking.servo_observer import ServoEstimate

TIMING_ERROR = 0.004  # s by which a command or a reading may come late
EFFORT_ERROR = 0.5  # of the effort that accelerates the model, since rotors are often guessed
SIGNIFICANCE = 2.0  # standard deviations of the lag and of the compliance
# On arming, a soft servo sags under a weight that it was not told of, by up to this fraction of its
# motor's capacity. The integral action then takes that up, and the allowance fades.
SAGGING_FRACTION = 0.6
SAGGING_BANDWIDTH = 3.0  # rad/s
# The model's error changes with the pose, so what the integral action has added counts as outside
# only until the joint has moved on by about this much.
FORGETTING_TRAVEL = 0.1  # rad or m


class ServoMotion(NamedTuple):
    """The motion that the bounds depend on, low-passed like the deflection."""

    velocity: ca.SX  # measured
    model_velocity: ca.SX
    model_acceleration: ca.SX
    inertial_effort: ca.SX  # M a of the model
    lateness: ca.SX  # s for which joint states have lately been missing


class ServoBounds(NamedTuple):
    """The following errors that are no sign of contact, in rad or m."""

    lower: ca.SX
    upper: ca.SX
    at_rest: ca.SX  # the part for noise, backlash and friction
    dynamic: ca.SX  # the part for what the servo's model lacks in motion
    compliance: ca.SX  # rad/(N m): the highest that is still likely


def servo_bounds(
    kernel: Recurrence,
    robot: Robot,
    servo: tuple[ServoEstimate, ServoEstimate],
    motion: ServoMotion,
    unit_weight: ca.SX,
    sagging: ca.SX,
) -> ServoBounds:
    """`servo` is the mean and the deviation. `sagging` fades from 1 to 0 after arming."""
    (mean, deviation), capacity = servo, ca.DM(robot.capacity)
    compliance = mean.compliance + deviation.compliance
    at_rest = kernel.input("following_tolerance", robot.nu)
    at_rest += 2 * FRICTION_FRACTION * capacity * compliance  # friction goes from end to end

    # A delay that passes for lag, and a servo of higher order, err in step with the acceleration.
    total_lag = mean.lag + robot.dynamics.parameters["loop_delay"]
    dynamic = (TIMING_ERROR + motion.lateness) * ca.fabs(motion.model_velocity)
    dynamic += total_lag**2 / 2 * ca.fabs(motion.model_acceleration)
    dynamic += EFFORT_ERROR * mean.compliance * ca.fabs(motion.inertial_effort)
    unlearned = deviation.lag * ca.fabs(motion.velocity)
    unlearned += deviation.compliance * ca.fabs(motion.inertial_effort)
    max_compliance = kernel.inputs["servo_highest"][:, -1]
    sag = sagging * SAGGING_FRACTION * capacity * max_compliance
    symmetric = at_rest + dynamic + SIGNIFICANCE * unlearned + sag

    # A payload may be picked up, and what has been carried may be put down.
    payload_effort = kernel.input("heaviest_payload") * unit_weight
    picked_up = -compliance * limited(payload_effort, UNKNOWN_PAYLOAD_FRACTION * capacity)
    put_down = -clip(kernel.states["carried_offset"], ca.fmin(picked_up, 0), ca.fmax(picked_up, 0))
    return ServoBounds(
        lower=ca.fmin(picked_up, put_down) - symmetric,
        upper=ca.fmax(picked_up, put_down) + symmetric,
        at_rest=at_rest,
        dynamic=dynamic,
        compliance=compliance,
    )


def fade(windup: ca.SX, motion: ServoMotion, sagging: ca.SX, dt: ca.SX) -> ca.SX:
    """What is left of the integral action that counts as outside, after this tick."""
    speed = ca.fmin(ca.fabs(motion.velocity), ca.fabs(motion.model_velocity))
    return low_pass(windup, 0, speed / FORGETTING_TRAVEL + 10 * SAGGING_BANDWIDTH * sagging, dt)
