"""Inverse kinematics: the joint goal that puts a frame at its goal."""

import casadi as ca
import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from lqbr_control.costs.tracking import rotation_error
from lqbr_control.errors import ConfigError
from lqbr_control.job import Job
from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot
from lqbr_control.models.tree import Placement

TOLERANCE = 1e-4  # m, and rad
STARTS, STEPS, LONGEST_STEP = 12, 80, 0.3


class InverseKinematics:
    """One kernel serves every link, so that no goal waits for a compilation."""

    def __init__(self, robot: Robot) -> None:
        self._robot, q = robot, robot.dynamics.q
        # The link: which body carries it, as a row of 0 and 1, and where it is on that body.
        carrier, mount = ca.SX.sym("carrier", robot.nq), _placement("mount")
        body = Placement(ca.SX.zeros(3, 3), ca.SX.zeros(3))
        for index, placed in enumerate(robot.tree.placements(q)):
            body = Placement(
                body.rotation + carrier[index] * placed.rotation,
                body.position + carrier[index] * placed.position,
            )
        pose, goal = body @ mount, _placement("goal")
        error = ca.vertcat(
            pose.position - goal.position, rotation_error(pose.rotation, goal.rotation)
        )
        inputs = [q, goal.position, goal.rotation, carrier, mount.position, mount.rotation]
        self._error = CompiledFunction("kinematics", inputs, [error, ca.jacobian(error, q)])

    def solve(
        self,
        frame: str,
        position: ArrayLike,
        quaternion: ArrayLike,
        near: np.ndarray,
        limits: Limits,
    ) -> Job[np.ndarray]:
        """Damped least squares from `near`, then from further off. No quaternion: any rotation."""
        body, mount = self._robot.tree.frames[self._robot.checked_frame(frame)]
        if body < 0:
            raise ConfigError(f"No joint moves link {frame!r}: name one that a joint does.")
        link = (
            np.eye(len(near))[body],
            *(ca.evalf(part).full() for part in (mount.position, mount.rotation)),
        )
        position, quaternion = np.array(position, float), np.array(quaternion, float)
        if position.shape != (3,) or not np.isfinite(position).all():
            raise ConfigError(f"A frame's goal position is x, y, z, not {position.tolist()}.")
        rotation, rows = np.eye(3), 3
        if quaternion.size:
            if quaternion.shape != (4,) or not abs(np.linalg.norm(quaternion) - 1) < 0.05:
                raise ConfigError(
                    f"A frame's goal orientation is a unit quaternion x, y, z, w, "
                    f"not {quaternion.tolist()}."
                )
            rotation, rows = pin.Quaternion(quaternion).normalized().matrix(), 12
        margin = np.minimum(0.02, (limits.upper - limits.lower) / 20)
        lower, upper = limits.lower + margin, limits.upper - margin
        random, closest = np.random.default_rng(0), np.inf
        for attempt in range(STARTS):
            q = np.clip(near + 0.2 * attempt * random.normal(size=len(near)), lower, upper)
            for _ in range(STEPS):
                yield
                error, jacobian = self._error(q, position, rotation, *link)
                error, jacobian = error[:rows], jacobian.reshape(12, -1)[:rows]
                distance = float(np.linalg.norm(error))
                if distance < 1e-9:
                    break
                slope = jacobian.T @ error
                jacobian[:, ((q <= lower) & (slope > 0)) | ((q >= upper) & (slope < 0))] = 0
                damped = jacobian.T @ jacobian + (1e-9 + 0.1 * distance**2) * np.eye(len(q))
                step = np.linalg.solve(damped, jacobian.T @ error)
                q = np.clip(q - step / max(1, np.abs(step).max() / LONGEST_STEP), lower, upper)
            if distance < TOLERANCE:
                return q
            closest = min(closest, distance)
        raise ConfigError(
            f"Link {frame!r} cannot reach {position.tolist()} within the joint limits; it "
            f"misses by {closest:.3g}. Move the goal"
            + (", or free its orientation." * (rows > 3) or ".")
        )


def _placement(name: str) -> Placement:
    return Placement(ca.SX.sym(f"{name}_rotation", 3, 3), ca.SX.sym(f"{name}_position", 3))
