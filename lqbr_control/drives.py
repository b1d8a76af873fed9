"""The kinds of drive that `drive.mode` can name, and what a command means to each.

The model, the controller, the simulators and the nodes all ask `robot.drive`. No other code may
take a command of zero to be harmless: a position drive would move there.

A command is flat: nu numbers for the first of the drive's `interfaces`, then nu for the next. All
other vectors are (nu,), for the driven joints. The methods are plain arithmetic, because the
controller calls them on CasADi symbols and the simulators on NumPy arrays.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, TypeVar

import casadi as ca
import numpy as np

Vector = TypeVar("Vector", np.ndarray, ca.SX)

# A velocity drive's setpoint is brought to its target over this many periods. Over one, the loop
# would be unstable when joint states come more slowly than they should.
CATCH_UP_PERIODS = 4


class JointGains(NamedTuple):
    """The part of a feedback law that acts from each joint's own state on its own effort."""

    stiffness: ca.SX  # N m/rad
    damping: ca.SX  # N m s/rad


class Drive:
    """A robot's motors and their electronics, which turn a command into effort at the joints."""

    interfaces: ClassVar[tuple[str, ...]]  # the fields of a `Command` that it takes
    has_feedback: ClassVar[bool] = True  # whether it closes a loop of its own between commands

    def split(self, command: Vector) -> list[Vector]:
        """Return the numbers for each interface."""
        nu = command.shape[0] // len(self.interfaces)
        return [command[index * nu : (index + 1) * nu] for index in range(len(self.interfaces))]


class TorqueDrive(Drive, ABC):
    """A drive whose effort is known from its command and the state, and so can be chosen.

    Efforts here leave out any gravity that the drive compensates by itself.
    """

    @abstractmethod
    def effort(self, command: Vector, position: Vector, velocity: Vector) -> Vector:
        """The effort that this command causes in this state."""

    @abstractmethod
    def command(self, effort: ca.SX, position: ca.SX, velocity: ca.SX, gains: JointGains) -> ca.SX:
        """A command that causes this effort in this state, and if it can, these gains about it."""

    @abstractmethod
    def with_effort(self, command: ca.SX, effort: ca.SX, position: ca.SX, velocity: ca.SX) -> ca.SX:
        """The same command, changed just enough to cause this effort in this state."""


class EffortDrive(TorqueDrive):
    """A torque-controlled drive: the command is the effort itself, in N m or N."""

    interfaces = ("effort",)
    has_feedback = False

    def effort(self, command: Vector, position: Vector, velocity: Vector) -> Vector:
        return command

    def command(self, effort: ca.SX, position: ca.SX, velocity: ca.SX, gains: JointGains) -> ca.SX:
        return effort

    def with_effort(self, command: ca.SX, effort: ca.SX, position: ca.SX, velocity: ca.SX) -> ca.SX:
        return effort


class ImpedanceDrive(TorqueDrive):
    """A drive that applies  effort + stiffness (position - q) + damping (velocity - v).

    It is sent the present state as its position and velocity, and the whole effort as its effort.
    So the effort is right even if the drive clips or rounds its gains.
    """

    interfaces = ("effort", "position", "velocity", "stiffness", "damping")

    def effort(self, command: Vector, position: Vector, velocity: Vector) -> Vector:
        feedforward, target_position, target_velocity, stiffness, damping = self.split(command)
        spring = stiffness * (target_position - position)
        return feedforward + spring + damping * (target_velocity - velocity)

    def command(self, effort: ca.SX, position: ca.SX, velocity: ca.SX, gains: JointGains) -> ca.SX:
        return ca.vertcat(effort, position, velocity, gains.stiffness, gains.damping)

    def with_effort(self, command: ca.SX, effort: ca.SX, position: ca.SX, velocity: ca.SX) -> ca.SX:
        feedforward, *others = self.split(command)
        return ca.vertcat(feedforward + effort - self.effort(command, position, velocity), *others)


class ServoDrive(Drive, ABC):
    """A drive that pulls each joint toward a setpoint, with an effort that we cannot see:

        effort = gain (setpoint - q - lag v).

    A joint with a light load therefore follows its setpoint with a first-order lag.
    """

    # Whether the setpoint is the integral of the command, and so may drift from what we believe.
    integrates: ClassVar[bool]

    def deflection(
        self, velocity: Vector, effort: Vector, lag: Vector, compliance: Vector
    ) -> Vector:
        """setpoint - q for this motion and effort. The compliance is 1 / gain, or 0 if rigid."""
        return lag * velocity + compliance * effort

    @abstractmethod
    def setpoint(self, previous: Vector, command: Vector, dt: float | ca.SX) -> Vector:
        """The setpoint once this command has acted for `dt` [s]."""

    @abstractmethod
    def command(self, setpoint: ca.SX, target: ca.SX, target_rate: ca.SX, period: ca.SX) -> ca.SX:
        """The command that makes the setpoint follow a moving target over the next period."""

    @abstractmethod
    def limited_command(
        self, command: ca.SX, setpoint: ca.SX, lower: ca.SX, upper: ca.SX, speed: ca.SX, dt: ca.SX
    ) -> ca.SX:
        """The nearest command that keeps the setpoint within a range and below a speed."""


class PositionDrive(ServoDrive):
    """A position-controlled drive: the command is the setpoint, in rad or m."""

    interfaces = ("position",)
    integrates = False

    def setpoint(self, previous: Vector, command: Vector, dt: float | ca.SX) -> Vector:
        return command

    def command(self, setpoint: ca.SX, target: ca.SX, target_rate: ca.SX, period: ca.SX) -> ca.SX:
        return target + period * target_rate

    def limited_command(
        self, command: ca.SX, setpoint: ca.SX, lower: ca.SX, upper: ca.SX, speed: ca.SX, dt: ca.SX
    ) -> ca.SX:
        # A setpoint that is already out of range may stay there, or the robot would move.
        lowest = ca.fmax(ca.fmin(lower, setpoint), setpoint - speed * dt)
        highest = ca.fmin(ca.fmax(upper, setpoint), setpoint + speed * dt)
        return ca.fmin(ca.fmax(command, lowest), highest)


class VelocityDrive(ServoDrive):
    """A velocity-controlled drive: the command is the setpoint's rate, in rad/s or m/s.

    That is a velocity loop with integral action, whose integral gain is the servo's gain.
    """

    interfaces = ("velocity",)
    integrates = True

    def setpoint(self, previous: Vector, command: Vector, dt: float | ca.SX) -> Vector:
        return previous + dt * command

    def command(self, setpoint: ca.SX, target: ca.SX, target_rate: ca.SX, period: ca.SX) -> ca.SX:
        return target_rate + (target - setpoint) / (CATCH_UP_PERIODS * period)

    def limited_command(
        self, command: ca.SX, setpoint: ca.SX, lower: ca.SX, upper: ca.SX, speed: ca.SX, dt: ca.SX
    ) -> ca.SX:
        """The setpoint may have drifted, so the range is left to the guard on the motion."""
        return ca.fmin(ca.fmax(command, -speed), speed)


DRIVES: dict[str, Drive] = {
    "effort": EffortDrive(),
    "impedance": ImpedanceDrive(),
    "position": PositionDrive(),
    "velocity": VelocityDrive(),
}
