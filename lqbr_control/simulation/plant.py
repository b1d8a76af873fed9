"""A simulated robot's drive and sensors, which are the same in every simulator."""

import math
from collections import deque
from typing import Any

import numpy as np

from lqbr_control.models.loading import MAX_DELAY
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.simulation.sensors import Reading, Sensors
from lqbr_control.simulation.settings import Scenario, toggled

LONGEST_STEP = 0.001  # s


class SimulatedPlant:
    """The drive keeps its brakes on until the first command, and then holds the last for ever.

    A subclass supplies the mechanics, and calls `_start_over` once they are ready.
    """

    paused = False  # by the simulator's own controls: `step` then leaves the time as it is

    def __init__(self, robot: Robot, scenario: Scenario) -> None:
        self.robot, self.period = robot, 1 / scenario.controller.rate
        self._scenario, own = scenario, scenario.simulation
        self._substeps = math.ceil(self.period / LONGEST_STEP - 1e-9)
        self._sensors = Sensors(robot, own)
        self._push = per_joint("simulation.push", own.push, robot.joint_names)
        self._change_times = sorted({own.change_time, *own.payload_times, *own.push_times})

    @property
    def time(self) -> float:
        return self.ticks * self.period

    @property
    def position(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def velocity(self) -> np.ndarray:
        raise NotImplementedError

    def _become(self, true: Any) -> None:
        """Take on the masses, damping and friction in these views of `parameters`."""
        raise NotImplementedError

    def _drive_gravity(self) -> np.ndarray:
        """The driven joints' efforts that would hold the URDF's robot up where this one is."""
        raise NotImplementedError

    def _advance(self, efforts: np.ndarray | None) -> None:
        """Move for one period under these efforts on all joints. None: the brakes are on."""
        raise NotImplementedError

    def close(self) -> None:
        """Release the simulator."""

    def read(self) -> Reading | None:
        """What the sensors say, or None if the message is lost."""
        return self._sensors.read(self.position, self.velocity)

    def step(self) -> None:
        """Advance by one period under `command`."""
        while self._events and self._events[0] <= self.time + 1e-9:
            self._change(self._events.pop(0))
        self.ticks += 1
        self._advance(self._efforts())

    def _start_over(self) -> None:
        self.ticks = 0
        self.command: np.ndarray | None = None
        self.effort = np.zeros(self.robot.nu)  # asked of the joints, with the drive's gravity
        self.tripped = ""  # why the drive has stopped
        self._previous = np.zeros(self.robot.nu)
        self._sent: deque[np.ndarray] = deque(maxlen=math.ceil(MAX_DELAY / self.period) + 2)
        self._events = list(self._change_times)
        self._change(0.0)

    def _change(self, time: float) -> None:
        """Become the robot that the settings describe for that time."""
        own = self._scenario.simulation
        self.parameters = own.true_parameters(self.robot, time)
        true = self.robot.dynamics.parameters.views(self.parameters)
        self._become(true)
        self._gain = true.actuator_gain
        self._late = divmod(round(true.loop_delay.item() / self.period, 9), 1)  # ticks, and a part
        self._outside = self._push * toggled(own.push_times, time)

    def _efforts(self) -> np.ndarray | None:
        if self.command is None or self.tripped:
            return None
        allowed = self._scenario.simulation.trip_rate * self.period or math.inf
        if not np.abs(self.command - self._previous).max() <= allowed:
            self.tripped = f"the drive tripped on a step from {self._previous} to {self.command}"
            return None
        self._previous = self.command.copy()
        self._sent.appendleft(self._previous)
        ticks, part = int(self._late[0]), self._late[1]
        if len(self._sent) <= ticks:  # the first command is still on its way
            return None
        self.effort = self._sent[ticks]
        if part and len(self._sent) > ticks + 1:
            self.effort = self.effort + part * (self._sent[ticks + 1] - self.effort)
        if self._scenario.robot.adds_gravity:
            self.effort = self.effort + self._drive_gravity()
        limit = self.robot.effort_limit
        efforts = self._outside.copy()
        efforts[self.robot.actuated] += self._gain * np.minimum(
            np.maximum(self.effort, -limit), limit
        )
        return efforts
