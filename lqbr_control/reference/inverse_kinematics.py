"""Inverse kinematics: the joint positions that put one or more links at their goal poses.

The method is damped least squares. With the stacked pose errors e(q) and their Jacobian J,

    q <- clip(q - inv(J'J + (1e-9 + 0.1 |e|^2) I) J'e,  lower, upper)

A joint at a limit that the gradient J'e pushes further out is left out of that step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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

TOLERANCE = 1e-4  # m or rad of pose error at which a goal counts as reached
CONVERGED = 1e-9  # m or rad of pose error at which the iteration ends early
STARTS = 12
START_SPREAD = 0.2  # rad or m by which each further start's standard deviation grows
MAX_ITERATIONS = 80  # per start
MAX_STEP = 0.3  # rad or m per iteration
LIMIT_MARGIN = 0.02  # rad or m by which a solution clears the joint limits
QUATERNION_TOLERANCE = 0.05  # of its norm from 1
POSITION_ROWS = 3  # of a pose error
POSE_ROWS = 12  # the position's, and then the nine of `rotation_error`


class PoseGoal(NamedTuple):
    """Where a link is to be, in the frame of the URDF's root link."""

    frame: str
    position: ArrayLike  # x, y, z [m]
    quaternion: ArrayLike = ()  # x, y, z, w; empty if any orientation will do


@dataclass(frozen=True)
class _Target:
    """A checked PoseGoal, in the form that the kernel takes."""

    goal: PoseGoal
    kernel_inputs: tuple[np.ndarray, ...]  # all but q
    rows: int  # of the kernel's error that count
    joints: np.ndarray  # (nq,) bool: those that move the link


class InverseKinematics:
    """A solver for the pose goals of any links of one robot."""

    def __init__(self, robot: Robot) -> None:
        self.robot = robot

    @cached_property
    def kernel(self) -> CompiledFunction:
        """The pose error of one link, shape (12,), and its Jacobian in q, shape (12, nq).

        The link is a run-time input, so that no goal waits for a compilation: `carrier` is a
        one-hot vector that selects its body, and `mount` is its placement on that body.
        """
        robot = self.robot
        q = robot.dynamics.q
        carrier = ca.SX.sym("carrier", robot.nq)
        mount, goal = _placement("mount"), _placement("goal")
        body = Placement(ca.SX.zeros(3, 3), ca.SX.zeros(3))
        for index, placement in enumerate(robot.tree.placements(q)):
            body = Placement(
                body.rotation + carrier[index] * placement.rotation,
                body.position + carrier[index] * placement.position,
            )
        pose = body @ mount
        error = ca.vertcat(
            pose.position - goal.position, rotation_error(pose.rotation, goal.rotation)
        )
        inputs = [q, goal.position, goal.rotation, carrier, mount.position, mount.rotation]
        return CompiledFunction("kinematics", inputs, [error, ca.jacobian(error, q)])

    def solve(self, goals: Sequence[PoseGoal], near: np.ndarray, limits: Limits) -> Job[np.ndarray]:
        """Return joint positions that meet all goals, searching from `near` and then further off.

        A further start moves only the joints of the links that missed their goals, so that one
        arm's hard goal does not throw the other arm into a random posture.
        """
        targets = [self._target(goal) for goal in goals]
        margin = np.minimum(LIMIT_MARGIN, (limits.upper - limits.lower) / 20)
        lower, upper = limits.lower + margin, limits.upper - margin
        random = np.random.default_rng(0)
        q = near
        restarted = np.ones(len(near), bool)
        failures = []
        for attempt in range(STARTS):
            start = near + START_SPREAD * attempt * random.normal(size=len(near))
            q = np.clip(np.where(restarted, start, q), lower, upper)
            q = yield from self._descend(targets, q, lower, upper)
            distances = np.array([np.linalg.norm(self._error(each, q)[0]) for each in targets])
            if distances.max() < TOLERANCE:
                return q
            missed = np.flatnonzero(~(distances < TOLERANCE))
            restarted = np.any([targets[index].joints for index in missed], axis=0)
            failures.append(distances)
        closest = min(failures, key=np.max)
        raise _unreachable(targets[closest.argmax()], closest.max(), len(targets) > 1)

    def _descend(
        self, targets: list[_Target], q: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> Job[np.ndarray]:
        for _ in range(MAX_ITERATIONS):
            yield
            errors, jacobians = zip(*(self._error(target, q) for target in targets), strict=True)
            error, jacobian = np.concatenate(errors), np.vstack(jacobians)
            distance = np.linalg.norm(error)
            if distance < CONVERGED:
                break
            gradient = jacobian.T @ error
            at_limit = ((q <= lower) & (gradient > 0)) | ((q >= upper) & (gradient < 0))
            jacobian[:, at_limit] = 0
            hessian = jacobian.T @ jacobian + (1e-9 + 0.1 * distance**2) * np.eye(len(q))
            step = np.linalg.solve(hessian, jacobian.T @ error)
            q = np.clip(q - step / max(1, np.abs(step).max() / MAX_STEP), lower, upper)
        return q

    def _error(self, target: _Target, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the target's pose error and its Jacobian."""
        error, jacobian = self.kernel(q, *target.kernel_inputs)
        return error[: target.rows], jacobian.reshape(POSE_ROWS, -1)[: target.rows]

    def _target(self, goal: PoseGoal) -> _Target:
        tree = self.robot.tree
        body, mount = tree.frames[self.robot.checked_frame(goal.frame)]
        if body < 0:
            raise ConfigError(f"No joint moves link {goal.frame!r}: name one that a joint does.")
        position = np.array(goal.position, float)
        if position.shape != (3,) or not np.isfinite(position).all():
            raise ConfigError(
                f"The goal position of link {goal.frame!r} is x, y, z, not {position.tolist()}."
            )
        quaternion = np.array(goal.quaternion, float)
        kernel_inputs = (
            position,
            _rotation(goal.frame, quaternion) if quaternion.size else np.eye(3),
            np.eye(self.robot.nq)[body],
            ca.evalf(mount.position).full(),
            ca.evalf(mount.rotation).full(),
        )
        rows = POSE_ROWS if quaternion.size else POSITION_ROWS
        return _Target(goal, kernel_inputs, rows, tree.supports()[:, tree.bodies[body].coordinate])


def _rotation(frame: str, quaternion: np.ndarray) -> np.ndarray:
    if quaternion.shape != (4,) or not abs(np.linalg.norm(quaternion) - 1) < QUATERNION_TOLERANCE:
        raise ConfigError(
            f"The goal orientation of link {frame!r} is a unit quaternion x, y, z, w, "
            f"not {quaternion.tolist()}."
        )
    return pin.Quaternion(quaternion).normalized().matrix()


def _unreachable(target: _Target, distance: float, among_others: bool) -> ConfigError:
    position = np.array(target.goal.position, float).tolist()
    others = " while the other links are at their goals" if among_others else ""
    unit = "(m and rad combined)" if target.rows == POSE_ROWS else "m"
    alternative = ", or free its orientation" if target.rows == POSE_ROWS else ""
    return ConfigError(
        f"Link {target.goal.frame!r} cannot reach {position} within the joint limits{others}; it "
        f"misses by {distance:.3g} {unit}. Move the goal{alternative}."
    )


def _placement(name: str) -> Placement:
    return Placement(ca.SX.sym(f"{name}_rotation", 3, 3), ca.SX.sym(f"{name}_position", 3))
