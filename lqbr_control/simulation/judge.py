"""Judges a run on the plant's true state."""

import math
from dataclasses import dataclass

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.reference.goals import Goals

# A robot has settled once it has stayed this near its goal, and this slow, for this long.
SETTLED_ANGLE = 0.02  # rad
SETTLED_DISTANCE = 0.005  # m
SETTLED_SPEED = 0.05  # rad/s or m/s
SETTLED_TIME = 1.0  # s


@dataclass(frozen=True)
class Verdict:
    """How a simulated run went."""

    settled: bool  # near the goal and slow for the whole last second, with no fault
    settling_time: float | None  # s: since when it has been near and slow
    final_position: np.ndarray  # (nq,), with each continuous joint on the turn nearest its goal
    rms_error: float  # of the joints from their goal, over the run
    max_effort: np.ndarray  # (nu,)
    faults: list[str]
    # Within simulation.tolerance for simulation.hold_time, with no fault and no end stop touched.
    succeeded: bool


class Judge:
    """Watches a simulated robot's true state, and says whether it reached the configured goal.

    It keeps only sums and extremes, so a run of any length takes the same memory.
    """

    def __init__(self, robot: Robot, config: Config) -> None:
        self._robot = robot
        goal, settings = config.goal, config.simulation
        limits = Limits.of(robot, config.limits)
        start = settings.start_position(robot)
        limits.check_efforts_known(robot)
        target = Goals(robot, goal.frame, limits).resolve(goal, start)
        self.goal = start if target is None else target
        self.error = self.goal - start
        self.faults: list[str] = []

        # A goal for a frame is judged at that frame, and any other at the joints.
        self._frame = goal.frame if goal.frame_position else ""
        self._goal_pose = robot.frame_pose(self._frame, self.goal) if self._frame else None
        self._judges_orientation = bool(goal.frame_orientation)
        self._settled_error = np.where(robot.slides, SETTLED_DISTANCE, SETTLED_ANGLE)
        self._tolerance = per_joint("simulation.tolerance", settings.tolerance, robot.joint_names)
        self._hold_time = settings.hold_time

        self._time = 0.0
        self._samples = 0
        self._sum_of_squares = 0.0
        self._calm_since: float | None = None
        self._last_out_of_tolerance = 0.0
        self._max_effort = np.zeros(robot.nu)
        self._min_position = start.copy()
        self._max_position = start.copy()

    def observe(self, time: float, q: np.ndarray, v: np.ndarray, effort: np.ndarray) -> None:
        self.error = nearest_turn(q, self.goal, self._robot.wraps) - self.goal
        self._time = time
        self._samples += 1
        self._sum_of_squares += float(self.error @ self.error)
        np.maximum(self._max_effort, np.abs(effort), out=self._max_effort)
        np.minimum(self._min_position, q, out=self._min_position)
        np.maximum(self._max_position, q, out=self._max_position)
        if not (np.abs(self.error) <= self._tolerance).all():
            self._last_out_of_tolerance = time
        if not (np.abs(v).max() < SETTLED_SPEED and self._is_near_goal(q)):
            self._calm_since = None
        elif self._calm_since is None:
            self._calm_since = time

    def _is_near_goal(self, q: np.ndarray) -> bool:
        if self._goal_pose is None:
            return bool((np.abs(self.error) < self._settled_error).all())
        goal_position, goal_rotation = self._goal_pose
        position, rotation = self._robot.frame_pose(self._frame, q)
        is_near = bool(np.linalg.norm(position - goal_position) < SETTLED_DISTANCE)
        if not self._judges_orientation:
            return is_near
        # For a small angle between two rotations, their Frobenius distance is sqrt(2) times it.
        angle = float(np.linalg.norm(rotation - goal_rotation)) / math.sqrt(2)
        return is_near and angle < SETTLED_ANGLE

    def verdict(self) -> Verdict:
        robot, since = self._robot, self._calm_since
        calm = since is not None and self._time - since >= SETTLED_TIME - 1e-9
        within_stops = (robot.lower <= self._min_position) & (self._max_position <= robot.upper)
        held = self._time - self._last_out_of_tolerance >= max(self._hold_time - 1e-9, 1e-9)
        return Verdict(
            settled=calm and not self.faults,
            settling_time=since,
            final_position=self.goal + self.error,
            rms_error=math.sqrt(self._sum_of_squares / max(self._samples * robot.nq, 1)),
            max_effort=self._max_effort.copy(),
            faults=list(self.faults),
            succeeded=bool(held and within_stops.all() and not self.faults),
        )
