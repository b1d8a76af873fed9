"""What a simulated robot can run into: a wall, a hand, and a block in a joint's way.

Each is a spring of stiffness k and a damper c, acting along the directions whose velocity is J v.
The force f is held for a whole period h. It is therefore taken implicitly, at the period's end, or
a stiff contact would throw a light link:

    f = k (x - h J v) - c J v - (k h^2 + c h) J inv(M) J' f

Here x is the spring's compression, v the joint velocities and M the mass matrix.
"""

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot, per_joint

HAND_STIFFNESS = 2000.0  # N/m
HAND_DAMPING = 40.0  # N s/m
HAND_TIME = 0.5  # s that the hand takes to pull all the way
BLOCK_STIFFNESS = 200.0  # per rad, times the joint's effort limit
RELAXATION_TIME = 0.002  # s: a wall's or a block's damping over its stiffness


class Contact:
    """The efforts that the surroundings put on the joints. `force` is their size at goal.frame."""

    def __init__(self, robot: Robot, config: Config, period: float) -> None:
        settings, frame = config.simulation, config.goal.frame
        self._robot = robot
        self._period = period  # s for which a force is held
        self._wall = _wall(settings.wall)
        self._wall_stiffness = settings.wall_stiffness
        self._pull = per_joint("simulation.hand", settings.hand, "xyz") if settings.hand else None
        # Each block's signed distance from its joint, or zero for a joint that has none.
        self._gaps = settings.mishap_mask(robot) * per_joint(
            "simulation.blocked_beyond", settings.blocked_beyond or 0.0, robot.joint_names
        )
        effort_scale = np.ones(robot.nq)
        effort_scale[robot.actuated] = np.nan_to_num(robot.effort_limit, posinf=1.0).clip(min=1.0)
        self._block_stiffness = BLOCK_STIFFNESS * effort_scale
        self._tool = None  # gives goal.frame's position and Jacobian
        if settings.wall or settings.hand:
            if not frame:
                raise ConfigError("A simulated wall or hand needs goal.frame: name the link.")
            q = robot.dynamics.q
            point = robot.tree.pose(robot.checked_frame(frame), q).position
            self._tool = ca.Function("tool", [q], [point, ca.jacobian(point, q)])
        self.exists = self._tool is not None or bool(self._gaps.any())
        self.force = 0.0  # N

    def begin(self, time: float, q: np.ndarray) -> None:
        """Let the hand take hold at this pose, and set the blocks beside it."""
        self._began = time
        self._blocks = q + self._gaps
        if self._tool is not None:
            point, _ = self._tool(q)
            self._grip = point.full().ravel()

    def efforts(self, time: float, q: np.ndarray, v: np.ndarray, model: np.ndarray) -> np.ndarray:
        """Return the efforts, with shape (nq,). `model` holds the true robot's parameters."""

        def spring_force(J: np.ndarray, x: np.ndarray, k: float, c: float) -> np.ndarray:
            """Solve the equation at the top of this file for f."""
            h = self._period
            mobility = J @ np.linalg.solve(self._robot.mass_matrix(q, model), J.T)
            implicit = np.eye(len(J)) + (k * h + c) * h * mobility
            return np.linalg.solve(implicit, k * x - (k * h + c) * J @ v)

        def surface_force(jacobian_row: np.ndarray, depth: float, stiffness: float) -> float:
            damping = RELAXATION_TIME * stiffness
            force = spring_force(jacobian_row[None], np.array([depth]), stiffness, damping)
            return max(force.item(), 0.0)  # A surface pushes, and never pulls.

        efforts = np.zeros(len(q))
        sides = np.sign(self._gaps)
        depths = sides * (q - self._blocks)
        for joint in np.flatnonzero(depths > 0):
            outward = -sides[joint] * np.eye(len(q))[joint]
            efforts += outward * surface_force(outward, depths[joint], self._block_stiffness[joint])
        if self._tool is None:
            return efforts
        point, jacobian = (part.full() for part in self._tool(q))
        point = point.ravel()
        on_tool = np.zeros(3)
        if self._wall is not None:
            origin, normal = self._wall
            if (depth := normal @ (origin - point)) > 0:
                on_tool += normal * surface_force(normal @ jacobian, depth, self._wall_stiffness)
        if self._pull is not None:
            hand = self._grip + min((time - self._began) / HAND_TIME, 1.0) * self._pull
            on_tool += spring_force(jacobian, hand - point, HAND_STIFFNESS, HAND_DAMPING)
        self.force = float(np.linalg.norm(on_tool))
        return efforts + jacobian.T @ on_tool


def _wall(numbers: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a point of the wall and its unit normal, or None if there is no wall."""
    if not numbers:
        return None
    if len(numbers) != 6 or not np.isfinite(numbers).all() or not any(numbers[3:]):
        raise ConfigError(
            "simulation.wall takes a point x, y, z and then a normal that is not zero, "
            f"not {list(numbers)}."
        )
    point, normal = np.reshape(numbers, (2, 3))
    return point, normal / np.linalg.norm(normal)
