"""What the robot has been asked to do, as a motion that starts from where it is."""

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.control.limits import Limits
from lqbr_control.control.motion import PEAK_ACCELERATION, PEAK_JERK, Motion
from lqbr_control.control.reach import Reach
from lqbr_control.control.settings import GoalSettings
from lqbr_control.errors import ConfigError
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot, per_joint

SPEED_SHARE = 0.8  # of a velocity limit, which leaves room for feedback
EFFORT_SHARE = 0.3  # of the limits on effort and its rate, which leaves room for gravity too


class Goals:
    def __init__(self, robot: Robot, frame: str, limits: Limits) -> None:
        self._robot, self._reach = robot, Reach(robot, frame) if frame else None
        self.limits = limits
        self.target: np.ndarray | None = None  # None: stay put
        self.motion: Motion | None = None
        self._speed = 1.0
        robot.mass_matrix(robot.home)  # built now, so that no plan is late for the first goal

    def resolve(self, settings: GoalSettings, near: np.ndarray) -> np.ndarray | None:
        """The joint goal that the settings name, if any."""
        joints = None
        if settings.position:
            joints = per_joint("goal.position", settings.position, self._robot.joint_names)
            self.limits.check_position(self._robot, "goal.position", joints)
        if not (settings.frame_position or settings.frame_orientation):
            return joints
        posture = near if joints is None else joints
        return self.reach(settings.frame_position, settings.frame_orientation, posture)

    def reach(self, position: ArrayLike, quaternion: ArrayLike, near: np.ndarray) -> np.ndarray:
        if self._reach is None:
            raise ConfigError("A frame goal needs goal.frame: name the link that is to reach it.")
        return self._reach.solve(position, quaternion, near, self.limits)

    def go_to(self, target: np.ndarray, speed: float, time: float) -> None:
        self.limits.check_position(self._robot, "The goal", target)
        self.target, self._speed = target, speed
        if self.motion is not None:
            self._approach(time, self.motion.at(time))

    def follow(self, motion: Motion) -> None:
        """If this is interrupted, the robot stays where it was stopped."""
        self.target, self.motion = None, motion

    def halt(self, time: float) -> None:
        """Come smoothly to rest."""
        self.target = None
        if self.motion is not None:
            self.motion = Motion.stopping(
                time, self.motion.at(time), SPEED_SHARE * self.limits.velocity
            )

    def anchor(self, time: float, position: np.ndarray) -> None:
        """Begin again, from rest at `position`."""
        position = np.clip(position, self.limits.lower, self.limits.upper)
        self._approach(time, np.stack([position, 0 * position, 0 * position]))

    def _approach(self, time: float, start: np.ndarray) -> None:
        robot = self._robot
        goal = start[0] if self.target is None else nearest_turn(self.target, start[0], robot.wraps)
        # How a swinging joint gets to its goal is for the optimizer to find.
        start[0, robot.swings], start[1:, robot.swings] = goal[robot.swings], 0.0
        speed = np.minimum(self._speed, SPEED_SHARE * self.limits.velocity)
        self.motion = Motion.approach(time, start, goal, speed, self._least_time(start[0], goal))

    def _least_time(self, start: np.ndarray, goal: np.ndarray) -> float:
        """For a heavy robot to make this move within its limits on effort and on effort rate."""
        robot, limits, least = self._robot, self.limits, 1e-3
        for position in (start, goal) if (goal != start).any() else ():
            load = (
                np.abs(robot.mass_matrix(position) @ (goal - start))[robot.actuated] / EFFORT_SHARE
            )
            by_effort = (PEAK_ACCELERATION * load / limits.effort).max() ** (1 / 2)
            least = max(least, by_effort, (PEAK_JERK * load / limits.effort_rate).max() ** (1 / 3))
        return least
