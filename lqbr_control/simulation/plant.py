"""A simulated robot's drive and sensors, which are the same in every simulator."""

import math
from collections import deque
from typing import Any

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.config.sections.simulation import toggled
from lqbr_control.drives import ServoDrive, TorqueDrive
from lqbr_control.messages.reading import JointReading
from lqbr_control.models.corrections import MAX_DELAY
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.simulation.contact import Contact
from lqbr_control.simulation.sensors import Sensors
from lqbr_control.simulation.servo import SimulatedServo

MAX_PHYSICS_STEP = 0.001  # s


class SimulatedPlant:
    """A simulated robot as its controller sees it: set `command`, call `step`, and `read`.

    The drive keeps its brakes on until the first command, and then holds the last one for ever.
    A subclass supplies the mechanics, and calls `_start_over` once they are ready.
    """

    paused = False  # While the simulator's own controls pause it, `step` leaves the time as it is.

    def __init__(self, robot: Robot, config: Config) -> None:
        self.robot = robot
        self.period = 1 / config.controller.rate
        self._settings = settings = config.simulation
        physics_steps = math.ceil(self.period / MAX_PHYSICS_STEP - 1e-9)
        self._physics_step = self.period / physics_steps
        # A drive with feedback of its own changes its effort at every step of the physics.
        self._drive_cycles = physics_steps if robot.drive.has_feedback else 1  # in a period
        self._substeps = physics_steps // self._drive_cycles  # in one of those cycles
        self.contact = Contact(robot, config, self._substeps * self._physics_step)
        self._sensors = Sensors(robot, settings)
        self._push = per_joint("simulation.push", settings.push, robot.joint_names)
        switches = *settings.payload_times, *settings.push_times, *settings.mishap_times
        self._change_times = sorted({settings.change_time, *switches})
        self._adds_gravity = _true_or_modelled(settings.adds_gravity, config.robot.adds_gravity)
        self._adds_payload = _true_or_modelled(settings.adds_payload, config.robot.adds_payload)
        self._faulty_motors = settings.mishap_mask(robot)[robot.actuated]

    @property
    def time(self) -> float:
        return self.ticks * self.period

    @property
    def position(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def velocity(self) -> np.ndarray:
        raise NotImplementedError

    def _set_parameters(self, true: Any) -> None:
        """Take on the masses, rotors, damping and friction in these named views of `parameters`."""
        raise NotImplementedError

    def _drive_gravity(self) -> np.ndarray:
        """Return the gravity torque that a compensating drive adds now, with shape (nu,)."""
        raise NotImplementedError

    def _advance(self, efforts: np.ndarray | None) -> None:
        """Move for one cycle of the drive under these efforts (nq,), or with None, braked."""
        raise NotImplementedError

    def close(self) -> None:
        """Release the simulator."""

    def read(self) -> JointReading | None:
        """Return what the sensors say, or None if the message is lost."""
        return self._sensors.read(self.position, self.velocity, self._mishap)

    def step(self) -> None:
        """Advance by one period under `command`."""
        while self._coming_changes and self._coming_changes[0] <= self.time + 1e-9:
            self._change(self._coming_changes.pop(0))
        self.ticks += 1
        command = self._arriving_command()
        for _ in range(self._drive_cycles):
            self._advance(None if command is None else self._joint_efforts(command))
            if self.paused or not self.ticks:  # by the simulator's own controls
                break

    def _start_over(self) -> None:
        self.ticks = 0
        self.command: np.ndarray | None = None
        self.effort = np.zeros(self.robot.nu)  # asked of the motors, with the drive's gravity
        self.tripped = ""  # why the drive has stopped
        self._mishap = False  # whether the contacts and faults apply now
        # The commands that the drive has been sent, newest first.
        self._sent: deque[np.ndarray] = deque(maxlen=math.ceil(MAX_DELAY / self.period) + 2)
        self._servo = None
        if isinstance(self.robot.drive, ServoDrive):
            self._servo = SimulatedServo(self.robot, self.robot.drive, self._physics_step)
        self._coming_changes = list(self._change_times)
        self._change(0.0)

    def _change(self, time: float) -> None:
        """Become the robot that the settings describe for that time."""
        settings = self._settings
        self.parameters = settings.true_parameters(self.robot, time)
        true = self.robot.dynamics.parameters.views(self.parameters)
        self._set_parameters(true)
        if self._servo:
            self._servo.set_parameters(self.parameters, true)
        self._actuator_gain = true.actuator_gain
        self._delay_ticks = round(true.loop_delay.item() / self.period, 9)
        self._pushing = toggled(settings.push_times, time)
        mishap = toggled(settings.mishap_times, time)
        if mishap and not self._mishap:
            # Before the first tick, the simulator may have no state to ask for.
            position = self.position if self.ticks else settings.start_position(self.robot)
            self.contact.begin(time, position)
        self._mishap = mishap
        self._drive_fault = settings.drive_fault if mishap else "none"
        self.contact.force = 0.0

    def _arriving_command(self) -> np.ndarray | None:
        """Return the command that acts in this period, or None if the drive has none."""
        if self.command is None or self.tripped:
            return None
        self.tripped = self._reason_to_trip(self.command)
        if self.tripped:
            return None
        self._sent.appendleft(self.command.copy())
        return self._delayed_command()

    def _joint_efforts(self, command: np.ndarray) -> np.ndarray | None:
        """Return all the effort on each joint, shape (nq,), or None while the brakes are on."""
        q, v, limit = self.position, self.velocity, self.robot.effort_limit
        self.effort = self._asked_effort(command, q, v)
        if self._drive_fault == "braked":
            return None
        if self._drive_fault == "limp":
            self.effort = np.where(self._faulty_motors, 0.0, self.effort)
        efforts = self._push.copy() if self._pushing else np.zeros(self.robot.nq)
        if self._mishap and self.contact.exists:
            efforts += self.contact.efforts(self.time, q, v, self.parameters)
        delivered = self._actuator_gain * np.minimum(np.maximum(self.effort, -limit), limit)
        efforts[self.robot.actuated] += delivered
        return efforts

    def _asked_effort(self, command: np.ndarray, q: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Pass a command through the drive, and add the gravity that it compensates."""
        gravity = self._drive_gravity() if self._adds_gravity else 0.0
        is_reversed = self._drive_fault == "reversed"
        if self._servo:
            return self._servo.effort(command, (q, v), gravity, is_reversed & self._faulty_motors)
        drive, driven = self.robot.drive, self.robot.actuated
        assert isinstance(drive, TorqueDrive)
        effort = drive.effort(command, q[driven], v[driven])
        return (np.where(self._faulty_motors, -effort, effort) if is_reversed else effort) + gravity

    def _reason_to_trip(self, command: np.ndarray) -> str:
        """A drive trips on a command whose effort changes too fast, or that is not a number."""
        if self._servo:
            return "" if np.isfinite(command).all() else f"the drive tripped on {command}"
        nu = self.robot.nu
        if self._sent:
            before = self._sent[0][:nu]
        elif self._adds_gravity:
            before = np.zeros(nu)
        else:  # Such a drive needs the whole weight at once, as its brakes come off.
            return ""
        after = command[:nu]
        max_change = self._settings.trip_rate * self.period or math.inf
        if np.abs(after - before).max() <= max_change:
            return ""
        return f"the drive tripped on a step from {before} to {after}"

    def _delayed_command(self) -> np.ndarray | None:
        """Return the command that arrives now, interpolated if the delay is not whole ticks."""
        ticks = int(self._delay_ticks)
        if len(self._sent) <= ticks:  # The first command is still on its way.
            return None
        command, fraction = self._sent[ticks], self._delay_ticks - ticks
        if fraction and len(self._sent) > ticks + 1:
            return command + fraction * (self._sent[ticks + 1] - command)
        return command


def _true_or_modelled(true: bool | None, modelled: bool | None) -> bool:
    """A simulation setting that is left empty follows the model's."""
    return bool(modelled if true is None else true)
