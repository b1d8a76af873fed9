"""The state estimator node."""

import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import JointState

from lqbr_control.config.config import CONTROLLER, POLICY_SERVER, STATE_ESTIMATOR, Config
from lqbr_control.errors import PlanError
from lqbr_control.estimation.estimator import Estimator, noise_levels
from lqbr_control.messages.plan import PlanFormat
from lqbr_control.messages.plan_structure import build_structure
from lqbr_control.messages.report import Report
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode, NodeStatus
from lqbr_control.ros.realtime.controller import ControllerNode
from lqbr_control.tracking.tick import tick


class StateEstimatorNode(LqbrNode):
    """Runs the `Estimator` on the driver's joint states.

    It calls a `controller` in the same process directly, which saves a trip through DDS. Without
    one, it publishes its estimates.
    """

    def __init__(
        self, *arguments: Any, controller: ControllerNode | None = None, **options: Any
    ) -> None:
        super().__init__(STATE_ESTIMATOR, *arguments, **options)
        self._controller_node = controller
        if controller is not None:
            controller.composed = True

    def build(self) -> None:
        self.estimator = Estimator(self.robot, self.config)
        if self._controller_node is None:
            self._report = Report(self.robot)
            self._format = PlanFormat(self.robot, build_structure(self.robot, self.config))

    def start(self) -> None:
        self._time_at_last_diagnosis = self.estimator.time
        on_state = self._hand_over
        if self._controller_node is None:
            on_state = self._publish
            self._estimates = self.speak(topics.ESTIMATE + self.identity, topics.LATEST)
            self.listen(topics.REPORT, self._on_report, topics.LATEST)
            self.listen(topics.PLAN, self._on_plan, topics.LATEST)
        self.listen(self.config.drive.state_topic, on_state, topics.STATES, JointState)

    @property
    def reviewers(self) -> list[str]:
        return [CONTROLLER if self.config.policy.file else POLICY_SERVER]

    async def review(self, candidate: Callable[[], Config]) -> None:
        noise_levels(self.robot, candidate().estimator)

    def retune(self, config: Config) -> None:
        self.estimator.retune(config)

    def diagnose(self) -> NodeStatus:
        estimator = self.estimator
        arriving = estimator.time != self._time_at_last_diagnosis
        self._time_at_last_diagnosis = estimator.time
        silent = estimator.silent_joints(estimator.time) if arriving else self.robot.joint_names
        if silent:
            summary = f"No usable state of {', '.join(silent)} on {self.config.drive.state_topic}"
            return DiagnosticStatus.ERROR, summary, estimator.health
        return DiagnosticStatus.OK, "estimating", estimator.health

    def _hand_over(self, message: JointState) -> None:
        node, arrival = self._controller_node, time.monotonic()
        if (
            node is None
            or not node.active
            or node.identity != self.identity
            or node.stalled(arrival)
        ):
            return
        now = self.now()
        if tick(self.estimator, node.controller, *topics.reading(message, now), now):
            node.answer(arrival)

    def _publish(self, message: JointState) -> None:
        stamp, reading = topics.reading(message, self.now())
        if self.estimator.update(stamp, *reading):
            self._estimates.publish(topics.encode(self.estimator.estimate.numbers))

    def _on_report(self, message: bytes) -> None:
        if (report := self._report).load(topics.decode(message)):
            self.estimator.drive(report.applied if report.driven else None)

    def _on_plan(self, message: bytes) -> None:
        try:
            self.estimator.parameters[:] = self._format.unpack(topics.decode(message)).parameters
        except PlanError:  # the controller says why
            return
