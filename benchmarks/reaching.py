"""The reaching problem of the MPC benchmarks, and our solver set to it.

The robot starts from rest at x0 and steps by semi-implicit Euler, without damping. The first guess
is the gravity torque at x0. Each stage costs
dt/2 (10 |frame - target|^2 + 0.1 |x - x0|^2 + 0.001 |u|^2), and the end costs
(100 |frame - target|^2 + 0.1 |x - x0|^2) / 2.
"""

import bisect
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pinocchio as pin

from benchmarks.robots import PANDA, PANDA_POSE, UR5, chain_urdf, pinocchio_model
from lqbr_control.costs.constraints import Constraint, outside_half_space
from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.trajectory.constrained import ConstrainedOptimizer
from lqbr_control.optimize.trajectory.optimizer import Outcome, TrajectoryOptimizer

DT = 0.01  # s
FRAME_WEIGHT = 10.0
END_FRAME_WEIGHT = 100.0
STATE_WEIGHT = 0.1
EFFORT_WEIGHT = 0.001
MAX_ITERATIONS = 500


class Wall(NamedTuple):
    """The frame's origin must stay within this box, in m. Just one of the six bounds is finite."""

    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class ReachingProblem:
    """A robot that is to bring one frame to a target point, perhaps under one kind of limit."""

    urdf: str
    frame: str
    q0: tuple[float, ...]  # rad; any further joints are locked
    target: tuple[float, ...] = (0.4, 0.2, 0.4)  # m
    knots: int = 50
    effort_limit: float | np.ndarray = np.inf  # N m
    velocity_limit: float = np.inf  # rad/s, of every joint
    wall: Wall | None = None

    @property
    def nq(self) -> int:
        return len(self.q0)

    @property
    def x0(self) -> np.ndarray:
        return np.append(self.q0, np.zeros(self.nq))

    def model(self) -> pin.Model:
        return pinocchio_model(self.urdf, self.nq)

    def gravity_torque(self) -> np.ndarray:
        model = self.model()
        return pin.computeGeneralizedGravity(model, model.createData(), np.array(self.q0)).copy()

    def frame_positions(self, states: np.ndarray) -> np.ndarray:
        model = self.model()
        data = model.createData()
        frame = model.getFrameId(self.frame, pin.BODY)
        positions = []
        for state in states:
            pin.framesForwardKinematics(model, data, state[: self.nq])
            positions.append(data.oMf[frame].translation.copy())
        return np.array(positions)

    def violation(self, states: np.ndarray) -> float:
        """How far a path breaks the velocity limit or the wall. It is negative if both hold."""
        excesses = [np.abs(states[:, self.nq :]) - self.velocity_limit]
        if self.wall is not None:
            positions = self.frame_positions(states)
            excesses += [self.wall.lower - positions, positions - self.wall.upper]
        return max(excess.max() for excess in excesses)


def panda() -> ReachingProblem:
    return ReachingProblem(PANDA.read_text(), "panda_hand", PANDA_POSE)


def ur5() -> ReachingProblem:
    return ReachingProblem(UR5.read_text(), "tool0", (0, -1, 1.2, -0.5, 0.3, 0))


def chain(joints: int) -> ReachingProblem:
    random = np.random.default_rng(joints)
    urdf = chain_urdf(joints, random)
    q0 = random.uniform(-0.3, 0.3, joints)
    target, _ = Robot.from_description(urdf).frame_pose("tip", q0 + 0.5 / joints)
    return ReachingProblem(urdf, "tip", tuple(q0), tuple(target))


def with_effort_limits(problem: ReachingProblem) -> ReachingProblem:
    """Limits just above the gravity torque, which the free optimum would break."""
    return replace(problem, effort_limit=1.05 * np.abs(problem.gravity_torque()) + 0.2)


def with_velocity_limits(problem: ReachingProblem, free_path: np.ndarray) -> ReachingProblem:
    """Limits of half the free optimum's top speed."""
    return replace(problem, velocity_limit=np.abs(free_path[:, problem.nq :]).max() / 2)


def with_wall(problem: ReachingProblem, free_path: np.ndarray) -> ReachingProblem:
    """A wall across the axis on which the frame moves farthest, two thirds of the way along."""
    start, end = problem.frame_positions(free_path[[0, -1]])
    axis = np.abs(end - start).argmax()
    wall = Wall(lower=np.full(3, -np.inf), upper=np.full(3, np.inf))
    side = wall.upper if end[axis] > start[axis] else wall.lower
    side[axis] = (start + 2 * end)[axis] / 3
    return replace(problem, wall=wall)


class OurSolver:
    """The product's iLQR, or under state constraints its augmented Lagrangian iLQR."""

    def __init__(self, problem: ReachingProblem) -> None:
        _, *joints = problem.model().names  # the first is Pinocchio's "universe"
        robot = Robot.from_description(
            problem.urdf, joints, damping=0, friction=0, effort_limit=problem.effort_limit
        )
        plant = robot.plant(DT)
        cost = tracking_cost(
            robot,
            plant,
            position=STATE_WEIGHT,
            velocity=STATE_WEIGHT,
            effort=EFFORT_WEIGHT,
            frame=problem.frame,
            frame_position=FRAME_WEIGHT,
        )
        if constraints := _state_constraints(problem, robot):
            optimizer = ConstrainedOptimizer(plant, cost, problem.knots, constraints)
        else:
            optimizer = TrajectoryOptimizer(plant, cost, problem.knots)
        optimizer.cost.weights.assign(
            optimizer.weights,
            end_state=STATE_WEIGHT * np.eye(plant.nx),
            end_frame_position=END_FRAME_WEIGHT,
        )
        optimizer.cost.reference.assign(
            optimizer.reference, position=problem.q0, frame_position=problem.target
        )
        self.optimizer = optimizer
        self._x0 = problem.x0
        self._u0 = problem.gravity_torque()
        # Over a long horizon the guess drifts off without feedback. Finding that is then timed too.
        self._needs_feedback = False
        is_finite = math.isfinite(self.solve(0).cost)
        if not (is_finite and np.allclose(optimizer.states, self._x0, atol=1e-3)):
            self._needs_feedback = True

    def solve(self, iterations: int) -> Outcome:
        """Make this many iterations from the first guess, unless nothing is left to gain."""
        self._restart()
        return self.optimizer.solve(self._x0, iterations, tolerance=1e-13)

    def solve_constrained(self, **tolerances: float) -> int:
        """Solve from the first guess until the solver stops itself, and return the iterations."""
        self._restart()
        return self.optimizer.solve_constrained(self._x0, **tolerances).iterations

    def iterations_to_reach(self, cost: float, upper_bound: int) -> int:
        # No iteration raises the cost, so bisection finds the first that is low enough.
        counts = range(upper_bound + 1)
        return bisect.bisect_left(counts, True, lo=1, key=lambda k: self.solve(k).cost <= cost)

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        """The states and efforts of the latest solve."""
        return self.optimizer.states, self.optimizer.efforts

    def _restart(self) -> None:
        optimizer = self.optimizer
        optimizer.states[:] = self._x0
        optimizer.efforts[:] = self._u0
        optimizer.gains[:] = 0.0
        if self._needs_feedback:
            optimizer.stabilize()


def _state_constraints(problem: ReachingProblem, robot: Robot) -> list[Constraint]:
    constraints = []
    if math.isfinite(problem.velocity_limit):
        limit = np.full(robot.nq, problem.velocity_limit)
        names = tuple(robot.joint_names)
        constraints.append(Constraint("velocity_limit", names, robot.dynamics.v, -limit, limit))
    if problem.wall is not None:
        for bounds, direction in ((problem.wall.lower, 1), (problem.wall.upper, -1)):
            for axis in np.flatnonzero(np.isfinite(bounds)):
                point = np.full(3, bounds[axis])
                normal = direction * np.eye(3)[axis]
                constraints.append(outside_half_space(robot, problem.frame, point, normal))
    return constraints
