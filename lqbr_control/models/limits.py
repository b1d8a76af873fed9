"""The limits in force: the robot's, tightened by the settings."""

from dataclasses import dataclass, replace

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.settings import LimitSettings

# Jitter can put two commands into one cycle of the drive, and a Franka stops above 1000 N m/s.
DEFAULT_EFFORT_RATE = 450.0  # N m/s
# A strong joint's default rate is a multiple of its effort limit instead.
RELATIVE_EFFORT_RATE = 5.0  # 1/s
RELATIVE_EFFORT_RATE_UNGUARDED = 100.0  # 1/s
# A swing takes all the effort that it may, and a servo with none to spare could never catch up.
SERVO_SWING_EFFORT = 0.7  # of the effort limit
LIMIT_SLACK = 0.005  # rad or m that a joint outside a limit may move further out
ROUNDING = 1e-9  # rad or m


@dataclass(frozen=True)
class Limits:
    """The bounds on effort, its rate, speed and position that plans and commands must keep."""

    effort: np.ndarray  # (nu,) N m or N
    effort_rate: np.ndarray  # (nu,) N m/s or N/s
    velocity: np.ndarray  # (nq,) rad/s or m/s
    lower: np.ndarray  # (nq,) rad or m
    upper: np.ndarray  # (nq,) rad or m
    # Of an impedance drive's own loop:
    stiffness: np.ndarray  # (nu,) N m/rad or N/m
    damping: np.ndarray  # (nu,) N m s/rad or N s/m

    @classmethod
    def of(cls, robot: Robot, settings: LimitSettings) -> "Limits":
        def stated(key: str, default: float, names: list[str] = robot.joint_names) -> np.ndarray:
            return per_joint(f"limits.{key}", getattr(settings, key) or default, names)

        usable = np.where(robot.has_servo & robot.unguarded[robot.actuated], SERVO_SWING_EFFORT, 1)
        stated_effort = stated("effort", np.inf, robot.actuated_names)
        effort = np.minimum(usable * robot.effort_limit, stated_effort)
        if settings.effort_rate:
            rate = per_joint("limits.effort_rate", settings.effort_rate, robot.actuated_names)
        else:
            rate = _default_effort_rate(robot)
        limits = cls(
            effort=effort,
            effort_rate=rate,
            velocity=np.minimum(robot.velocity_limit, stated("velocity", np.inf)),
            lower=np.maximum(robot.soft_lower, stated("lower", -np.inf)),
            upper=np.minimum(robot.soft_upper, stated("upper", np.inf)),
            stiffness=stated("stiffness", np.inf, robot.actuated_names),
            damping=stated("damping", np.inf, robot.actuated_names),
        )
        for index in np.flatnonzero(limits.lower >= limits.upper):
            raise ConfigError(
                f"limits.lower and limits.upper leave joint {robot.joint_names[index]!r} no room, "
                f"from {limits.lower[index]:g} to {limits.upper[index]:g}: widen them."
            )
        return limits

    def is_tighter_than(self, other: "Limits") -> bool:
        """Whether any one of these limits allows less than the other's."""
        maxima = ("effort", "effort_rate", "velocity", "upper")
        lowered = any((getattr(self, name) < getattr(other, name)).any() for name in maxima)
        return lowered or bool((self.lower > other.lower).any())

    def widened(self, position: np.ndarray) -> "Limits":
        """These limits, with room for a robot at `position`, which may lie outside them."""
        outside = (position < self.lower) | (position > self.upper)
        slack = np.where(outside, LIMIT_SLACK, 0.0)
        lower = np.minimum(self.lower, position - slack)
        upper = np.maximum(self.upper, position + slack)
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
        guarded = ~robot.unguarded[robot.actuated]
        needed = np.abs(efforts).max(axis=0) * guarded
        for index in np.flatnonzero(~(needed <= self.effort)):  # so that NaN is refused too
            raise ConfigError(
                f"{what} takes an effort of {needed[index]:.3g} from joint "
                f"{robot.actuated_names[index]!r}, over its limit of {self.effort[index]:g}: "
                f"{remedy}."
            )

    def check_efforts_known(self, robot: Robot) -> None:
        """Refuse a driven joint that has no effort limit."""
        for index in np.flatnonzero(np.isinf(self.effort)):
            raise ConfigError(
                f"Joint {robot.actuated_names[index]!r} is driven but has no effort limit: "
                "give it one in the URDF or in robot.effort_limit."
            )


def _default_effort_rate(robot: Robot) -> np.ndarray:
    unguarded = robot.unguarded[robot.actuated]
    relative = np.where(unguarded, RELATIVE_EFFORT_RATE_UNGUARDED, RELATIVE_EFFORT_RATE)
    known_limit = np.nan_to_num(robot.effort_limit, posinf=0)
    return np.maximum(DEFAULT_EFFORT_RATE, relative * known_limit)
