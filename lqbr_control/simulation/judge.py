"""Judges a run on the plant's true state."""

import math
from dataclasses import dataclass

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.reference.configured_goal import configured_goal
from lqbr_control.reference.tasks import tasks_of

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
    reason: str  # a sentence on why it did not settle, or empty if it did


class Judge:
    """Watches a simulated robot's true state, and says whether it reached the configured goal.

    It keeps only sums and extremes, so a run of any length takes the same memory.
    """

    def __init__(self, robot: Robot, config: Config) -> None:
        self._robot = robot
        settings = config.simulation
        limits = Limits.of(robot, config.limits)
        start = settings.start_position(robot)
        limits.check_efforts_known(robot)
        self.goal = configured_goal(robot, config, start)
        self.error = self.goal - start
        self.faults: list[str] = []

        # Tasks that have goals are judged at their frames. Without any, the joints are judged.
        self._goal_poses = [
            (task, robot.frame_pose(task.frame, self.goal))
            for task in tasks_of(config)
            if task.has_goal
        ]
        self._settled_error = np.where(robot.slides, SETTLED_DISTANCE, SETTLED_ANGLE)
        self._tolerance = per_joint("simulation.tolerance", settings.tolerance, robot.joint_names)
        self._hold_time = settings.hold_time

        self._time = 0.0
        self._q = start
        self._v = np.zeros(robot.nq)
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
        self._q, self._v = q, v
        self._samples += 1
        self._sum_of_squares += float(self.error @ self.error)
        np.maximum(self._max_effort, np.abs(effort), out=self._max_effort)
        np.minimum(self._min_position, q, out=self._min_position)
        np.maximum(self._max_position, q, out=self._max_position)
        if not (np.abs(self.error) <= self._tolerance).all():
            self._last_out_of_tolerance = time
        if not np.abs(v).max() < SETTLED_SPEED or self._distance_from_goal():
            self._calm_since = None
        elif self._calm_since is None:
            self._calm_since = time

    def _distance_from_goal(self) -> str:
        """Say what is too far from its goal, and by how much. It is empty if nothing is."""
        if not self._goal_poses:
            if (np.abs(self.error) < self._settled_error).all():
                return ""
            joint = int(np.argmax(np.abs(self.error) / self._settled_error))
            name, distance = self._robot.joint_names[joint], abs(self.error[joint])
            return f"{name} is {distance:.3g} {self._unit(joint)} from its goal"
        for task, (goal_position, goal_rotation) in self._goal_poses:
            position, rotation = self._robot.frame_pose(task.frame, self._q)
            distance = np.linalg.norm(position - goal_position)
            if task.position and not distance < SETTLED_DISTANCE:
                return f"{task.frame} is {distance:.3g} m from its goal"
            # The Frobenius distance between two rotations is sqrt(8) sin(angle / 2).
            half_sine = np.linalg.norm(rotation - goal_rotation) / math.sqrt(8)
            angle = 2 * math.asin(min(half_sine, 1.0))
            if task.orientation and not angle < SETTLED_ANGLE:
                return f"{task.frame} is turned {angle:.3g} rad from its goal"
        return ""

    def _unit(self, joint: int) -> str:
        return "m" if self._robot.slides[joint] else "rad"

    def _why_unsettled(self) -> str:
        if self.faults:
            return "There was a fault."
        if self._calm_since is not None:
            return (
                f"It arrived at {self._calm_since:.2f} s, but must then rest for "
                f"{SETTLED_TIME:g} s: raise simulation.duration."
            )
        if distance := self._distance_from_goal():
            return f"At the end, {distance}."
        joint = int(np.argmax(np.abs(self._v)))
        name, speed = self._robot.joint_names[joint], abs(self._v[joint])
        return f"At the end, {name} still moves at {speed:.3g} {self._unit(joint)}/s."

    def verdict(self) -> Verdict:
        robot, since = self._robot, self._calm_since
        calm = since is not None and self._time - since >= SETTLED_TIME - 1e-9
        within_stops = (robot.lower <= self._min_position) & (self._max_position <= robot.upper)
        held = self._time - self._last_out_of_tolerance >= max(self._hold_time - 1e-9, 1e-9)
        settled = calm and not self.faults
        return Verdict(
            settled=settled,
            settling_time=since,
            final_position=self.goal + self.error,
            rms_error=math.sqrt(self._sum_of_squares / max(self._samples * robot.nq, 1)),
            max_effort=self._max_effort.copy(),
            faults=list(self.faults),
            succeeded=bool(held and within_stops.all() and not self.faults),
            reason="" if settled else self._why_unsettled(),
        )
