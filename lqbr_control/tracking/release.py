"""Letting go of a robot. A drive keeps its last command for ever, so that is tried out first."""

import numpy as np

from lqbr_control.models.robot import Robot
from lqbr_control.tracking.law import ControlLaw

BRAKING_TIME = 0.3  # s of hold, at the least
STILL_TIME = 0.3  # s for which the robot must have stood
MAX_HOLDING_TIME = 1.5  # s, after which a command is tried even if the robot is not still
TRIAL_TIME = 0.4  # s for which it must stand without feedback
BLIND_TIME = 2.0  # s for which lost readings are waited for
MAX_SLIPS = 10  # before the user is told


class Release:
    """The steps of one disarming: hold the robot, and then try a constant command on it.

    If it slips under that command, it is held again, and the next trial uses what the slip showed.
    A robot that swings cannot be held still, and is let go once its motors have been braked.
    """

    def __init__(self, robot: Robot, law: ControlLaw, now: float) -> None:
        self._law, self._swings = law, bool(robot.swings.any())
        self.slips = 0
        self._step_began = now

    def begin_trial_if_still(self, now: float) -> bool:
        """Call while holding. Return whether a command has been chosen, and is now on trial."""
        outputs, elapsed = self._law.outputs, now - self._step_began
        is_still = outputs.still_for.item() > STILL_TIME and not outputs.trial_pending.item()
        if elapsed < BRAKING_TIME or not (is_still or self._swings or elapsed > MAX_HOLDING_TIME):
            return False
        self._law.inputs.standing[:], self._step_began = outputs.standing, now
        return True

    def has_slipped(self, now: float) -> bool:
        """Call during the trial. By its end even a creep counts, since gravity can make it grow."""
        outputs = self._law.outputs
        creeps = now - self._step_began >= TRIAL_TIME and outputs.slipping.item()
        if self._swings or not (creeps or outputs.still_for.item() == 0):
            return False
        self._law.inputs.load_is_known[:], self._step_began = True, now
        self.slips += 1
        return True

    def has_stood(self, now: float) -> bool:
        """Whether the command has reached the one on trial, and the trial is over."""
        arrived = np.allclose(self._law.states.command, self._law.inputs.standing, 0, 1e-12)
        return arrived and (self._swings or now - self._step_began >= TRIAL_TIME)

    def start_again(self, now: float) -> None:
        """Readings were lost or have returned, so what was seen so far no longer counts."""
        self._step_began = now

    def has_waited_blind(self, now: float) -> bool:
        """Without readings nothing can be tried, but the hold can go on if they soon return."""
        return now - self._step_began >= BLIND_TIME
