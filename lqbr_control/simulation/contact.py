"""What a simulated robot can run into: a wall, a hand, and a block in a joint's way.

Each is a spring and a damper along some rows J of the joint velocities. Its force is held for a
whole period h, so it is taken at the period's end, or a stiff one would throw a light link:

    f = k (x - h J v) - c J v - (k h^2 + c h) J inv(M) J' f

where x is the spring's compression.
"""

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot, per_joint

HAND_STIFFNESS, HAND_DAMPING, HAND_TIME = 2000.0, 40.0, 0.5  # N/m, N s/m, and s to pull
BLOCK_STIFFNESS = 200.0  # per rad, times the joint's effort limit
RELAXATION_TIME = 0.002  # s: a wall's or a block's damping over its stiffness


class Contact:
    """The efforts that the surroundings put on the joints. `force` is their size at goal.frame."""

    def __init__(self, robot: Robot, config: Config) -> None:
        own, frame, q = config.simulation, config.goal.frame, robot.dynamics.q
        self._robot, self._period = robot, 1 / config.controller.rate
        self._wall, self._wall_stiffness = _wall(own.wall), own.wall_stiffness
        self._pull = per_joint("simulation.hand", own.hand, "xyz") if own.hand else None
        self._gaps = own.mishap_mask(robot) * per_joint(
            "simulation.blocked_beyond", own.blocked_beyond or 0.0, robot.joint_names
        )
        self._block_stiffness = BLOCK_STIFFNESS * (
            robot.dynamics.selection.full() @ np.nan_to_num(robot.effort_limit, posinf=1.0)
        ).clip(1.0)
        self._tool = None
        if own.wall or own.hand:
            if not frame:
                raise ConfigError("A simulated wall or hand needs goal.frame: name the link.")
            point = robot.tree.pose(robot.checked_frame(frame), q).position
            self._tool = ca.Function("tool", [q], [point, ca.jacobian(point, q)])
        self.exists = self._tool is not None or bool(self._gaps.any())
        self.force = 0.0  # N

    def begin(self, time: float, q: np.ndarray) -> None:
        """The hand takes hold here, and the blocks are set beside this pose."""
        self._began, self._edges = time, q + self._gaps
        if self._tool is not None:
            self._grip = self._tool(q)[0].full().ravel()

    def efforts(self, time: float, q: np.ndarray, v: np.ndarray, model: np.ndarray) -> np.ndarray:
        """Shape (nq,). `model` holds the true robot's parameters."""
        efforts, on_tool = np.zeros(len(q)), np.zeros(3)
        sides = np.sign(self._gaps)
        for joint in np.flatnonzero(sides * (q - self._edges) > 0):
            row = -sides[joint] * np.eye(len(q))[joint]
            depth, stiffness = abs(q[joint] - self._edges[joint]), self._block_stiffness[joint]
            efforts += row * self._press(row, depth, stiffness, q, v, model)
        if self._tool is None:
            return efforts
        point, jacobian = (part.full() for part in self._tool(q))
        if self._wall is not None:
            origin, normal = self._wall
            if (depth := normal @ (origin - point[:, 0])) > 0:
                row = normal @ jacobian
                on_tool += normal * self._press(row, depth, self._wall_stiffness, q, v, model)
        if self._pull is not None:
            hand = self._grip + min((time - self._began) / HAND_TIME, 1.0) * self._pull
            spring = hand - point[:, 0], HAND_STIFFNESS, HAND_DAMPING
            on_tool += self._spring(jacobian, *spring, q, v, model)
        self.force = float(np.linalg.norm(on_tool))
        return efforts + jacobian.T @ on_tool

    def _press(self, row: np.ndarray, depth: float, stiffness: float, *state: np.ndarray) -> float:
        """A surface pushes, and never pulls."""
        spring = np.array([depth]), stiffness, RELAXATION_TIME * stiffness
        return max(self._spring(row[None], *spring, *state).item(), 0.0)

    def _spring(
        self, J: np.ndarray, x: np.ndarray, k: float, c: float, *state: np.ndarray
    ) -> np.ndarray:
        (q, v, model), h = state, self._period
        mobility = J @ np.linalg.solve(self._robot.mass_matrix(q, model), J.T)
        implicit = np.eye(len(J)) + (k * h + c) * h * mobility
        return np.linalg.solve(implicit, k * x - (k * h + c) * J @ v)


def _wall(numbers: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray] | None:
    """Its point and its unit normal."""
    if not numbers:
        return None
    if len(numbers) != 6 or not np.isfinite(numbers).all() or not any(numbers[3:]):
        raise ConfigError(
            "simulation.wall takes a point x, y, z and then a normal that is not zero, "
            f"not {list(numbers)}."
        )
    point, normal = np.reshape(numbers, (2, 3))
    return point, normal / np.linalg.norm(normal)
