"""Gravity torques as numbers: the efforts that hold a robot still, and where it balances."""

from functools import cached_property

import casadi as ca
import numpy as np

from lqbr_control.models.robot import Robot

BALANCE_ITERATIONS = 40
MAX_BALANCE_STEP = 0.3  # rad or m per Newton iteration


class Statics:
    """The configured model at rest, with its payload and its links' stated masses.

    CasADi interprets these functions, so that looking at a robot compiles nothing. Where a pose
    `q` has shape (nq,) or (poses, nq), the result has one row per pose too.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        dynamics = robot.dynamics
        self._torque = ca.densify(dynamics.with_parameters(dynamics.gravity_torque(dynamics.q)))

    def gravity_torque(self, q: np.ndarray) -> np.ndarray:
        """g(q) at every joint [N m or N], for one pose or several."""
        return _at_each_pose(self._torque_function, q)

    def gravity_stiffness(self, q: np.ndarray) -> np.ndarray:
        """dg/dq, shape (nq, nq), which is negative where the robot topples."""
        return self._stiffness_function(q).full()

    def drive_gravity(self, q: np.ndarray, with_payload: bool) -> np.ndarray:
        """What a drive that compensates gravity adds to each command, for one pose or several."""
        return _at_each_pose(self._drive_functions[with_payload], q)

    def fastest_rate(self, q: np.ndarray) -> float:
        """How fast [rad/s] gravity swings or topples the robot at this pose."""
        stiffness_per_mass = np.linalg.solve(self._robot.mass_matrix(q), self.gravity_stiffness(q))
        return float(np.sqrt(np.abs(np.linalg.eigvals(stiffness_per_mass)).max()))

    def poses(self, count: int) -> np.ndarray:
        """Poses across the range and within half a turn of home, which are always the same."""
        robot = self._robot
        lower = np.maximum(robot.lower, robot.home - np.pi)
        upper = np.minimum(robot.upper, robot.home + np.pi)
        return np.random.default_rng(0).uniform(lower, upper, (count, robot.nq))

    def balanced(self, q: np.ndarray) -> np.ndarray:
        """`q`, with its passive joints moved by Newton's method toward where they can rest."""
        q = q.copy()
        passive = self._robot.passive
        if not passive.size:
            return q
        for _ in range(BALANCE_ITERATIONS):
            stiffness = self.gravity_stiffness(q)[np.ix_(passive, passive)]
            stiffness += 1e-9 * np.eye(passive.size)
            step, *_ = np.linalg.lstsq(stiffness, self.gravity_torque(q)[passive], rcond=None)
            q[passive] -= np.clip(step, -MAX_BALANCE_STEP, MAX_BALANCE_STEP)
            q = np.clip(q, self._robot.lower, self._robot.upper)
        return q

    @cached_property
    def _torque_function(self) -> ca.Function:
        return ca.Function("gravity_torque", [self._robot.dynamics.q], [self._torque])

    @cached_property
    def _stiffness_function(self) -> ca.Function:
        q = self._robot.dynamics.q
        return ca.Function("gravity_stiffness", [q], [ca.jacobian(self._torque, q)])

    @cached_property
    def _drive_functions(self) -> dict[bool, ca.Function]:
        dynamics = self._robot.dynamics
        return {
            with_payload: ca.Function(
                "drive_gravity", [dynamics.q], [dynamics.drive_gravity(dynamics.q, with_payload)]
            )
            for with_payload in (False, True)
        }


def holding_effort(robot: Robot, q: np.ndarray, model: np.ndarray | None = None) -> np.ndarray:
    """The commands that hold the robot still at `q`, shape (nu,).

    `model` is a vector of the dynamics' parameters, or of a plant's, which begin with those. By
    default it is the configured one.
    """
    dynamics = robot.dynamics
    if model is not None:
        model = model[: len(dynamics.parameters)]
    effort = dynamics.with_parameters(dynamics.holding_effort(ca.SX(ca.DM(q))), model)
    return ca.evalf(effort).full().ravel()


def _at_each_pose(function: ca.Function, q: np.ndarray) -> np.ndarray:
    return function(q.T).full().T.reshape(*q.shape[:-1], -1)
