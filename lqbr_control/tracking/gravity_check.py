"""Finds out whether the drive adds the gravity that it is believed to add.

If it does not, the unexplained effort r equals the weight of the robot, or of its payload, from the
moment of arming. That hypothesis is fitted to r, with each joint's error in units of its friction,
since that is how well an effort can be known.
"""

import numpy as np

from lqbr_control.models.robot import Robot
from lqbr_control.tracking.law import ControlLaw
from lqbr_control.tracking.trust import Trust

WINDOW = 1.0  # s of unexplained effort after arming, in which gravity is judged
PERIOD = 0.004  # s between looks
MAX_MISFIT = 0.3  # the fraction of a hypothesis's effort that it may leave unexplained
FITTING_TIME = 0.012  # s for which it must fit
# What begins this late after arming may be brakes that came off late, but is more likely a bump or
# a hand. So it must fit for longer, and have come as suddenly as a weight does.
LATE_START = 0.3  # s
LATE_FITTING_TIME = 0.25  # s
LATE_MAX_RISE_TIME = 0.1  # s


class GravityCheck:
    """Corrects `trust.adds_gravity` and `trust.adds_payload` in the first moments after arming."""

    def __init__(self, robot: Robot, law: ControlLaw, trust: Trust) -> None:
        self._driven, self._law, self._trust = robot.actuated, law, trust
        self.time_left = 0.0  # s of the window
        self._armed_at = self._next_look = self._fitted_for = 0.0

    def begin(self, time: float) -> None:
        self._armed_at, self.time_left, self._next_look = time, WINDOW, WINDOW

    def update(self, time: float, dt: float) -> str | None:
        """Call at each tick with unexplained effort. Return a fault if a setting is wrong."""
        self.time_left -= dt
        if self.time_left > self._next_look:
            return None
        self._next_look = self.time_left - PERIOD + 1e-9
        if (belief := self._doubtful_belief()) is None:
            self._fitted_for = 0.0
            return None
        self._fitted_for += max(PERIOD, dt)
        if not self._has_fitted_long_enough(time):
            return None
        belief[:], self._fitted_for = 1 - belief, 0.0
        self._law.forget_efforts()
        if belief is self._trust.adds_payload:  # this one was left open, so it is no fault
            return None
        if self._trust.adds_gravity.item():
            return "gravity is counted twice, since the drive adds it: set robot.adds_gravity true"
        return "the drive adds no gravity: set robot.adds_gravity false"

    def _has_fitted_long_enough(self, time: float) -> bool:
        """Wrong gravity is there at once, while a growing push only passes through its value."""
        rise_time = WINDOW - self.time_left - self._fitted_for
        if time - self._armed_at > LATE_START:
            return self._fitted_for >= LATE_FITTING_TIME and rise_time <= LATE_MAX_RISE_TIME
        return self._fitted_for >= max(FITTING_TIME, rise_time)

    def _doubtful_belief(self) -> np.ndarray | None:
        """The field of `trust` whose opposite would explain r, if there is one."""
        outputs, trust = self._law.outputs, self._trust
        # With the opposite belief, the robot would feel this much more effort than is assumed.
        if_payload = (1 - 2 * trust.adds_payload) * outputs.payload_gravity
        weight = outputs.link_gravity + trust.adds_payload * outputs.payload_gravity
        if_gravity = (1 - 2 * trust.adds_gravity) * weight
        if self._fits(if_gravity) and self._fits_better_than_a_payload(if_gravity):
            return trust.adds_gravity
        if trust.payload_is_undecided and self._fits(if_payload):
            return trust.adds_payload
        return None

    def _scaled_residual(self) -> np.ndarray:
        outputs = self._law.outputs
        return (outputs.unexplained / outputs.friction)[self._driven]

    def _scaled(self, effort: np.ndarray) -> np.ndarray:
        """A constant effort (nu,) as the monitor's filter would show it by now, in frictions."""
        outputs = self._law.outputs
        return effort * (outputs.step_response / outputs.friction)[self._driven]

    def _misfit(self, effort: np.ndarray) -> float:
        return float(np.linalg.norm(self._scaled_residual() - self._scaled(effort)))

    def _size(self, effort: np.ndarray) -> float:
        return float(np.linalg.norm(self._scaled(effort)))

    def _fits(self, effort: np.ndarray) -> bool:
        return self._misfit(effort) < MAX_MISFIT * self._size(effort)

    def _fits_better_than_a_payload(self, effort: np.ndarray) -> bool:
        """A mass at the tool, or a hand, can weigh on the joints much as the arm itself does."""
        unit_weight = self._law.outputs.unit_weight[self._driven]
        regressor = self._scaled(unit_weight)
        mass = regressor @ self._scaled_residual() / (regressor @ regressor + 1e-12)
        is_plausible = 0 < mass < self._law.inputs.heaviest_payload.item()
        head_start = 0.0 if is_plausible else MAX_MISFIT / 3 * self._size(effort)
        return self._misfit(effort) < self._misfit(mass * unit_weight) + head_start
