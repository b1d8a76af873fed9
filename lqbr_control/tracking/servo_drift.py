"""Makes up for a velocity drive that creeps under a load, because it has no integral action.

Such a drive needs a constant command to stand still, so its offset drifts. A drive that does have
integral action looks just the same while it presses ever harder on something. So the drift is
learned only once the drive has shown that it creeps: on arming, or in the hold.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import limited, low_pass

DRIFT_RATIO = 0.3  # the drift's bandwidth over the offset's, which about damps the two critically
MAX_DRIFT = 0.5  # rad/s
# Friction holds such a drive's joint until its command is large, so it may be this much more off.
CREEPING_TOLERANCE = 0.05  # rad
CREEPING_SPEED = 0.015  # rad/s
CREEPING_BANDWIDTH = 2.0  # rad/s, so a held joint must creep for about half a second


class DriftSignals(NamedTuple):
    """What the drift is learned from. Each is (nu,)."""

    offset_change: ca.SX  # rad by which this tick has corrected the offset
    bandwidth: ca.SX  # rad/s, of that correction
    watched: ca.SX
    is_arming: ca.SX  # whether the robot has just been armed, and has no goal yet
    has_sagged: ca.SX  # whether a servo that does not creep would have come to rest by now
    is_left_alone: ca.SX  # whether the joint is held, and its setpoint is not being moved
    velocity: ca.SX  # measured


def learn_drift(kernel: Recurrence, signals: DriftSignals, dt: ca.SX) -> ca.SX:
    """Return the next value of the state `drift` [rad/s], and keep the state `creeps`."""
    drift, creeps = kernel.states["drift"], kernel.states["creeps"]
    held_speed = kernel.state("held_speed", drift.numel())
    held_speed = low_pass(
        held_speed, signals.is_left_alone * signals.velocity, CREEPING_BANDWIDTH, dt
    )
    kernel.advance("held_speed", held_speed)
    shown = ca.fmax(ca.fabs(held_speed), signals.has_sagged * ca.fabs(drift))
    creeps = kernel.advance("creeps", ca.fmax(creeps, ca.mmax(shown) > CREEPING_SPEED))
    learned = limited(drift + DRIFT_RATIO * signals.bandwidth * signals.offset_change, MAX_DRIFT)
    return kernel.advance("drift", signals.watched * ca.fmax(creeps, signals.is_arming) * learned)
