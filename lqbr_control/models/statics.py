"""The efforts that hold a robot still."""

import casadi as ca
import numpy as np

from lqbr_control.models.robot import Robot


class Statics:
    """Interpreted, so that looking at a robot compiles nothing."""

    def __init__(self, robot: Robot) -> None:
        self._robot, q, rest = robot, robot.dynamics.q, ca.SX.zeros(robot.nq)
        load = ca.densify(robot.tree.inverse_dynamics(q, rest, rest, robot.gravity))
        self._load = ca.Function("load", [q], [load])
        self._slope = ca.Function("slope", [q], [ca.jacobian(load, q)])
        self.passive = np.setdiff1d(np.arange(robot.nq), robot.actuated)

    def load(self, q: np.ndarray) -> np.ndarray:
        """g(q) at every joint, for one pose or a row each."""
        return self._load(q.T).full().T.reshape(q.shape)

    def slope(self, q: np.ndarray) -> np.ndarray:
        """dg/dq, shape (nq, nq): gravity's stiffness, which is negative where the robot topples."""
        return self._slope(q).full()

    def fastest_rate(self, q: np.ndarray) -> float:
        """How fast [rad/s] gravity swings or topples the robot at this pose."""
        rates = np.linalg.eigvals(np.linalg.solve(self._robot.mass_matrix(q), self.slope(q)))
        return float(np.sqrt(np.abs(rates).max()))

    def poses(self, count: int) -> np.ndarray:
        """Poses across the range, and within half a turn of home. Always the same ones."""
        robot = self._robot
        lower = np.maximum(robot.lower, robot.home - np.pi)
        upper = np.minimum(robot.upper, robot.home + np.pi)
        return np.random.default_rng(0).uniform(lower, upper, (count, robot.nq))

    def balanced(self, q: np.ndarray) -> np.ndarray:
        """`q`, with its passive joints moved toward the nearest place where they rest."""
        q, passive = q.copy(), self.passive
        for _ in range(40 if passive.size else 0):
            slope = self.slope(q)[np.ix_(passive, passive)]
            step = np.linalg.lstsq(
                slope + 1e-9 * np.eye(passive.size), self.load(q)[passive], None
            )[0]
            q[passive] -= np.clip(step, -0.3, 0.3)
            q = np.clip(q, self._robot.lower, self._robot.upper)
        return q
