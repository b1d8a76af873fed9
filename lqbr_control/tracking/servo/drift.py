"""Makes up for a velocity drive that creeps under a load, because it has no integral action.

Such a drive needs a constant command to stand still, so its offset drifts. A drive that does have
integral action looks just the same while it presses ever harder on something. So the drift is
learned only if the user says that the drive creeps, or if it does so from the moment of arming.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import limited

DRIFT_RATIO = 0.3  # the drift's bandwidth over the offset's, which about damps the two critically
MAX_DRIFT = 0.5  # rad/s
# A drive creeps if, with no goal, a joint has sunk this far by the first of these times, and still
# needs this command at the second. One that only sags has come to rest by then.
EARLY_TIME = 0.15  # s after arming
EARLY_SINKING = 0.001  # rad
LATE_TIME = 0.7  # s
CREEPING_SPEED = 0.015  # rad/s
# Friction holds such a drive's joint until its command is large, so it may be this much more off.
CREEPING_TOLERANCE = 0.05  # rad


class DriftSignals(NamedTuple):
    """What the drift is learned from. Each is (nu,)."""

    offset_change: ca.SX  # rad by which this tick has corrected the offset
    bandwidth: ca.SX  # rad/s, of that correction
    watched: ca.SX
    watched_for: ca.SX  # s
    is_led: ca.SX  # by a goal
    following_error: ca.SX


def learn_drift(kernel: Recurrence, signals: DriftSignals) -> ca.SX:
    """Return the next value of the state `drift` [rad/s], and keep the state `creeps`."""
    drift, age = kernel.states["drift"], signals.watched_for
    has_sunk = ca.fabs(signals.following_error) > EARLY_SINKING
    is_suspect = ca.if_else(age < EARLY_TIME, has_sunk, kernel.state("may_creep", drift.numel()))
    is_suspect *= signals.watched * (1 - signals.is_led)
    is_late = age > LATE_TIME
    kernel.advance("may_creep", is_suspect * (1 - is_late))
    shown = ca.mmax(is_suspect * is_late * (ca.fabs(drift) > CREEPING_SPEED))
    known = ca.fmax(kernel.states["creeps"], kernel.input("said_to_creep"))
    creeps = kernel.advance("creeps", ca.fmax(known, shown))
    learned = limited(drift + DRIFT_RATIO * signals.bandwidth * signals.offset_change, MAX_DRIFT)
    return kernel.advance("drift", signals.watched * ca.fmax(creeps, is_suspect) * learned)
