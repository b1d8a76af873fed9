"""The controller node."""

import math
import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import Bool

from lqbr_control.config.config import CONTROLLER, POLICY_SERVER, Config
from lqbr_control.errors import ConfigError, PlanError
from lqbr_control.messages.estimate import Estimate
from lqbr_control.messages.plan import PlanFormat
from lqbr_control.messages.report import ARMED, COMMANDING, Mode, Report
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode, NodeStatus
from lqbr_control.ros.realtime.commander import Commander
from lqbr_control.ros.realtime.forward_controller import JointOrderCheck
from lqbr_control.ros.realtime.tick_meter import TickMeter
from lqbr_control.tracking.assembly import build_controller

# Any other mode is an error.
DIAGNOSTIC_LEVELS = {
    Mode.ACTIVE: DiagnosticStatus.OK,
    Mode.DISARMED: DiagnosticStatus.OK,
    Mode.STOPPING: DiagnosticStatus.OK,
    Mode.HOLDING: DiagnosticStatus.WARN,
}
HEARTBEAT_TIMEOUT = 1.0  # s of joint states without a heartbeat, after which the watchdog is lost
PEER_CHECK_PERIOD = 0.2  # s


class ControllerNode(LqbrNode):
    """Runs the `Controller` on estimates and plans, and has the services that arm and stop it."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(CONTROLLER, *arguments, **options)
        self.composed = False  # whether an estimator in this process calls `answer`
        self._emergency_stopped = False
        self._standing: dict[tuple[str, ...], Report] = {}  # the last report, by drive

    def build(self) -> None:
        self.controller = controller = build_controller(self.robot, self.config, self.simulated)
        # The latch outlives a deactivation, and so does the last command, in the drive.
        if (last := self._standing.get(self._drive)) is not None and last.driven:
            controller.inherit_command(last)
        self._standing = {self._drive: controller.report}
        if self._emergency_stopped:
            controller.emergency_stop()
        assert controller.structure is not None
        self._format = PlanFormat(self.robot, controller.structure)
        self._takeover, self._estimate = Report(self.robot), Estimate(self.robot)

    @property
    def _drive(self) -> tuple[str, ...]:
        drive = self.config.drive
        return drive.mode, drive.command_topic, *self.robot.actuated_names

    def start(self) -> None:
        self._commander = Commander(self, self.controller, topics.REPORT, lambda: True)
        self._joint_order, self.stalled = JointOrderCheck(self), self._commander.stalled
        self._meter, self._refused_plans = TickMeter(), 0
        self._heartbeat = -math.inf  # the latest state's stamp when it came
        self.listen(topics.HEARTBEAT + self.identity, self._on_heartbeat, topics.LATEST)
        self._check_peers()
        self.every(PEER_CHECK_PERIOD, self._check_peers)
        self.listen(topics.PLAN, self._on_plan, topics.LATEST)
        self.listen(topics.TAKEOVER + self.identity, self._on_takeover, topics.LATEST)
        self.listen("~/emergency_stop", lambda stop: stop.data and self._emergency_stop(), 10, Bool)
        if not self.composed:
            self.listen(topics.ESTIMATE + self.identity, self._on_estimate, topics.LATEST)
        self.serve("arm", self._arm)
        self.serve("disarm", self._disarm)
        self.serve(
            "run_policy", lambda: _done_unless(self.controller.run_saved_policy(), "Running.")
        )
        self.serve("emergency_stop", self._emergency_stop)
        self.serve("reset_emergency_stop", self._reset_emergency_stop)

    @property
    def reviewers(self) -> list[str]:
        return [] if self.config.policy.file else [POLICY_SERVER]

    async def review(self, candidate: Callable[[], Config]) -> None:
        self.controller.check(candidate())

    def retune(self, config: Config) -> None:
        self.controller.retune(config)

    def wind_down(self) -> bool:
        return self._commander.wind_down()

    def answer(self, arrival: float) -> None:
        """Send the new report, unless this process was stopped while it made it."""
        if not self.stalled(time.monotonic()):
            self._commander.publish()
            self._meter.add(
                self.controller.report.time,
                time.monotonic() - arrival,
                self.controller.clock.period,
            )

    def diagnose(self) -> NodeStatus:
        controller, plan = self.controller, self.controller.plan
        summary = str(controller.mode)
        if controller.mode not in ARMED:
            summary += f": {controller.arming_blocker(self.now()) or 'ready to arm'}"
        values = self._meter.take() | {
            "mode": str(controller.mode),
            "plan age [s]": controller.report.time - plan.start if plan else "no plan",
            "outside effort": controller.report.outside.round(3).tolist(),
            "refused plans": self._refused_plans,
            "last fault": self._commander.last_fault,
        }
        return DIAGNOSTIC_LEVELS.get(controller.mode, DiagnosticStatus.ERROR), summary, values

    def _on_estimate(self, message: bytes) -> None:
        arrival, estimate = time.monotonic(), self._estimate
        fresh = estimate.load(topics.decode(message)) and not self.stalled(arrival)
        if fresh and self.controller.update(estimate, self.now()):
            self.answer(arrival)

    def _on_plan(self, message: bytes) -> None:
        try:
            plan = self._format.unpack(topics.decode(message))
            self._refused_plans += not self.controller.receive(plan)
        except PlanError as error:
            self._refused_plans += 1
            self.complain(str(error))

    def _on_takeover(self, message: bytes) -> None:
        if self._takeover.load(topics.decode(message)):
            self.controller.give_way(self._takeover)

    def _on_heartbeat(self, _: bytes) -> None:
        self._heartbeat = self.controller.clock.time

    def _check_peers(self) -> None:
        controller, silence = self.controller, self.controller.clock.time - self._heartbeat
        controller.outside_blocker = self._joint_order.blocker()
        if self.config.watchdog.enabled and not abs(silence) < HEARTBEAT_TIMEOUT:
            controller.fault("the watchdog was lost")
            controller.outside_blocker = (
                "The watchdog is not running, or has other settings for the robot or its drive: "
                "start or reactivate it, or unset watchdog.enabled."
            )

    async def _arm(self) -> str:
        """Commands flow before the forward controller starts, so that it never lacks one."""
        controller, manager = self.controller, self._commander.manager
        self._check_peers()
        if manager.switching:
            raise ConfigError("The controller manager is switching controllers: ask again.")
        if controller.mode not in COMMANDING:
            controller.outside_blocker = controller.outside_blocker or manager.blocker()
        done = _done_unless(controller.arm(self.now()), "Armed, and holding this pose.")
        try:
            await manager.engage()
        except ConfigError:
            controller.fall_silent()
            raise
        return done

    def _disarm(self) -> str:
        if self.controller.mode is Mode.SUPERSEDED:
            raise ConfigError("The watchdog holds the robot: arm, and then disarm.")
        commanding = self.controller.mode in COMMANDING
        self.controller.disarm(self.now())
        return "Stopping, then letting go." if commanding else "Disarmed."

    def _emergency_stop(self) -> str:
        self._emergency_stopped = True
        self.controller.emergency_stop()
        return "Stopped."

    def _reset_emergency_stop(self) -> str:
        self._emergency_stopped = self.controller.emergency_stopped = False
        return "Reset: arm to go on."


def _done_unless(blocker: str | None, done: str) -> str:
    """A service's answer: `done`, or a refusal for that reason."""
    if blocker:
        raise ConfigError(blocker)
    return done
