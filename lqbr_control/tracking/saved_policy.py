"""A saved policy, and the way to where it starts."""

import numpy as np

from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Policy
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.moves import smooth_move

NEAR = 0.02  # rad or m


class SavedPolicy:
    """Its gains would throw a robot that is far from its first block's state, which is its goal
    or the start of its path. So the robot is first led there, unless it has to swing.
    """

    def __init__(self, robot: Robot, policy: Policy) -> None:
        self._robot, self.policy = robot, policy
        self._way: Motion | None = None
        robot.mass_matrix(robot.home)  # built now, so that no tick is late for it

    def start(self, time: float, position: np.ndarray, limits: Limits, speed: float) -> None:
        robot, self._way = self._robot, None
        start = nearest_turn(self.policy.blocks[0, : robot.nq], position, robot.wraps)
        if robot.swings.any() or np.abs(start - position).max() < NEAR:
            return
        limits.check_position(robot, "The saved policy", start)
        rest = np.stack([position, 0 * position, 0 * position])
        self._way = smooth_move(robot, limits, time, rest, start, speed)

    def reference(self, time: float) -> np.ndarray | None:
        """The (q, v) on the way there; None once the policy is to take over."""
        if self._way is None or time >= self._way.end_time:
            return None
        return self._way.at(time)[:2].ravel()
