"""The controller node."""

import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import Bool

from lqbr_control.config.config import Config
from lqbr_control.control.controller import Controller
from lqbr_control.control.plan import PlanFormat
from lqbr_control.control.report import COMMANDING, Mode, Report
from lqbr_control.control.settings import CONTROLLER
from lqbr_control.errors import ConfigError, PlanError
from lqbr_control.policies.policy import structure_of
from lqbr_control.ros import topics
from lqbr_control.ros.commander import Commander
from lqbr_control.ros.drive import JointOrderCheck
from lqbr_control.ros.node import Diagnosis, LqbrNode
from lqbr_control.ros.tick_meter import TickMeter
from lqbr_control.simulation.assembly import controller_policy

LEVELS = {Mode.ACTIVE: DiagnosticStatus.OK, Mode.DISARMED: DiagnosticStatus.OK}
LEVELS |= {Mode.HOLDING: DiagnosticStatus.WARN}


class ControllerNode(LqbrNode):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(CONTROLLER, *arguments, **options)
        self.composed = False  # whether an estimator in this process calls `answer`
        self._stopped = False
        self._standing: dict[tuple[str, ...], np.ndarray] = {}  # efforts left with the drive

    def build(self) -> None:
        policy = controller_policy(self.robot, self.config)
        self.controller = Controller(self.robot, self.config, policy, self.simulated)
        # The latch outlives a deactivation, and so does the last command, in the drive.
        if (efforts := self._standing.get(self._drive)) is not None and efforts.any():
            self.controller.fall_silent(Mode.DISARMED, efforts)
        self._standing = {self._drive: self.controller.report.efforts}
        if self._stopped:
            self.controller.emergency_stop()
        self._format, self._takeover = (
            PlanFormat(self.robot, structure_of(policy)),
            Report(self.robot),
        )

    @property
    def _drive(self) -> tuple[str, ...]:
        return self.config.drive.command_topic, *self.robot.actuated_names

    def start(self) -> None:
        self._commander = Commander(self, self.controller, topics.REPORT)
        self._joint_order, self.stalled = JointOrderCheck(self), self._commander.stalled
        self._meter, self._refused_plans = TickMeter(), 0
        self._check_peers()
        self.every(0.2, self._check_peers)
        self.listen(topics.PLAN, self._on_plan, topics.LATEST)
        self.listen(topics.TAKEOVER + self.identity, self._on_takeover, topics.LATEST)
        self.listen("~/emergency_stop", lambda stop: stop.data and self._emergency_stop(), 10, Bool)
        if not self.composed:
            self.listen(topics.ESTIMATE + self.identity, self._on_estimate, topics.LATEST)
        self.serve("arm", self._arm)
        self.serve("disarm", self._disarm)
        self.serve("run_policy", lambda: _unless(self.controller.run_saved_policy(), "Running."))
        self.serve("emergency_stop", self._emergency_stop)
        self.serve("reset_emergency_stop", self._reset_emergency_stop)

    def retune(self, config: Config) -> None:
        self.controller.retune(config)

    def wind_down(self) -> bool:
        return self._commander.wind_down()

    def answer(self, arrival: float) -> None:
        """Send the new report, unless this process was stopped while it made it."""
        if not self.stalled(time.monotonic()):
            self._commander.publish()
            self._meter.add(
                self.controller.report.time, time.monotonic() - arrival, self.controller.period
            )

    def diagnose(self) -> Diagnosis:
        controller, plan = self.controller, self.controller.plan
        summary = str(controller.mode)
        if controller.mode not in (Mode.ACTIVE, Mode.HOLDING):
            summary += f": {controller.obstacle(self.now()) or 'ready to arm'}"
        values = self._meter.take() | {
            "mode": str(controller.mode),
            "plan age [s]": controller.report.time - plan.start if plan else "no plan",
            "refused plans": self._refused_plans,
            "last fault": self._commander.last_fault,
        }
        return LEVELS.get(controller.mode, DiagnosticStatus.ERROR), summary, values

    def _on_estimate(self, message: bytes) -> None:
        arrival, numbers = time.monotonic(), topics.decode(message)
        report, split = self.controller.report, 1 + len(self.controller.report.estimate)
        valid = len(numbers) == split + len(report.residual) and np.isfinite(numbers).all()
        if valid and not self.stalled(arrival):
            report.residual[:] = numbers[split:]
            if self.controller.update(numbers.item(0), numbers[1:split], self.now()):
                self.answer(arrival)

    def _on_plan(self, message: bytes) -> None:
        try:
            self._refused_plans += not self.controller.receive(
                self._format.unpack(topics.decode(message))
            )
        except PlanError as error:
            self._refused_plans += 1
            self.complain(str(error))

    def _on_takeover(self, message: bytes) -> None:
        if self._takeover.load(topics.decode(message)):
            self.controller.give_way(self._takeover)

    def _check_peers(self) -> None:
        self.controller.blocked = self._joint_order.obstacle()
        watching = self.count_publishers(topics.TAKEOVER + self.identity)
        if self.config.watchdog.enabled and not watching:
            self.controller.blocked = (
                "The watchdog is not running, or has other settings for the robot or its drive: "
                "start or reactivate it, or unset watchdog.enabled."
            )

    def _arm(self) -> str:
        self._check_peers()
        return _unless(self.controller.arm(self.now()), "Armed, and holding this pose.")

    def _disarm(self) -> str:
        if self.controller.mode is Mode.SUPERSEDED:
            raise ConfigError("The watchdog holds the robot: arm, and then disarm.")
        commanding = self.controller.mode in COMMANDING
        self.controller.disarm(self.now())
        return "Stopping, then ramping to gravity torque." if commanding else "Disarmed."

    def _emergency_stop(self) -> str:
        self._stopped = True
        self.controller.emergency_stop()
        return "Stopped."

    def _reset_emergency_stop(self) -> str:
        self._stopped = self.controller.stopped = False
        return "Reset: arm to go on."


def _unless(obstacle: str | None, done: str) -> str:
    if obstacle:
        raise ConfigError(obstacle)
    return done
