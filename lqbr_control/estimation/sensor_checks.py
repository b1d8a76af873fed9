"""Which readings the Kalman filter may believe, as expressions in its kernel.

Each vector has one row per joint. A flag is 0 or 1, so a product of flags is "and", `fmax` is "or",
and 1 - flag is "not". Units are given for a revolute joint; a prismatic one has m for rad.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import low_pass
from lqbr_control.models.plant import difference

# A reading beyond these, or NaN, counts as missing.
MAX_POSITION = 1e9  # rad
MAX_VELOCITY = 100.0  # rad/s

# A position has jumped if it lies further from its prediction than a fixed distance, plus what an
# unforeseen speed covers in the time between two readings and the jitter of their stamps.
JUMP_DISTANCE = 0.02  # rad
UNFORESEEN_SPEED = 5.0  # rad/s
STAMP_JITTER = 0.002  # s

MOVING_SPEED = 0.02  # rad/s; some drives report a little less than this at rest
MAX_BRAKING = 15.0  # rad/s^2 at which a joint may really stop between two readings
MAX_DOUBT = 2.0  # s for which a sudden stop alone counts as a frozen reading
MIN_STREAK = 20  # readings in a row that all changed, after which no real joint stops at once
COARSEST_RESOLUTION = 0.01  # rad: assumed of an encoder until it shows a finer step

# Velocities are compared with positions over about 1 / COMPARISON_BANDWIDTH. They may differ by
# half of the motion, since drivers filter them, and by COMPARISON_FLOOR besides.
COMPARISON_BANDWIDTH = 10.0  # rad/s
COMPARISON_FLOOR = 0.0007  # rad


class SensorReading(NamedTuple):
    """One joint state message, with NaN for what it lacked, and its sensors' noise."""

    position: ca.SX
    velocity: ca.SX
    position_noise: ca.SX  # standard deviations
    velocity_noise: ca.SX
    dt: ca.SX  # s since the last reading


class SensorVerdict(NamedTuple):
    """The flags that the checks give the filter."""

    position_usable: ca.SX
    velocity_usable: ca.SX
    misled: ca.SX  # the joint's velocities, which were used until now, have just proved wrong


def check_readings(
    kernel: Recurrence,
    reading: SensorReading,
    predicted_q: ca.SX,
    predicted_v: ca.SX,
    wraps: np.ndarray,
) -> SensorVerdict:
    """Look for positions that are missing, have jumped or are frozen, and for wrong velocities.

    This adds the outputs `present` and `frozen`, and the states `resolution` and `wrong_velocity`.
    """
    nq = len(wraps)
    present = kernel.output("present", ca.fabs(reading.position) < MAX_POSITION)
    max_innovation = JUMP_DISTANCE + 10 * reading.position_noise
    max_innovation += (ca.fabs(predicted_v) + UNFORESEEN_SPEED) * (reading.dt + STAMP_JITTER)
    innovation = difference(reading.position, predicted_q, wraps)
    plausible = present * (ca.fabs(innovation) < max_innovation)

    last_position = kernel.state("last_position", nq)
    kernel.advance("last_position", ca.if_else(plausible, reading.position, last_position))
    step = ca.if_else(plausible, difference(reading.position, last_position, wraps), 0)
    # The smallest step so far is taken for one count of the encoder.
    resolution = kernel.state("resolution", nq, COARSEST_RESOLUTION)
    finer = ca.fmin(resolution, ca.fabs(step))
    kernel.advance("resolution", ca.if_else(step != 0, finer, resolution))
    tolerance = 3 * resolution + 6 * reading.position_noise  # the travel that positions can hide

    wrong_velocity = kernel.state("wrong_velocity", nq)
    has_velocity = (ca.fabs(reading.velocity) < MAX_VELOCITY) * (1 - wrong_velocity)
    has_velocity *= kernel.input("use_velocity")

    # The return from a glitch is a change too, although it ends at the last plausible position.
    last_reading = kernel.state("last_reading", nq)
    kernel.advance("last_reading", ca.if_else(present, reading.position, last_reading))
    changed = present * (reading.position != last_reading)
    repeated = present - changed
    frozen = ca.fmax(
        _unseen_travel(kernel, reading, repeated, changed, has_velocity) > tolerance,
        _noise_has_stopped(kernel, reading, present, changed),
    )
    all_repeated = ca.mmin(repeated)
    reports_rest = has_velocity * (reading.velocity == 0)
    stopped_at_once = _was_moving(kernel, step, all_repeated, reading.dt) * (1 - reports_rest)
    # A coarse encoder that has really stopped would otherwise be doubted for ever.
    repeated_for = all_repeated * (kernel.state("repeated_for") + reading.dt)
    stopped_at_once *= ca.fmax(
        has_velocity, kernel.advance("repeated_for", repeated_for) < MAX_DOUBT
    )
    # If the whole message is an old one, the joints that were at rest are not known either.
    message_frozen = all_repeated * ca.mmax(ca.fmax(frozen, stopped_at_once))
    frozen = kernel.output("frozen", ca.fmax(frozen, message_frozen))
    position_usable = plausible * (1 - frozen)

    velocity = ca.if_else(has_velocity, reading.velocity, predicted_v)
    has_both = position_usable * has_velocity
    misled = has_both * _travels_disagree(kernel, step, velocity, reading.dt, tolerance)
    kernel.advance("wrong_velocity", ca.fmax(wrong_velocity, misled))
    # Drivers fill in zero for a velocity that they lack. If it is true, the positions say so too.
    velocity_usable = has_both * (reading.velocity != 0) * (1 - misled)
    return SensorVerdict(position_usable, velocity_usable, misled)


def _unseen_travel(
    kernel: Recurrence, reading: SensorReading, repeated: ca.SX, changed: ca.SX, has_velocity: ca.SX
) -> ca.SX:
    """How far each joint's velocity says that it has gone since its position last changed."""
    speed = ca.if_else(has_velocity, ca.fabs(reading.velocity), 0)
    travel = kernel.state("unseen_travel", repeated.numel())
    travel += repeated * (speed > MOVING_SPEED) * speed * reading.dt
    return kernel.advance("unseen_travel", ca.if_else(changed, 0, travel))


def _was_moving(kernel: Recurrence, step: ca.SX, all_repeated: ca.SX, dt: ca.SX) -> ca.SX:
    """Whether each joint moved one way at every reading, up to when all of them began to repeat.

    A joint that really stops first leaves ever longer gaps between its encoder's counts.
    """
    streak = kernel.state("motion_streak", step.numel())  # readings, signed by the direction
    direction = ca.sign(step) * (ca.fabs(step) > ca.fmax(MOVING_SPEED, MAX_BRAKING * dt) * dt)
    continues = (streak * direction > 0) * (1 - kernel.state("all_repeated"))
    kernel.advance("all_repeated", all_repeated)
    next_streak = direction + continues * streak
    kernel.advance("motion_streak", ca.if_else(all_repeated, streak, next_streak))
    return ca.fabs(streak) >= MIN_STREAK


def _noise_has_stopped(
    kernel: Recurrence, reading: SensorReading, present: ca.SX, changed: ca.SX
) -> ca.SX:
    """Whether a position and a velocity that were both new at every reading are both repeated.

    That shows a frozen joint even at rest. One that really stops reports a velocity of zero.
    """
    nq = present.numel()
    last_velocity = kernel.state("last_velocity", nq)
    kernel.advance("last_velocity", ca.if_else(present, reading.velocity, last_velocity))
    streak = kernel.state("change_streak", nq)
    both_new = changed * (ca.fabs(reading.velocity - last_velocity) > 0)
    both_repeated = (present - changed) * (reading.velocity == last_velocity)
    stopped = both_repeated * (last_velocity != 0) * (streak >= MIN_STREAK)
    keeps_streak = ca.fmax(stopped, 1 - present)
    kernel.advance("change_streak", ca.if_else(both_new, streak + 1, keeps_streak * streak))
    return stopped


def _travels_disagree(
    kernel: Recurrence, step: ca.SX, velocity: ca.SX, dt: ca.SX, tolerance: ca.SX
) -> ca.SX:
    """Whether the recent travel by the positions differs from that by the velocities."""

    def decayed(name: str) -> ca.SX:
        return low_pass(kernel.state(name, step.numel()), 0, COMPARISON_BANDWIDTH, dt)

    by_position = decayed("travel_by_position") + step
    by_velocity = decayed("travel_by_velocity") + velocity * dt
    larger = ca.fmax(ca.fabs(by_position), ca.fabs(by_velocity))
    envelope = ca.fmax(decayed("travel_envelope"), larger)
    kernel.advance("travel_by_position", by_position)
    kernel.advance("travel_by_velocity", by_velocity)
    kernel.advance("travel_envelope", envelope)
    return ca.fabs(by_position - by_velocity) > envelope / 2 + COMPARISON_FLOOR + tolerance
