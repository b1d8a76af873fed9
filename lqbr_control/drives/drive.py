"""What the controller, the simulators and the nodes need to know of a drive."""

from abc import ABC, abstractmethod
from typing import ClassVar, TypeVar

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.kernels.signals import all_finite, limited
from lqbr_control.models.robot import Robot

Vector = TypeVar("Vector", np.ndarray, ca.SX)


class Drive(ABC):
    """A robot's motors and their electronics, which turn a command into effort at the joints.

    Plans, holds and guards all work in effort, and only this class knows what a command means. No
    other code may take a command of zero to be harmless: a position drive would move there.

    Every vector is (nu,), for the driven joints. Efforts here leave out any gravity that the drive
    compensates by itself. `effort` and `command` must be plain arithmetic, because the controller
    calls them on CasADi symbols and the simulators on NumPy arrays.
    """

    interface: ClassVar[str]  # the field of a Command, and of a JointState, that it takes

    def __init__(self, robot: Robot, config: Config) -> None:
        self.robot, self.config = robot, config

    @abstractmethod
    def effort(self, command: Vector, position: Vector, velocity: Vector) -> Vector:
        """The effort that this command causes in this state. It must be affine in the command."""

    @abstractmethod
    def command(self, effort: Vector, position: Vector, velocity: Vector) -> Vector:
        """The inverse of `effort`: the command that causes this effort in this state."""

    def standing_command(self, effort: Vector, position: Vector) -> Vector:
        """The command that keeps the robot still at `position`, where that takes `effort`.

        It is the first command on arming, and the one that stays in the drive after disarming.
        """
        return self.command(effort, position, 0 * position)

    def limit(
        self,
        previous: ca.SX,
        target: ca.SX,
        state: tuple[ca.SX, ca.SX],
        max_effort: ca.SX,
        max_change: ca.SX,
    ) -> ca.SX:
        """The command to send: previous + s (target - previous), with the largest s up to 1 that
        changes no effort by more than `max_change`. The target is first cut to `max_effort`.

        All joints share s, because slowing one alone would throw the others through their coupling.
        """
        within_limits = limited(self.effort(target, *state), max_effort)
        effort_change = within_limits - self.effort(previous, *state)
        fraction = ca.fmin(1, ca.mmin(max_change / ca.fmax(ca.fabs(effort_change), 1e-300)))
        step = fraction * (self.command(within_limits, *state) - previous)
        return previous + ca.if_else(all_finite(target), step, 0)
