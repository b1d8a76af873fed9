"""How a position or velocity drive gives way in the hold, so that a contact's force fades.

During a trial (see tracking/trial.py), the setpoint is drawn toward the joint. That motion disturbs
the following error, by the servo's lag and by friction. So the trial is judged only by errors that
were measured after a pause, or else a load would be let down bit by bit. Every vector is (nu,).
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import limited
from lqbr_control.models.robot import Robot
from lqbr_control.tracking import trial
from lqbr_control.tracking.servo.monitor import ServoBounds

BANDWIDTH = 20.0  # rad/s at which a trial lets the following error go
MAX_SPEED = 0.3  # rad/s of the setpoint
PAUSE = 0.25  # s without giving way, after which the error has settled
# These are fractions of the error that noise and friction may cause.
OUTSIDE_ERROR = 0.5  # from which a trial takes it for an outside force
NEGLIGIBLE_ERROR = 0.25


class ServoHoldSignals(NamedTuple):
    """What the hold is given."""

    holding: ca.SX  # whether each joint is held, through a reading that is trusted
    position: ca.SX  # measured
    following_error: ca.SX
    max_unit_weight: ca.SX


def giving_way(
    kernel: Recurrence, robot: Robot, signals: ServoHoldSignals, bounds: ServoBounds, dt: ca.SX
) -> ca.SX:
    """The rate [rad/s] at which each setpoint is drawn back. It declares `trial_pending`."""
    holding, error = signals.holding, signals.following_error
    continuing = holding * kernel.states["holding"]
    kernel.advance("holding", holding)

    paused_for = kernel.state("paused_for")
    is_settled = ca.fmax(paused_for > PAUSE, 1 - continuing)
    settled_error = ca.if_else(is_settled, error, kernel.state("settled_error", robot.nu))
    kernel.advance("settled_error", settled_error)
    negligible = NEGLIGIBLE_ERROR * bounds.at_rest
    is_outside = ca.fabs(settled_error) > OUTSIDE_ERROR * bounds.at_rest + bounds.dynamic
    judged_by = trial.TrialSignals(
        position=signals.position,
        slip=0 * holding,
        # Friction changes a lightly loaded joint's error by a large fraction, but not the norm.
        force=holding * ca.norm_2(holding * settled_error / kernel.inputs["following_tolerance"]),
        min_change=NEGLIGIBLE_ERROR,
        is_outside=is_outside,
        needs_first=1 - ca.mmax(is_outside),  # An outside force has started one already.
        max_unit_weight=signals.max_unit_weight,
        continuing=continuing,
    )
    gives = trial.in_trial(kernel, robot, judged_by, dt) * holding * (ca.fabs(error) > negligible)
    kernel.advance("paused_for", (1 - ca.mmax(gives)) * (paused_for + dt))
    kernel.output("trial_pending", ca.mmax(gives + (1 - kernel.next_states["braked"])))
    return gives * limited(BANDWIDTH * error, MAX_SPEED)
