"""A simulated robot's drive and sensors, which are the same in every simulator."""

import math
from collections import deque
from typing import Any

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.config.sections.simulation import toggled
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.simulation.contact import Contact
from lqbr_control.simulation.sensors import Reading, Sensors

LONGEST_STEP = 0.001  # s


class SimulatedPlant:
    """The drive keeps its brakes on until the first command, and then holds the last for ever.

    A subclass supplies the mechanics, and calls `_start_over` once they are ready.
    """

    paused = False  # by the simulator's own controls: `step` then leaves the time as it is

    def __init__(self, robot: Robot, config: Config) -> None:
        self.robot, self.period = robot, 1 / config.controller.rate
        self._scenario, own = config, config.simulation
        self._substeps = math.ceil(self.period / LONGEST_STEP - 1e-9)
        self._sensors = Sensors(robot, own)
        self._push = per_joint("simulation.push", own.push, robot.joint_names)
        self.contact = Contact(robot, config)
        switches = *own.payload_times, *own.push_times, *own.mishap_times
        self._change_times = sorted({own.change_time, *switches})
        stated = config.robot
        self._adds_gravity = stated.adds_gravity if own.adds_gravity is None else own.adds_gravity
        self._adds_payload = bool(
            stated.adds_payload if own.adds_payload is None else own.adds_payload
        )
        self._faulty_motors = own.mishap_mask(robot)[robot.actuated]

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
        """Take on the masses, rotors, damping and friction in these views of `parameters`."""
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
        return self._sensors.read(self.position, self.velocity, self._mishap)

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
        self._mishap = False  # whether the contacts and faults apply now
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
        before, self._mishap = self._mishap, toggled(own.mishap_times, time)
        if self._mishap and not before:
            self.contact.begin(
                time, self.position if self.ticks else own.start_position(self.robot)
            )
        self._drive_fault, self.contact.force = own.drive_fault if self._mishap else "none", 0.0

    def _efforts(self) -> np.ndarray | None:
        if self.command is None or self.tripped:
            return None
        allowed = self._scenario.simulation.trip_rate * self.period or math.inf
        # A drive that adds no gravity needs the whole weight at once, as its brakes come off.
        limited = bool(self._sent) or self._adds_gravity
        if limited and not np.abs(self.command - self._previous).max() <= allowed:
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
        if self._drive_fault == "braked":
            return None
        if self._drive_fault == "reversed":
            self.effort = np.where(self._faulty_motors, -self.effort, self.effort)
        if self._adds_gravity:
            self.effort = self.effort + self._drive_gravity()
        if self._drive_fault == "limp":
            self.effort = np.where(self._faulty_motors, 0.0, self.effort)
        limit = self.robot.effort_limit
        efforts = self._outside.copy()
        if self._mishap and self.contact.exists:
            state = self.position, self.velocity, self.parameters
            efforts += self.contact.efforts(self.time, *state)
        efforts[self.robot.actuated] += self._gain * np.minimum(
            np.maximum(self.effort, -limit), limit
        )
        return efforts
