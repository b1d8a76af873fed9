"""Inverse kinematics: the joint goal that puts a frame at its goal."""

import casadi as ca
import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from lqbr_control.control.job import Job
from lqbr_control.control.limits import Limits
from lqbr_control.costs.tracking import rotation_error
from lqbr_control.errors import ConfigError
from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.models.robot import Robot

TOLERANCE = 1e-4  # m, and rad
STARTS, STEPS, LONGEST_STEP = 12, 80, 0.3


class Reach:
    def __init__(self, robot: Robot, frame: str) -> None:
        self._robot, self._frame = robot, robot.checked_frame(frame)
        q, position, rotation = robot.dynamics.q, ca.SX.sym("p", 3), ca.SX.sym("r", 3, 3)
        pose = robot.tree.pose(frame, q)
        error = ca.vertcat(pose.position - position, rotation_error(pose.rotation, rotation))
        outputs = [error, ca.jacobian(error, q)]
        self._error = CompiledFunction("kinematics", [q, position, rotation], outputs)

    def solve(
        self, position: ArrayLike, quaternion: ArrayLike, near: np.ndarray, limits: Limits
    ) -> Job[np.ndarray]:
        """Damped least squares from `near`, then from further off. No quaternion: any rotation."""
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
                error, jacobian = self._error(q, position, rotation)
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
            f"Link {self._frame!r} cannot reach {position.tolist()} within the joint limits; it "
            f"misses by {closest:.3g}. Move the goal"
            + (", or free its orientation." * (rows > 3) or ".")
        )
