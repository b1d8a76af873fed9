"""Which readings the Kalman filter may believe, as expressions in its kernel."""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import low_pass
from lqbr_control.models.plant import difference

LARGEST_POSITION, LARGEST_VELOCITY = 1e9, 100.0
# A position has jumped if it misses its prediction by more than a distance [rad or m], and what an
# unforeseen speed [rad/s] covers in the time between readings and their stamps' jitter [s].
JUMP, UNFORESEEN_SPEED, JITTER = 0.02, 5.0, 0.002
MOVING = 0.02  # rad/s or m/s; some drives report a little less than this at rest
LIVELY = 20  # readings in a row that all moved, after which no robot stops dead by itself
COARSEST_COUNT = 0.01  # rad or m: assumed of an encoder until it shows a finer one
# Velocities are compared with positions over about 1 / this [s]. They may differ by half of the
# motion, since drivers filter them, and by this much [rad or m] besides.
COMPARISON_BANDWIDTH, COMPARISON_FLOOR = 10.0, 0.0007


class Reading(NamedTuple):
    """A row a joint; NaN stands for what the message lacked."""

    position: ca.SX
    velocity: ca.SX
    position_noise: ca.SX
    dt: ca.SX  # since the last reading


class Usable(NamedTuple):
    """A row a joint."""

    position: ca.SX
    velocity: ca.SX
    misled: ca.SX  # its velocities have just proved wrong


def check_readings(
    kernel: Recurrence, reading: Reading, expected: tuple[ca.SX, ca.SX], wraps: np.ndarray
) -> Usable:
    """`expected` is the (q, v) that the filter predicts."""
    nq, (q, v) = len(wraps), expected
    given = kernel.output("given", ca.fabs(reading.position) < LARGEST_POSITION)
    reach = JUMP + 10 * reading.position_noise
    reach += (ca.fabs(v) + UNFORESEEN_SPEED) * (reading.dt + JITTER)
    near = given * (ca.fabs(difference(reading.position, q, wraps)) < reach)

    last = kernel.state("last_position", nq)
    step = ca.if_else(near, difference(reading.position, last, wraps), 0)
    kernel.advance("last_position", ca.if_else(near, reading.position, last))
    count = kernel.state("count", nq, COARSEST_COUNT)  # the least step seen: the resolution
    kernel.advance("count", ca.if_else(step != 0, ca.fmin(count, ca.fabs(step)), count))
    resolution = 3 * count + 6 * reading.position_noise

    wrong_velocity = kernel.state("wrong_velocity", nq)
    has_velocity = (ca.fabs(reading.velocity) < LARGEST_VELOCITY) * (1 - wrong_velocity)
    has_velocity *= kernel.input("use_velocity")
    changed = given * (reading.position != last)
    repeated = given - changed
    frozen = ca.fmax(
        _claims_motion(kernel, reading, repeated, changed, has_velocity) > resolution,
        _fell_quiet(kernel, reading, given, changed),
    )
    says_rest = has_velocity * (reading.velocity == 0)
    stopped_dead = _was_lively(kernel, step, ca.mmin(repeated), reading.dt) * (1 - says_rest)
    # If the whole message is an old one, the joints that were at rest are not known either.
    all_frozen = ca.mmin(repeated) * ca.mmax(ca.fmax(frozen, stopped_dead))
    frozen = kernel.output("frozen", ca.fmax(frozen, all_frozen))
    seen = near * (1 - frozen)
    speed = ca.if_else(has_velocity, reading.velocity, v)
    disagrees = seen * has_velocity * _disagrees(kernel, step, speed, reading.dt, resolution)
    kernel.advance("wrong_velocity", ca.fmax(wrong_velocity, disagrees))
    # Zero is what drivers fill in. If it is true, the positions say as much.
    return Usable(seen, seen * has_velocity * (reading.velocity != 0) * (1 - disagrees), disagrees)


def _claims_motion(
    kernel: Recurrence, reading: Reading, repeated: ca.SX, changed: ca.SX, has_velocity: ca.SX
) -> ca.SX:
    """How far each joint's velocity says that it has gone since its position last changed."""
    speed = ca.if_else(has_velocity, ca.fabs(reading.velocity), 0)
    travel = kernel.state("unseen_travel", repeated.numel())
    travel += repeated * (speed > MOVING) * speed * reading.dt
    return kernel.advance("unseen_travel", ca.if_else(changed, 0, travel))


def _was_lively(kernel: Recurrence, step: ca.SX, all_repeated: ca.SX, dt: ca.SX) -> ca.SX:
    """Whether each joint moved one way at every reading, up to when all of them began to repeat.

    A joint that really stops leaves ever longer gaps between its counts first.
    """
    streak = kernel.state("streak", step.numel())  # signed by the way that it moved
    way = ca.sign(step) * (ca.fabs(step) > MOVING * dt)
    continued = (streak * way > 0) * (1 - kernel.state("all_repeated"))
    kernel.advance("all_repeated", all_repeated)
    kernel.advance("streak", ca.if_else(all_repeated, streak, way + continued * streak))
    return ca.fabs(streak) >= LIVELY


def _fell_quiet(kernel: Recurrence, reading: Reading, given: ca.SX, changed: ca.SX) -> ca.SX:
    """Whether a position and a velocity that were both new at every reading are both repeated.

    That shows a frozen joint at rest too. One that really stops reports a velocity of zero.
    """
    nq = given.numel()
    last, streak = kernel.state("last_velocity", nq), kernel.state("joint_streak", nq)
    kernel.advance("last_velocity", ca.if_else(given, reading.velocity, last))
    new = changed * (ca.fabs(reading.velocity - last) > 0)
    quiet = (given - changed) * (reading.velocity == last) * (last != 0) * (streak >= LIVELY)
    kernel.advance("joint_streak", ca.if_else(new, streak + 1, ca.fmax(quiet, 1 - given) * streak))
    return quiet


def _disagrees(
    kernel: Recurrence, step: ca.SX, speed: ca.SX, dt: ca.SX, resolution: ca.SX
) -> ca.SX:
    """Whether the recent travel by the positions differs from that by the velocities."""

    def faded(name: str) -> ca.SX:
        return low_pass(kernel.state(name, step.numel()), 0, COMPARISON_BANDWIDTH, dt)

    by_position = kernel.advance("travel_by_position", faded("travel_by_position") + step)
    by_velocity = kernel.advance("travel_by_velocity", faded("travel_by_velocity") + speed * dt)
    larger = ca.fmax(ca.fabs(by_position), ca.fabs(by_velocity))
    motion = kernel.advance("travel_envelope", ca.fmax(faded("travel_envelope"), larger))
    return ca.fabs(by_position - by_velocity) > motion / 2 + COMPARISON_FLOOR + resolution
