"""Keeps the robot when the controller falls silent, with the controller's own safe state."""

import math

from lqbr_control.config.config import Config
from lqbr_control.estimation.estimator import Estimator
from lqbr_control.messages.plan import Plan
from lqbr_control.messages.reading import JointReading
from lqbr_control.messages.report import COMMANDING, Mode, Report
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.controller import Controller
from lqbr_control.tracking.tick import tick

# A process that wakes takes this fraction of its absence to drain its queues, within these bounds.
CATCH_UP_FRACTION = 0.25
MIN_CATCH_UP = 0.005  # s
MAX_CATCH_UP = 0.25  # s
ALERT_PERIODS = 2.5  # of silence; one is usual, since the report follows the joint state


class Watchdog:
    """A second estimator and controller, `holder`, which take over if the first one's reports stop.

    Silence is counted in the joint states that go unanswered, so it needs no clock, and a pause
    of the driver or the simulator is not taken for the controller's.
    """

    def __init__(self, robot: Robot, config: Config) -> None:
        self.estimator = Estimator(robot, config)
        self.holder = Controller(robot, config, None)
        self._heard = Report(robot)
        self._silence, self._time = 0.0, -math.inf
        self.retune(config)

    def retune(self, config: Config) -> None:
        self.holder.retune(config)
        self.estimator.retune(config)

    @property
    def is_alert(self) -> bool:
        """Whether it holds the robot, or may soon have to."""
        is_overdue = self._silence > ALERT_PERIODS * self.holder.clock.period
        return self.holder.mode in COMMANDING or (is_overdue and self._heard.mode in COMMANDING)

    def hear(self, report: Report) -> None:
        """Take the controller's report. One from a new arming ends a takeover."""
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

    def update(self, time: float, reading: JointReading, now: float) -> bool:
        """Take a joint state. Return whether the holder's report is new and due to be sent."""
        holder, heard = self.holder, self._heard
        if holder.mode in COMMANDING:
            return tick(self.estimator, holder, time, reading, now)
        holder.watch(heard)
        tick(self.estimator, holder, time, reading, now)
        if holder.clock.time != time:  # the reading was of no use
            return False
        holder.faults.clear()  # the controller sees the same readings, and reports their faults
        self._silence += min(max(time - self._time, 0.0), 2 * holder.clock.period)
        self._time = time
        if heard.mode not in COMMANDING or self._silence < holder.max_silence - 1e-9:
            return False
        # The first command repeats the last one heard, in case one more reached the drive.
        holder.take_over(heard, "the controller fell silent")
        heard.mode = Mode.DISARMED
        return True


class StallGuard:
    """Notices that this process has not been run for a while.

    What it reads next is then old, and the watchdog may be driving. So it ignores states until it
    has caught up, rather than answer stale ones.
    """

    def __init__(self) -> None:
        self._last_call, self._ignore_until = math.inf, -math.inf

    def stalled(self, wall_time: float, max_gap: float) -> bool:
        gap = wall_time - self._last_call
        # Only one gap in a row counts, since a short timeout may leave one before every call.
        if gap > max_gap and self._last_call > self._ignore_until:
            catch_up = min(max(CATCH_UP_FRACTION * gap, MIN_CATCH_UP), MAX_CATCH_UP)
            self._ignore_until = wall_time + catch_up
        self._last_call = wall_time
        return wall_time <= self._ignore_until
