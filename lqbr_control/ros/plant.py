"""A simulated robot and its drive, as a node."""

import dataclasses
import json
import math
import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.executors import Executor
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from lqbr_control.config.config import PLANT, Config
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import Diagnosis, LqbrNode
from lqbr_control.ros.launching.processes import SIMULATED_CLOCK
from lqbr_control.simulation.gazebo.plant import GazeboPlant
from lqbr_control.simulation.judge import Judge
from lqbr_control.simulation.mujoco_plant import MujocoPlant, build_spec
from lqbr_control.simulation.plant import SimulatedPlant
from lqbr_control.simulation.viewer import Viewer, add_shapes, check_display

CLOCK_PERIOD, STATUS_PERIOD = 0.004, 0.1  # s
# A drive does not wait for its controller, but a busy computer must slow a simulation down, not
# upset it: this long a tick, for up to EXPECTANT_TIME without commands, or while a plan runs out.
PATIENCE, EXPECTANT_TIME = 0.05, 0.03
EPOCH = 1.0  # s: a stamp of zero would mean none


class PlantNode(LqbrNode):
    plant: SimulatedPlant

    def __init__(
        self, *arguments: Any, simulator: str, view: bool, report: bool, **options: Any
    ) -> None:
        """With `report`, it prints its status as lines of JSON and ends after the duration."""
        super().__init__(PLANT, *arguments, **options)
        self._simulator, self._view, self._reports = simulator, view, report

    def build(self) -> None:
        self._judge_afresh()
        if self._view:
            check_display()
        if self._simulator == "gazebo":
            self.plant = GazeboPlant(self.robot, self.config, self._view)
        else:
            spec = build_spec(self.robot)
            if self._view:
                add_shapes(spec)
            self.plant = MujocoPlant(self.robot, self.config, spec)
        self.on_stop(self.plant.close)

    def start(self) -> None:
        drive = self.config.drive
        self._states = self.speak(drive.state_topic, topics.COMMANDS, JointState)
        self._clock_writer = self.speak(SIMULATED_CLOCK, topics.LATEST, Clock)
        self.listen(drive.command_topic, self._on_command, topics.COMMANDS)
        self.listen(
            topics.FAULTS,
            lambda fault: self.judge.faults.append(fault.data),
            topics.HISTORY,
            String,
        )
        if self.simulated:
            self.listen(topics.PLAN, self._on_plan, topics.LATEST)
        self._viewer = None
        if self._view and isinstance(self.plant, MujocoPlant):  # Gazebo opens its own window
            self._viewer = Viewer(self.plant.model, self.plant.data)
            self.on_stop(self._viewer.close)

    def retune(self, config: Config) -> None:
        """The plant has no live settings."""

    def diagnose(self) -> Diagnosis:
        level = DiagnosticStatus.ERROR if self.plant.tripped else DiagnosticStatus.OK
        return level, self.plant.tripped or "simulating", {"time [s]": self.plant.time}

    def run(self, executor: Executor, stopping: Callable[[], bool]) -> None:
        """Step in real time."""
        plant, deadline, status_due = self.plant, time.monotonic(), 0.0
        while self.active and not stopping():
            deadline = max(deadline + plant.period, time.monotonic())
            published, silence = self._publish(), plant.time - self._commanded
            expecting = published and 0.75 / self.config.controller.rate <= silence < EXPECTANT_TIME
            while True:
                waits = (expecting and self._commanded < plant.time) or self._plan_overdue()
                remaining = deadline + PATIENCE * waits - time.monotonic()
                executor.spin_once(max(remaining, 0.0))
                if remaining <= 0:
                    break
            if not self.active:  # a lifecycle request has closed the simulator
                return
            before = plant.time
            plant.step()
            if plant.time < before:  # the simulator was reset
                self._judge_afresh()
            elapsed = plant.time - self._began
            if elapsed > 0 and plant.time > before:
                self.judge.observe(elapsed, plant.position, plant.velocity, plant.effort)
            over = elapsed >= self.config.simulation.duration or bool(plant.tripped)
            if self._viewer and not self._viewer.show():
                over = True
            if self._reports and (over or time.monotonic() > status_due):
                status_due = time.monotonic() + STATUS_PERIOD
                self._print_status(elapsed, over)
                if over:
                    return

    def _on_plan(self, _: bytes) -> None:
        self._planned = self.plant.time

    def _plan_overdue(self) -> bool:
        lifetime = self.config.mpc.lifetime
        return lifetime / 2 < self.plant.time - self._planned < lifetime

    def _judge_afresh(self) -> None:
        self._planned = -math.inf
        self.judge = Judge(self.robot, self.config)
        self._commanded, self._began, self._clocked = -math.inf, math.inf, -math.inf

    def _publish(self) -> bool:
        if self.plant.paused:
            return False
        stamp = topics.stamp_of(EPOCH + self.plant.time)
        if not 0 <= self.plant.time - self._clocked < CLOCK_PERIOD - 1e-9:
            self._clocked = self.plant.time
            self._clock_writer.publish(Clock(clock=stamp))
        if (reading := self.plant.read()) is None:
            return False
        message = JointState(name=reading[0], position=list(reading[1]), velocity=list(reading[2]))
        message.header.stamp = stamp
        self._states.publish(message)
        return True

    def _on_command(self, message: bytes) -> None:
        command = topics.decode(message)
        if len(command) == self.robot.nu:
            self.plant.command, self._commanded = command, self.plant.time
            self._began = min(self._began, self.plant.time)

    def _print_status(self, elapsed: float, over: bool) -> None:
        plant = self.plant
        status = {"time": max(elapsed, 0.0), "error": self.judge.error, "effort": plant.effort}
        if over:
            self.judge.faults += [plant.tripped] * bool(plant.tripped)
            status["verdict"] = dataclasses.asdict(self.judge.verdict())
        print(json.dumps(status, default=lambda array: array.tolist()), flush=True)
