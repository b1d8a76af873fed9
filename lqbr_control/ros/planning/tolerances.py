"""The tolerances of a FollowJointTrajectory goal, read as ros2_controllers reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.ros.common import topics

GOAL_POSITION_TOLERANCE = 0.02  # rad or m
GOAL_VELOCITY_TOLERANCE = 0.05  # rad/s or m/s
GOAL_TIME_TOLERANCE = 2.0  # s
NO_LIMIT = -1.0  # as a goal states it
# Joint states hold no accelerations, so a tolerance on those has nothing to be checked against.
QUANTITIES = ("position", "velocity")


@dataclass(frozen=True)
class Tolerances:
    """How far the robot may be from a trajectory. Where there is no limit, they are infinite."""

    path: np.ndarray  # (2, nq): on the errors in position and velocity, until the last point
    goal: np.ndarray  # (2, nq): on the same, from the last point on
    goal_time: float  # s after the last point, by which the robot must be within `goal`

    @classmethod
    def default(cls, nq: int) -> "Tolerances":
        goal = np.tile([[GOAL_POSITION_TOLERANCE], [GOAL_VELOCITY_TOLERANCE]], nq)
        return cls(np.full_like(goal, np.inf), goal, GOAL_TIME_TOLERANCE)

    @classmethod
    def of(cls, request: Any, names: list[str]) -> "Tolerances":
        """Return what an action's goal asks for the joints `names`, or refuse it."""
        default = cls.default(len(names))
        goal_time = topics.seconds(request.goal_time_tolerance)
        return cls(
            path=_per_joint("path_tolerance", request.path_tolerance, names, default.path),
            goal=_per_joint("goal_tolerance", request.goal_tolerance, names, default.goal),
            goal_time=_resolved("goal_time_tolerance", goal_time, default.goal_time),
        )


def violation(error: np.ndarray, tolerance: np.ndarray, names: list[str]) -> str:
    """Describe each error beyond its tolerance, if there is any. Both have the shape (2, nq)."""
    return "; ".join(
        f"the {QUANTITIES[row]} of {names[joint]!r} is off by {abs(error[row, joint]):.3g}, "
        f"over its tolerance of {tolerance[row, joint]:g}"
        for row, joint in np.argwhere(np.abs(error) > tolerance)
    )


def _per_joint(
    key: str, stated: Sequence[Any], names: list[str], default: np.ndarray
) -> np.ndarray:
    tolerances = default.copy()
    for entry in stated:
        if entry.name not in names:
            raise ConfigError(f"{key} names the joint {entry.name!r}: use {', '.join(names)}.")
        joint = names.index(entry.name)
        for row, quantity in enumerate(QUANTITIES):
            what = f"The {quantity} in the {key} of {entry.name!r}"
            tolerances[row, joint] = _resolved(what, getattr(entry, quantity), default[row, joint])
    return tolerances


def _resolved(what: str, stated: float, default: float) -> float:
    if math.isclose(stated, NO_LIMIT, abs_tol=1e-7):
        return math.inf
    if stated < 0:
        raise ConfigError(
            f"{what} is {stated:g}: make it positive, 0 for the default, or -1 for no limit."
        )
    return stated if stated > 0 else default
