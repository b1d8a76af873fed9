"""Letting go of a robot: a drive keeps its last command for ever, so that is tried out first."""

import numpy as np

from lqbr_control.models.robot import Robot
from lqbr_control.tracking.law import ControlLaw

BRAKING_TIME = 0.3  # s of hold, at the least
STILL_TIME = 0.3  # s for which the robot must have stood
PATIENCE = 1.5  # s, after which a command is tried all the same, and a stop controller asked for
TRIAL_TIME = 0.4  # s for which it must stand without feedback
BLIND_TIME = 2.0  # s for which lost readings are waited for
MAX_SLIPS = 10  # before the user is told


class Release:
    """The steps of one disarming. If the robot slips under the trial command, it is held again, and
    the next trial has what was learned from that.

    A robot that swings cannot be held still, and is let go once its motors have been braked.
    """

    def __init__(self, robot: Robot, law: ControlLaw, now: float) -> None:
        self._law, self._swings = law, bool(robot.swings.any())
        self.slips = 0
        self._since = now  # the start of the present step

    def may_let_go(self, now: float) -> bool:
        """While holding. If so, the command to leave standing is chosen."""
        outputs, age = self._law.outputs, now - self._since
        calm = outputs.still_for.item() > STILL_TIME and not outputs.leaking.item()
        if not (age >= BRAKING_TIME and (calm or self._swings or age > PATIENCE)):
            return False
        self._law.inputs.standing[:], self._since = outputs.standing, now
        return True

    def has_slipped(self, now: float) -> bool:
        """During the trial. By its end even a creep counts, since gravity can make it grow."""
        outputs = self._law.outputs
        creeps = now - self._since >= TRIAL_TIME and outputs.slipping.item()
        if slipped := not self._swings and bool(creeps or outputs.still_for.item() == 0):
            self._since, self._law.inputs.load_is_known[0] = now, 1.0
            self.slips += 1
        return slipped

    def has_stood(self, now: float) -> bool:
        arrived = np.allclose(self._law.states.command, self._law.inputs.standing, 0, 1e-12)
        return arrived and (self._swings or now - self._since >= TRIAL_TIME)

    def start_again(self, now: float) -> None:
        """Readings were lost or have returned, so what was seen so far no longer counts."""
        self._since = now

    def has_waited_blind(self, now: float) -> bool:
        """Without readings nothing can be tried, but the hold can go on if they soon return."""
        return now - self._since >= BLIND_TIME
