"""The watchdog node, which belongs in a process of its own."""

import contextlib
import math
import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import JointState

from lqbr_control.config.config import Config
from lqbr_control.errors import PlanError
from lqbr_control.messages.plan import PlanFormat
from lqbr_control.messages.plan_structure import build_structure
from lqbr_control.messages.report import COMMANDING, Report
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode, NodeStatus
from lqbr_control.ros.realtime import scheduling
from lqbr_control.ros.realtime.commander import Commander
from lqbr_control.tracking.law import fallback_of
from lqbr_control.tracking.watchdog import Watchdog

HEARTBEAT_PERIOD = 0.1  # s of joint states


class WatchdogNode(LqbrNode):
    """Runs the `Watchdog` on joint states and reports, and sends the controller a heartbeat."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__("watchdog", *arguments, **options)

    def build(self) -> None:
        self.watchdog, self._report = Watchdog(self.robot, self.config), Report(self.robot)
        self._format = PlanFormat(self.robot, build_structure(self.robot, self.config))

    def start(self) -> None:
        self._commander = Commander(
            self,
            self.watchdog.holder,
            topics.TAKEOVER + self.identity,
            lambda: self.watchdog.holder.mode in COMMANDING,
        )
        self._heartbeats = self.speak(topics.HEARTBEAT + self.identity, topics.LATEST)
        self._last_heartbeat = -math.inf
        self._is_alert = False
        if fallback_of(self.robot, self.config) == "regulator":
            self.listen(topics.PLAN, self._on_plan, topics.LATEST)
        self.listen(topics.REPORT, self._on_report, topics.LATEST)
        self.listen(self.config.drive.state_topic, self._on_state, topics.STATES, JointState)

    def retune(self, config: Config) -> None:
        self.watchdog.retune(config)

    def wind_down(self) -> bool:
        return self._commander.wind_down()

    def diagnose(self) -> NodeStatus:
        if self.watchdog.holder.mode in COMMANDING:
            return DiagnosticStatus.ERROR, "holding the robot: arm the controller again", {}
        return DiagnosticStatus.OK, "watching", {}

    def _on_report(self, message: bytes) -> None:
        if self._report.load(topics.decode(message)):
            self.watchdog.hear(self._report)
            if self._report.mode in COMMANDING:  # a killed controller leaves no dump of its own
                self._commander.recent.add(self._report.numbers)

    def _on_plan(self, message: bytes) -> None:
        with contextlib.suppress(PlanError):  # the controller says why
            self.watchdog.hear_plan(self._format.unpack(topics.decode(message)))

    def _on_state(self, message: JointState) -> None:
        now = self.now()
        if self._commander.stalled(time.monotonic()):
            return
        stamp, reading = topics.reading(message, now)
        if self.watchdog.update(stamp, reading, now):
            self._commander.publish()
        if self.watchdog.is_alert != self._is_alert:
            # A killed control loop takes up to 30 ms to free its memory, at its own priority. So
            # the watchdog outranks it when needed, and otherwise stays out of its way.
            self._is_alert = not self._is_alert
            scheduling.set_priority(self.config.realtime.priority + (1 if self._is_alert else -1))
        if not 0 <= stamp - self._last_heartbeat < HEARTBEAT_PERIOD:
            self._last_heartbeat = stamp
            self._heartbeats.publish(topics.encode(np.array([stamp])))
