"""The limits in force: the robot's own, tightened by the settings."""

from dataclasses import dataclass

import numpy as np

from lqbr_control.control.settings import LimitSettings
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot, per_joint

# N m/s. Jitter can put two commands into one cycle of the drive, and a Franka stops above 1000.
DEFAULT_EFFORT_RATE = 450.0
FULL_EFFORTS_A_SECOND, WHEN_SWINGING = 5.0, 100.0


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
        pace = WHEN_SWINGING if robot.swings.any() else FULL_EFFORTS_A_SECOND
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

    def check_position(self, robot: Robot, what: str, position: np.ndarray) -> None:
        """Refuse a position, or a stack of them, that is not finite or is out of range."""
        for row in np.atleast_2d(position):
            inside = np.isfinite(row) & (self.lower <= row) & (row <= self.upper)
            for index in np.flatnonzero(~inside):
                raise ConfigError(
                    f"{what} puts joint {robot.joint_names[index]!r} at {row[index]:g}: keep it "
                    f"between {self.lower[index]:g} and {self.upper[index]:g}."
                )

    def check_efforts_known(self, robot: Robot) -> None:
        for index in np.flatnonzero(np.isinf(self.effort)):
            raise ConfigError(
                f"Joint {robot.actuated_names[index]!r} is driven but has no effort limit: "
                "give it one in the URDF or in robot.effort_limit."
            )
