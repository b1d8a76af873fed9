"""The watchdog node, which belongs in a process of its own."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import JointState

from lqbr_control.config.config import Config
from lqbr_control.control.report import COMMANDING, Report
from lqbr_control.control.watchdog import Watchdog
from lqbr_control.ros import topics
from lqbr_control.ros.commander import Commander
from lqbr_control.ros.node import Diagnosis, LqbrNode


class WatchdogNode(LqbrNode):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__("watchdog", *arguments, **options)

    def build(self) -> None:
        self.watchdog, self._report = Watchdog(self.robot, self.config), Report(self.robot)

    def start(self) -> None:
        self._commander = Commander(self, self.watchdog.holder, topics.TAKEOVER + self.identity)
        self.listen(topics.REPORT, self._on_report, topics.LATEST)
        self.listen(self.config.drive.state_topic, self._on_state, topics.STATES, JointState)

    def retune(self, config: Config) -> None:
        self.watchdog.retune(config)

    def wind_down(self) -> bool:
        return self._commander.wind_down()

    def diagnose(self) -> Diagnosis:
        if self.watchdog.holder.mode in COMMANDING:
            return DiagnosticStatus.ERROR, "holding the robot: arm the controller again", {}
        return DiagnosticStatus.OK, "watching", {}

    def _on_report(self, message: bytes) -> None:
        if self._report.load(topics.decode(message)):
            self.watchdog.hear(self._report)
            if self._report.mode in COMMANDING:  # a killed controller leaves no dump of its own
                self._commander.recent.add(self._report.numbers)

    def _on_state(self, message: JointState) -> None:
        now = self.now()
        if self._commander.stalled(time.monotonic()):
            return
        if self.watchdog.update(*topics.reading(message, now), now):
            self._commander.publish()
