"""The present joint goal, and the reference motion that leads to it."""

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.reference.motion import Motion, at_rest
from lqbr_control.reference.moves import SPEED_FRACTION, smooth_move, smooth_stop

POSES_CHECKED = 16  # on the way to a goal


def admit_goal(
    robot: Robot, limits: Limits, model: np.ndarray, target: np.ndarray, position: np.ndarray
) -> np.ndarray:
    """Return the goal as it will be approached from `position`, or refuse it.

    It must be within the limits, and the motors must be able to hold every pose on the way. A joint
    that is outside its limits may be told to stay there, and is then brought back in. `model` is a
    vector of the dynamics' parameters.
    """
    limits.widened(position).check_position(robot, "The goal", target)
    target = np.clip(target, limits.lower, limits.upper)
    way = np.linspace(position, nearest_turn(target, position, robot.wraps), POSES_CHECKED)[1:]
    still = np.zeros_like(way)
    holding_efforts = robot.efforts(np.hstack([way, still, still]), model)
    remedy = "move the goal, or if the joint is meant to swing, name it in robot.swinging"
    limits.check_effort(robot, "The way to the goal", holding_efforts, remedy)
    return target


class Goals:
    """What the robot has been asked to do: a joint goal if it has one, and the reference motion."""

    def __init__(self, robot: Robot, limits: Limits) -> None:
        self._robot = robot
        self.limits = limits
        self.target: np.ndarray | None = None  # Without one, a restart leaves the robot in place.
        self.motion: Motion | None = None  # There is none until the robot's position is known.
        self._speed = 1.0  # rad/s toward the target

    def go_to(self, target: np.ndarray, speed: float, time: float) -> None:
        """Head for an admitted goal. A repeated one is ignored, as a move begins with a stop."""
        if self.target is not None and speed == self._speed and np.array_equal(target, self.target):
            return
        self.target, self._speed = target, speed
        if self.motion is not None:
            self._approach(time, self.motion.at(time))

    def follow(self, motion: Motion) -> None:
        """Follow a trajectory. If that is interrupted, the robot stays where it was stopped."""
        self.target = None
        self.motion = motion

    def halt(self, time: float) -> None:
        """Forget the goal, and come smoothly to rest."""
        self.target = None
        if self.motion is not None:
            speeds = SPEED_FRACTION * self.limits.velocity
            self.motion = smooth_stop(self._robot, self.limits, time, self.motion.at(time), speeds)

    def restart(self, time: float, position: np.ndarray) -> None:
        """Begin the motion again from rest at `position`, even if that is outside the limits."""
        self._approach(time, at_rest(position))

    def change_limits(self, limits: Limits, time: float, model: np.ndarray) -> None:
        """Take on new limits. If none is tighter, or the robot is at rest, the motion is kept.

        Otherwise a move goes on as far as they allow. A trajectory stops, because it was checked
        against the old limits.
        """
        old, self.limits = self.limits, limits
        if not limits.is_tighter_than(old) or self.motion is None or time >= self.motion.end_time:
            return
        if self.target is None:
            self.halt(time)
            return
        target = np.clip(self.target, limits.lower, limits.upper)
        position = self.motion.position_at(time)
        try:
            self.target = admit_goal(self._robot, limits, model, target, position)
        except ConfigError:  # The rest of the way is too heavy.
            self.halt(time)
        else:
            self._approach(time, self.motion.at(time))

    def _approach(self, time: float, start: np.ndarray) -> None:
        """Move from the point `start`, with rows (q, v, a), to the target."""
        robot = self._robot
        position, _, _ = start
        goal = position if self.target is None else nearest_turn(self.target, position, robot.wraps)
        # A swinging joint's reference is its goal at once: the way there is the solver's to find.
        start = np.where(robot.swings, at_rest(goal), start)
        self.motion = smooth_move(robot, self.limits, time, start, goal, self._speed)
