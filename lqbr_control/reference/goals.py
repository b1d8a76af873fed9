"""What the robot has been asked to do, as a motion that starts from where it is."""

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.config.sections.planning import GoalSettings
from lqbr_control.errors import ConfigError
from lqbr_control.job import finish
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.reference.configured_goal import resolve_goal
from lqbr_control.reference.inverse_kinematics import InverseKinematics
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.moves import SPEED_SHARE, smooth_move, smooth_stop

POSES_CHECKED = 16  # on the way to a goal


class Goals:
    """The joint goal, if there is one, and the reference motion."""

    def __init__(self, robot: Robot, frame: str, limits: Limits) -> None:
        self._robot, self.limits = robot, limits
        self.target: np.ndarray | None = None  # None: stay put
        self.motion: Motion | None = None
        self._speed = 1.0

    def resolve(self, settings: GoalSettings, near: np.ndarray) -> np.ndarray | None:
        kinematics = InverseKinematics(self._robot)
        return finish(resolve_goal(kinematics, Config(goal=settings), self.limits, near))

    def admit(self, target: np.ndarray, position: np.ndarray, model: np.ndarray) -> np.ndarray:
        """The goal as it will be approached from `position`, unless it is refused.

        A joint that is outside its limits may be told to stay there, and then comes back in.
        """
        robot, limits = self._robot, self.limits
        limits.widened(position).check_position(robot, "The goal", target)
        target = np.clip(target, limits.lower, limits.upper)
        way = np.linspace(position, nearest_turn(target, position, robot.wraps), POSES_CHECKED)
        holding = robot.efforts(np.pad(way[1:], ((0, 0), (0, 2 * robot.nq))), model)
        remedy = "move the goal, or if the joint is meant to swing, name it in robot.swinging"
        limits.check_effort(robot, "The way to the goal", holding, remedy)
        return target

    def go_to(self, target: np.ndarray, speed: float, time: float) -> None:
        """The same goal again changes nothing: each new start would begin with a stop."""
        if speed == self._speed and np.array_equal(target, self.target):  # type: ignore[arg-type]
            return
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
            speeds = SPEED_SHARE * self.limits.velocity
            self.motion = smooth_stop(self._robot, self.limits, time, self.motion.at(time), speeds)

    def anchor(self, time: float, position: np.ndarray) -> None:
        """Begin again, from rest at `position`, even if that is outside the limits."""
        self._approach(time, np.stack([position, 0 * position, 0 * position]))

    def tighten(self, limits: Limits, time: float, model: np.ndarray) -> None:
        """Take on new limits. A move goes on as far as they allow. A trajectory was checked against
        the old ones, and so stops if any is tighter. A robot at rest stays where it is.
        """
        old, self.limits = self.limits, limits
        if not limits.is_tighter_than(old) or self.motion is None or time >= self.motion.end_time:
            return
        now = self.motion.at(time)
        if self.target is not None:
            self.target = np.clip(self.target, limits.lower, limits.upper)
            try:
                self.admit(self.target, now[0], model)
            except ConfigError:  # the way on is too heavy
                self.target = None
        if self.target is None:
            self.halt(time)
        else:
            self._approach(time, now)

    def _approach(self, time: float, start: np.ndarray) -> None:
        robot = self._robot
        goal = start[0] if self.target is None else nearest_turn(self.target, start[0], robot.wraps)
        # How a swinging joint gets to its goal is for the optimizer to find.
        start[0, robot.swings], start[1:, robot.swings] = goal[robot.swings], 0.0
        self.motion = smooth_move(robot, self.limits, time, start, goal, self._speed)
