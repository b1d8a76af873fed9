"""The limits in force: the robot's own, tightened by the settings."""

from dataclasses import dataclass, replace

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.settings import LimitSettings

# N m/s. Jitter can put two commands into one cycle of the drive, and a Franka stops above 1000.
DEFAULT_EFFORT_RATE = 450.0
FULL_EFFORTS_A_SECOND, WHEN_SWINGING = 5.0, 100.0
LIMIT_SLACK = 0.005  # rad or m that a joint outside a limit may move further out
ROUNDING = 1e-9  # rad or m


@dataclass(frozen=True)
class Limits:
    effort: np.ndarray  # (nu,)
    effort_rate: np.ndarray
    velocity: np.ndarray  # (nq,)
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, robot: Robot, settings: LimitSettings) -> "Limits":
        def given(key: str, default: float, names: list[str] = robot.joint_names) -> np.ndarray:
            return per_joint(f"limits.{key}", getattr(settings, key) or default, names)

        effort = np.minimum(robot.effort_limit, given("effort", np.inf, robot.actuated_names))
        rate = given("effort_rate", 0.0, robot.actuated_names)
        pace = np.where(robot.unguarded[robot.actuated], WHEN_SWINGING, FULL_EFFORTS_A_SECOND)
        usual = np.maximum(DEFAULT_EFFORT_RATE, pace * np.nan_to_num(robot.effort_limit, posinf=0))
        limits = cls(
            effort=effort,
            effort_rate=rate if settings.effort_rate else usual,
            velocity=np.minimum(robot.velocity_limit, given("velocity", np.inf)),
            lower=np.maximum(robot.lower, given("lower", -np.inf)),
            upper=np.minimum(robot.upper, given("upper", np.inf)),
        )
        for index in np.flatnonzero(limits.lower >= limits.upper):
            raise ConfigError(
                f"limits.lower and limits.upper leave joint {robot.joint_names[index]!r} no room, "
                f"from {limits.lower[index]:g} to {limits.upper[index]:g}: widen them."
            )
        return limits

    def is_tighter_than(self, other: "Limits") -> bool:
        """In any one respect."""
        maxima = ("effort", "effort_rate", "velocity", "upper")
        lowered = any((getattr(self, name) < getattr(other, name)).any() for name in maxima)
        return lowered or bool((self.lower > other.lower).any())

    def widened(self, position: np.ndarray) -> "Limits":
        """With room for a robot that is here, perhaps outside them, and has yet to come back."""
        outside = (position < self.lower) | (position > self.upper)
        lower = np.minimum(self.lower, position - outside * LIMIT_SLACK)
        upper = np.maximum(self.upper, position + outside * LIMIT_SLACK)
        return replace(self, lower=lower, upper=upper)

    def check_position(self, robot: Robot, what: str, position: np.ndarray) -> None:
        """Refuse a position, or a stack of them, that is not finite or is out of range."""
        rows = np.atleast_2d(position)
        excess = np.where(np.isfinite(rows), 0.0, np.inf)
        with np.errstate(invalid="ignore"):
            excess = np.fmax(excess, np.fmax(self.lower - rows, rows - self.upper))
        row, joint = np.unravel_index(excess.argmax(), excess.shape)
        if excess[row, joint] > ROUNDING:
            raise ConfigError(
                f"{what} puts joint {robot.joint_names[joint]!r} at {rows[row, joint]:g}: keep it "
                f"between {self.lower[joint]:g} and {self.upper[joint]:g}."
            )

    def check_effort(self, robot: Robot, what: str, efforts: np.ndarray, remedy: str) -> None:
        """Refuse a stack of efforts that a joint which does not swing cannot give."""
        needed = np.abs(efforts).max(axis=0) * ~robot.unguarded[robot.actuated]
        for index in np.flatnonzero(~(needed <= self.effort)):
            raise ConfigError(
                f"{what} takes an effort of {needed[index]:.3g} from joint "
                f"{robot.actuated_names[index]!r}, over its limit of {self.effort[index]:g}: "
                f"{remedy}."
            )

    def check_efforts_known(self, robot: Robot) -> None:
        for index in np.flatnonzero(np.isinf(self.effort)):
            raise ConfigError(
                f"Joint {robot.actuated_names[index]!r} is driven but has no effort limit: "
                "give it one in the URDF or in robot.effort_limit."
            )
