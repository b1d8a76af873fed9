"""Judges a run on the plant's true state."""

import math
from dataclasses import dataclass

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.reference.goals import Goals

ANGLE, DISTANCE, SPEED, SETTLING_TIME = 0.02, 0.005, 0.05, 1.0


@dataclass(frozen=True)
class Verdict:
    settled: bool  # near the goal and slow for the whole last second, with no fault
    settling_time: float | None  # s: since when it has been so
    final_position: np.ndarray  # a continuous joint's is the turn nearest its goal
    rms_error: float  # of the joints from their goal, over the run
    max_effort: np.ndarray  # (nu,)
    faults: list[str]
    # Within simulation.tolerance for simulation.hold_time, with no fault and no end stop touched.
    succeeded: bool


class Judge:
    """Keeps sums only, so that a run of any length takes the same memory."""

    def __init__(self, robot: Robot, config: Config) -> None:
        self._robot, goal = robot, config.goal
        limits, start = Limits.of(robot, config.limits), config.simulation.start_position(robot)
        limits.check_efforts_known(robot)
        target = Goals(robot, goal.frame, limits).resolve(goal, start)
        self.goal = start if target is None else target
        self._frame = goal.frame if goal.frame_position else ""
        self._oriented = bool(goal.frame_orientation)
        self._pose = robot.frame_pose(self._frame, self.goal) if self._frame else None
        self._tolerance = np.where(robot.slides, DISTANCE, ANGLE)
        self.faults: list[str] = []
        self.error = self.goal - start
        self._time, self._count, self._squares = 0.0, 0, 0.0
        self._calm_since: float | None = None
        self._max_effort = np.zeros(robot.nu)
        own = config.simulation
        self._success_range = per_joint("simulation.tolerance", own.tolerance, robot.joint_names)
        self._hold_time, self._last_away = own.hold_time, 0.0
        self._lowest, self._highest = start.copy(), start.copy()

    def observe(self, time: float, q: np.ndarray, v: np.ndarray, effort: np.ndarray) -> None:
        self.error = nearest_turn(q, self.goal, self._robot.wraps) - self.goal
        self._time, self._count = time, self._count + 1
        self._squares += float(self.error @ self.error)
        np.maximum(self._max_effort, np.abs(effort), out=self._max_effort)
        np.minimum(self._lowest, q, out=self._lowest)
        np.maximum(self._highest, q, out=self._highest)
        if not (np.abs(self.error) <= self._success_range).all():
            self._last_away = time
        if not (np.abs(v).max() < SPEED and self._near(q)):
            self._calm_since = None
        elif self._calm_since is None:
            self._calm_since = time

    def _near(self, q: np.ndarray) -> bool:
        if self._pose is None:
            return bool((np.abs(self.error) < self._tolerance).all())
        position, rotation = self._robot.frame_pose(self._frame, q)
        turned = np.linalg.norm(rotation - self._pose[1]) / math.sqrt(2) if self._oriented else 0
        return bool(np.linalg.norm(position - self._pose[0]) < DISTANCE and turned < ANGLE)

    def verdict(self) -> Verdict:
        since = self._calm_since
        calm = since is not None and self._time - since >= SETTLING_TIME - 1e-9
        inside = (self._robot.lower <= self._lowest) & (self._highest <= self._robot.upper)
        held = self._time - self._last_away >= max(self._hold_time - 1e-9, 1e-9)
        return Verdict(
            settled=calm and not self.faults,
            settling_time=since,
            final_position=self.goal + self.error,
            rms_error=math.sqrt(self._squares / max(self._count * len(self.goal), 1)),
            max_effort=self._max_effort.copy(),
            faults=list(self.faults),
            succeeded=bool(held and inside.all() and not self.faults),
        )
