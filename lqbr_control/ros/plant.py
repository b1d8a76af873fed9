"""A simulated robot and its drive, as a node."""

import dataclasses
import json
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.executors import Executor
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from lqbr_control.config.config import PLANT, Config
from lqbr_control.messages.command_routes import Route
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode, NodeStatus
from lqbr_control.ros.launching.processes import SIMULATED_CLOCK
from lqbr_control.ros.realtime.drive_output import MESSAGE_TYPES, numbers_in, routes_of
from lqbr_control.simulation.gazebo.plant import GazeboPlant
from lqbr_control.simulation.judge import Judge
from lqbr_control.simulation.mujoco_plant import MujocoPlant, build_spec
from lqbr_control.simulation.plant import SimulatedPlant
from lqbr_control.simulation.viewer import Viewer, add_shapes, check_display

CLOCK_PERIOD = 0.004  # s of simulated time
STATUS_PERIOD = 0.1  # s
# A real drive does not wait for its controller. But a busy computer must only slow a simulation
# down, and not upset it, so a tick waits for a command or a plan that is late.
MAX_WAIT = 0.05  # s per tick
MAX_AWAITED_SILENCE = 0.03  # s of simulated time, after which no more commands are expected
FIRST_STAMP = 1.0  # s, because a stamp of zero means that there is none


class PlantNode(LqbrNode):
    """The node that stands in for a robot's driver: it takes commands and publishes joint states.

    With `report`, it prints its status as lines of JSON, and ends after `simulation.duration`.
    """

    plant: SimulatedPlant

    def __init__(
        self, *arguments: Any, simulator: str, view: bool, report: bool, **options: Any
    ) -> None:
        super().__init__(PLANT, *arguments, **options)
        self._simulator = simulator
        self._view = view
        self._prints_status = report

    def build(self) -> None:
        self._start_run()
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
        routes = routes_of(self)
        self._command = np.zeros(sum(len(route.indices) for route in routes))
        self._awaited = np.ones_like(self._command, bool)  # the numbers that it still lacks
        for route in routes:
            take, kind = partial(self._on_command, route), MESSAGE_TYPES[route.output]
            self.listen(route.topic, take, topics.COMMANDS, kind, raw=route.output == "array")
        self.listen(topics.FAULTS, self._on_fault, topics.HISTORY, String)
        if self.simulated:
            self.listen(topics.PLAN, self._on_plan, topics.LATEST)
        self._viewer = None
        if self._view and isinstance(self.plant, MujocoPlant):  # Gazebo opens its own window.
            self._viewer = Viewer(self.plant.model, self.plant.data)
            self.on_stop(self._viewer.close)

    def retune(self, config: Config) -> None:
        """The plant has no live settings."""

    def diagnose(self) -> NodeStatus:
        level = DiagnosticStatus.ERROR if self.plant.tripped else DiagnosticStatus.OK
        return level, self.plant.tripped or "simulating", {"time [s]": self.plant.time}

    def run(self, executor: Executor, stopping: Callable[[], bool]) -> None:
        """Step the simulator in real time, until the node or the run ends."""
        plant = self.plant
        deadline = time.monotonic()
        status_due = 0.0
        while self.active and not stopping():
            deadline = max(deadline + plant.period, time.monotonic())
            published = self._publish_state()
            self._spin_until(executor, deadline, published)
            if not self.active:  # A lifecycle request has closed the simulator.
                return
            before = plant.time
            plant.step()
            if plant.time < before:  # The simulator was reset.
                self._start_run()
            elapsed = plant.time - self._first_command_time
            if elapsed > 0 and plant.time > before:
                self.judge.observe(elapsed, plant.position, plant.velocity, plant.effort)
            over = elapsed >= self.config.simulation.duration or bool(plant.tripped)
            if self._viewer and not self._viewer.show():
                over = True
            if self._prints_status and (over or time.monotonic() > status_due):
                status_due = time.monotonic() + STATUS_PERIOD
                self._print_status(elapsed, over)
                if over:
                    return

    def _spin_until(self, executor: Executor, deadline: float, published: bool) -> None:
        """Handle messages until the deadline, and up to MAX_WAIT longer for one that is late."""
        plant = self.plant
        silence = plant.time - self._last_command_time
        command_is_due = silence >= 0.75 / self.config.controller.rate
        expects_command = published and command_is_due and silence < MAX_AWAITED_SILENCE
        while True:
            remaining = deadline - time.monotonic()
            command_overdue = expects_command and self._last_command_time < plant.time
            if command_overdue or self._plan_overdue():
                remaining += MAX_WAIT
            executor.spin_once(max(remaining, 0.0))
            if remaining <= 0:
                return

    def _on_fault(self, message: String) -> None:
        self.judge.faults.append(message.data)

    def _on_plan(self, _: bytes) -> None:
        self._last_plan_time = self.plant.time

    def _plan_overdue(self) -> bool:
        """Whether the last plan is in the second half of its life."""
        lifetime = self.config.mpc.lifetime
        return lifetime / 2 < self.plant.time - self._last_plan_time < lifetime

    def _start_run(self) -> None:
        """Forget the run so far. The next is judged from its first command on."""
        self.judge = Judge(self.robot, self.config)
        self._first_command_time = math.inf
        self._last_command_time = -math.inf
        self._last_plan_time = -math.inf
        self._last_clock_time = -math.inf

    def _publish_state(self) -> bool:
        """Publish the clock and the joint state, and return whether a state went out."""
        if self.plant.paused:
            return False
        stamp = topics.stamp_of(FIRST_STAMP + self.plant.time)
        if not 0 <= self.plant.time - self._last_clock_time < CLOCK_PERIOD - 1e-9:
            self._last_clock_time = self.plant.time
            self._clock_writer.publish(Clock(clock=stamp))
        if (reading := self.plant.read()) is None:
            return False
        message = JointState(
            name=reading.names, position=list(reading.positions), velocity=list(reading.velocities)
        )
        message.header.stamp = stamp
        self._states.publish(message)
        return True

    def _on_command(self, route: Route, message: Any) -> None:
        """A command that is split over several topics acts once all its parts have come."""
        numbers = numbers_in(message, route)
        if len(numbers) != len(route.indices):
            return
        self._command[route.indices], self._awaited[route.indices] = numbers, False
        if not self._awaited.any():
            self.plant.command, self._awaited[:] = self._command.copy(), True
            self._last_command_time = self.plant.time
            self._first_command_time = min(self._first_command_time, self.plant.time)

    def _print_status(self, elapsed: float, over: bool) -> None:
        plant = self.plant
        status = {"time": max(elapsed, 0.0), "error": self.judge.error, "effort": plant.effort}
        if over:
            if plant.tripped:
                self.judge.faults.append(plant.tripped)
            status["verdict"] = dataclasses.asdict(self.judge.verdict())
        print(json.dumps(status, default=lambda array: array.tolist()), flush=True)
