"""When a hold tries whether the force on a joint is a load or a contact.

The two look the same at rest. In a trial the hold gives way. A contact's force then fades, and the
joint hardly moves. A real load makes the joint sink, which ends the trial. It is repeated whenever
an outside force changes, so a hand can push the robot away, while a weight cannot.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot

BRAKING_TIME = 0.2  # s before the first trial
MAX_SINKING = 0.003  # rad or m that a joint may sink in a trial, under model error
MAX_GIVING_WAY = 0.025  # rad or m, likewise under an outside force that could be a weight
MAX_GIVING_WAY_SIDEWAYS = 0.1  # rad or m, on a joint that no weight can load, as on an upright axis
MIN_UNIT_WEIGHT = 0.2  # N m/kg: the effort of a mass on a lever of 2 cm
# A new trial starts when an outside force changes by this fraction. Lifting a load raises the force
# too, by its friction, so a rise while the joint moves against the force must be larger.
RETRIAL_CHANGE = 0.2
RETRIAL_RISE_WHILE_LIFTING = 0.5


class TrialSignals(NamedTuple):
    """What a trial is judged by. Each is (nu,), for the driven joints."""

    position: ca.SX
    slip: ca.SX  # the way that the joint is slipping, from -1 to 1
    force: ca.SX  # what the model does not explain, in any unit
    min_change: ca.SX  # of `force`, below which friction or noise could be the cause
    is_outside: ca.SX  # whether `force` is beyond the bounds on model error
    max_unit_weight: ca.SX  # N m/kg: the largest effort of a mass at the tool
    needs_first: ca.SX | bool  # one flag: whether to start a trial once the robot is braked
    continuing: ca.SX  # whether the joint was held at the last tick too


def in_trial(kernel: Recurrence, robot: Robot, signals: TrialSignals, dt: ca.SX) -> ca.SX:
    """Which driven joints are giving way. The state `braked` says whether the first has begun."""
    nu, q, force, continuing = robot.nu, signals.position, signals.force, signals.continuing

    # The first trial starts once the robot has been braked, unless a release has just shown that
    # the load is real.
    age = kernel.advance("hold_age", ca.mmax(continuing) * (kernel.state("hold_age") + dt))
    just_braked = kernel.advance("braked", age > BRAKING_TIME) * (1 - kernel.state("braked"))
    first = signals.needs_first * just_braked * (1 - kernel.input("load_is_known"))

    # Another starts when an outside force has come, gone or changed since the last.
    last_force = continuing * kernel.state("trial_force", nu)
    was_outside = continuing * kernel.state("trial_was_outside", nu)
    lifting = (ca.fabs(force) > ca.fabs(last_force)) * (signals.slip * force < 0)
    fraction = ca.if_else(lifting, RETRIAL_RISE_WHILE_LIFTING, RETRIAL_CHANGE)
    threshold = ca.fmax(fraction * ca.fabs(last_force), signals.min_change)
    changed = (ca.fabs(force - last_force) > threshold) * ca.fmax(signals.is_outside, was_outside)
    starts = ca.fmax(first, ca.mmax(changed))
    kernel.advance("trial_force", ca.if_else(starts, force, last_force))
    kernel.advance("trial_was_outside", ca.if_else(starts, signals.is_outside, was_outside))

    # A joint's trial ends when it has sunk.
    origin = kernel.advance("trial_origin", ca.if_else(starts, q, kernel.state("trial_origin", nu)))
    could_be_weight = signals.max_unit_weight > MIN_UNIT_WEIGHT
    giving_way = ca.if_else(could_be_weight, MAX_GIVING_WAY, MAX_GIVING_WAY_SIDEWAYS)
    allowed = ca.if_else(signals.is_outside, giving_way, MAX_SINKING)
    sunk = ca.fabs(difference(q, origin, robot.wraps[robot.actuated])) > allowed
    running = ca.fmax(starts, continuing * kernel.state("in_trial", nu))
    return kernel.advance("in_trial", running * (1 - sunk))
