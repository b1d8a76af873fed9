"""Keeps the robot when the controller falls silent, with the controller's own safe state."""

import math

from lqbr_control.config.config import Config
from lqbr_control.estimation.estimator import Estimator
from lqbr_control.messages.plan import Plan
from lqbr_control.messages.report import COMMANDING, Mode, Report
from lqbr_control.models.robot import Robot
from lqbr_control.tracking import servo
from lqbr_control.tracking.controller import Controller

# A process that wakes drains its queues in this share of its absence, within these seconds.
CATCH_UP_SHARE, MIN_CATCH_UP, MAX_CATCH_UP = 0.25, 0.005, 0.25


class Watchdog:
    """A second estimator and controller, which follow the first's reports until those stop.

    Silence is counted in the joint states that go unanswered, so it needs no clock, and a pause
    of the driver or the simulator is not taken for the controller's.
    """

    def __init__(self, robot: Robot, settings: Config) -> None:
        self.estimator = Estimator(robot, settings)
        self.holder = Controller(robot, settings, None)
        self._heard = Report(robot)
        self._silence, self._time = 0.0, -math.inf
        self.retune(settings)

    def retune(self, settings: Config) -> None:
        self.holder.retune(settings)
        self.estimator.retune(settings)

    def hear(self, report: Report) -> None:
        holder = self.holder
        if holder.mode in COMMANDING:
            # A controller that only wakes up is still on the arming that it was relieved of.
            if report.mode not in COMMANDING or report.arming == holder.report.arming:
                return
            holder.fall_silent()
        if report.time != self._heard.time:
            self._silence = 0.0
        self._heard.numbers[:] = report.numbers

    def hear_plan(self, plan: Plan) -> None:
        """Needed only where the fallback is the regulator, which comes with each plan."""
        if self._heard.mode is Mode.ACTIVE and plan.epoch == self._heard.epoch:
            self.holder.regulator, self.holder.parameters[:] = plan.fallback, plan.parameters

    def update(self, time: float, reading: servo.Reading, now: float) -> bool:
        """Take a joint state. Return whether the holder's report is new and due to be sent."""
        holder, heard = self.holder, self._heard
        if holder.mode in COMMANDING:
            return servo.tick(self.estimator, holder, time, reading, now)
        holder.watch(heard)
        servo.tick(self.estimator, holder, time, reading, now)
        if holder.clock.time != time:  # the reading was of no use
            return False
        holder.faults.clear()  # the controller has its own sensors' faults to tell
        self._silence += min(max(time - self._time, 0.0), 2 * holder.clock.period)
        self._time = time
        if heard.mode not in COMMANDING or self._silence < holder.longest_silence - 1e-9:
            return False
        # The first command repeats the last one heard, in case one more reached the drive.
        holder.take_over(heard, "the controller fell silent")
        heard.mode = Mode.DISARMED
        return True


class StallGuard:
    """After this process was stopped for long, what it reads next is old, and the watchdog may
    be driving. It then ignores states until it has caught up, rather than answer stale ones.
    """

    def __init__(self) -> None:
        self._last, self._until = math.inf, -math.inf

    def stalled(self, wall_time: float, longest: float) -> bool:
        # Only one gap in a row counts: a short timeout may leave one before every call.
        if (gap := wall_time - self._last) > longest and self._last > self._until:
            self._until = wall_time + min(max(CATCH_UP_SHARE * gap, MIN_CATCH_UP), MAX_CATCH_UP)
        self._last = wall_time
        return wall_time <= self._until
