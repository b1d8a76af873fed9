"""A saved policy, and the way to where it starts."""

import numpy as np

from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.policies.policy import Policy
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.moves import smooth_move

NEAR = 0.02  # rad or m from its start, within which the policy needs no approach


class SavedPolicy:
    """A policy from a file, and the motion that leads the robot to where that policy starts.

    Its gains would throw a robot that is far from the state in its first block, which is its goal
    or the start of its path. So the robot is first led there, unless it has to swing.
    """

    def __init__(self, robot: Robot, policy: Policy) -> None:
        self._robot, self.policy = robot, policy
        self._approach: Motion | None = None
        robot.mass_matrix(robot.home)  # built now, so that no tick is late for it

    def start(self, time: float, position: np.ndarray, limits: Limits, speed: float) -> None:
        robot, self._approach = self._robot, None
        first_state = self.policy.part("state")[0]
        start = nearest_turn(first_state[: robot.nq], position, robot.wraps)
        if robot.swings.any() or np.abs(start - position).max() < NEAR:
            return
        limits.check_position(robot, "The saved policy", start)
        rest = np.stack([position, 0 * position, 0 * position])
        self._approach = smooth_move(robot, limits, time, rest, start, speed)

    def reference(self, time: float) -> np.ndarray | None:
        """The (q, v) on the way there; None once the policy is to take over."""
        if self._approach is None or time >= self._approach.end_time:
            return None
        return self._approach.at(time)[:2].ravel()
