"""The reaching problem under state constraints, against mim_solvers' constrained SQP.

Each side tries a few settings of its own, and races with the one that is quickest to come within
TOLERANCE of the optimal cost, with no constraint broken and no gap in the dynamics by more.
"""

import itertools
import math
import time
from dataclasses import dataclass
from functools import partial

import crocoddyl  # before mim_solvers, which finds its libraries through it
import mim_solvers
import numpy as np
import pinocchio as pin

from benchmarks.mpc import Entry, race
from benchmarks.reaching import Crocoddyl, InverseKinematics, Ours
from lqbr_control.costs import constraints
from lqbr_control.costs.cost import Cost
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.trajectory.multipliers import KnotMultipliers

TOLERANCE = 1e-3  # of the cost, and in rad/s or m
MAX_ROUNDS = 64
FILTERS = (MAX_ROUNDS, 3, 1)  # how many iterations the peer's line search remembers


@dataclass(frozen=True)
class Bounds:
    speed: float = np.inf  # rad/s, of every joint
    wall: tuple[np.ndarray, np.ndarray] | None = None  # the frame's least and most (x, y, z)


def free_path(reach: InverseKinematics) -> np.ndarray:
    ours = Ours(reach)
    ours.solve(500)
    return ours.optimizer.states


def slowed(reach: InverseKinematics) -> Bounds:
    """To half the free optimum's top speed."""
    return Bounds(speed=np.abs(free_path(reach)[:, len(reach.q0) :]).max() / 2)


def walled(reach: InverseKinematics) -> Bounds:
    """Across the free optimum's longest move, two thirds of the way along."""
    start, end = frame_positions(reach, free_path(reach)[[0, -1]])
    axis, wall = np.abs(end - start).argmax(), np.outer([-1, 1], np.full(3, np.inf))
    wall[int(end[axis] > start[axis]), axis] = (start + 2 * end)[axis] / 3
    return Bounds(wall=tuple(wall))


def frame_positions(reach: InverseKinematics, states: np.ndarray) -> np.ndarray:
    model = reach.model()
    data, frame, positions = model.createData(), model.getFrameId(reach.frame, pin.BODY), []
    for state in states:
        pin.framesForwardKinematics(model, data, state[: model.nq])
        positions.append(data.oMf[frame].translation.copy())
    return np.array(positions)


class OursWithin(Ours):
    """A few iterations, and then a step of the multipliers and perhaps of the penalty."""

    SETTINGS = tuple(itertools.product(np.logspace(-1, 6, 8), [1, 3, 10], [2, 3, 5]))
    CAREFUL = ((1.0, 1.3, 20), (1e3, 1.2, 20))

    def __init__(self, reach: InverseKinematics, bounds: Bounds) -> None:
        self._frame, self._bounds = reach.frame, bounds
        super().__init__(reach)

    def extend(self, robot: Robot, plant: Plant, cost: Cost) -> None:
        if self._bounds.wall is None:
            speed = np.full(robot.nq, self._bounds.speed)
            names = tuple(robot.joint_names)
            constraint = constraints.Constraint("v", names, robot.dynamics.v, -speed, speed)
        else:
            (side, axis), wall = np.argwhere(np.isfinite(self._bounds.wall))[0], self._bounds.wall
            point, normal = np.full(3, wall[side][axis]), (1 - 2 * side) * np.eye(3)[axis]
            constraint = constraints.outside_half_space(robot, self._frame, point, normal)
        self._first, self._key = len(cost.reference), constraint.key
        self._multipliers = KnotMultipliers(plant, cost, [constraint])

    def prepare(self, penalty: float, growth: float, each: int) -> None:
        self._growth, self._each, optimizer = growth, each, self.optimizer
        self._shifts = optimizer.reference[:, self._first :]
        self._penalty = optimizer.weights[optimizer.cost.weights.span(f"{self._key}_penalty")]
        self._shifts[:], self._penalty[:] = 0.0, penalty

    def run(self, rounds: int) -> int:
        optimizer = self.optimizer
        self.restart()
        iterations = optimizer.solve(self.x0, self._each, tolerance=1e-7).iterations
        for _ in range(rounds - 1):
            shared = np.concatenate([optimizer.parameters, optimizer.weights])
            self._multipliers.update(optimizer.path(), self._shifts, shared, 1.0)
            if self._growth > 1:
                self._penalty *= self._growth
                self._shifts /= self._growth
            iterations += optimizer.solve(self.x0, self._each, tolerance=1e-7).iterations
        return iterations

    def answer(self) -> tuple[np.ndarray, np.ndarray]:
        return self.optimizer.states, self.optimizer.efforts


class Csqp(Crocoddyl):
    SETTINGS = tuple(itertools.product([25, 10, 50, 5, 100], [25, 5], FILTERS))
    CAREFUL = tuple((200, 25, memory) for memory in FILTERS)

    def __init__(self, reach: InverseKinematics, bounds: Bounds) -> None:
        self._bounds = bounds
        super().__init__(reach)

    def constraints(self, state: crocoddyl.StateMultibody, frame: int) -> list:
        if self._bounds.wall is None:
            most = np.repeat([np.inf, self._bounds.speed], state.nv)
            parts = crocoddyl.ResidualModelState(state, np.zeros(state.nx)), -most, most
        else:
            position = crocoddyl.ResidualModelFrameTranslation(state, frame, np.zeros(3))
            parts = position, *self._bounds.wall
        manager = crocoddyl.ConstraintModelManager(state)
        manager.addConstraint("bounds", crocoddyl.ConstraintModelResidual(state, *parts))
        return [manager]

    def prepare(self, most_admm: int, interval: int, memory: int) -> None:
        """A new solver, since multipliers and the line search's filter outlast a solve."""
        self.solver = solver = mim_solvers.SolverCSQP(self.problem)
        solver.termination_tolerance, solver.extra_iteration_for_last_kkt = 1e-12, False
        solver.equality_qp_initial_guess = False  # which was slower in every case
        solver.max_qp_iters, solver.rho_update_interval = most_admm, interval
        solver.filter_size = memory

    def run(self, rounds: int) -> int:
        return self.solve(rounds)[0]

    def answer(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.solver.xs), np.array(self.solver.us)


def compare(reach: InverseKinematics, bounds: Bounds, rounds: int) -> dict:
    solvers, judge = (
        {"ours": OursWithin(reach, bounds), "csqp": Csqp(reach, bounds)},
        Crocoddyl(reach),
    )

    def price(states: np.ndarray, efforts: np.ndarray, allowed: float = TOLERANCE) -> float:
        """By Crocoddyl and Pinocchio; infinite unless it is feasible."""
        cost = judge.problem.calc(list(states), list(efforts))
        broken = [np.abs([knot.xnext for knot in judge.problem.runningDatas] - states[1:])]
        broken.append(np.abs(states[:, len(reach.q0) :]) - bounds.speed)
        if bounds.wall is not None:
            positions = frame_positions(reach, states)
            broken += [bounds.wall[0] - positions, positions - bounds.wall[1]]
        return cost if max(map(np.max, broken)) <= allowed else np.inf

    def settled(solver: OursWithin | Csqp, setting: tuple) -> float:
        solver.prepare(*setting)
        solver.run(MAX_ROUNDS)
        return price(*solver.answer(), TOLERANCE / 100)

    optimum = min(settled(solver, each) for solver in solvers.values() for each in solver.CAREFUL)
    if not math.isfinite(optimum):
        raise AssertionError("Neither solver settles.")

    def arrived(solver: OursWithin | Csqp) -> bool:
        return price(*solver.answer()) <= optimum * (1 + TOLERANCE)

    def fewest_rounds(solver: OursWithin | Csqp, setting: tuple, limit: float) -> tuple[float, int]:
        """(seconds, rounds), by doubling and then bisection. Infinite if that is over `limit`."""
        short, found, count = 0, (math.inf, MAX_ROUNDS + 1), 1
        while count > short:
            solver.prepare(*setting)
            began, _ = time.perf_counter(), solver.run(count)
            seconds = time.perf_counter() - began
            if arrived(solver):
                found = seconds, count
            elif seconds > limit:
                break
            else:
                short = count
            count = min(2 * count, MAX_ROUNDS) if found[0] == math.inf else (short + found[1]) // 2
        return found

    def quickest(solver: OursWithin | Csqp) -> Entry:
        """If no setting arrives, the first with all its rounds."""
        best, least = (solver.SETTINGS[0], MAX_ROUNDS), math.inf
        for setting in solver.SETTINGS:
            seconds, count = fewest_rounds(solver, setting, least)
            if seconds < least:
                best, least = (setting, count), seconds
        prepare, solve = partial(solver.prepare, *best[0]), partial(solver.run, best[1])
        prepare()
        return Entry(solve, solve(), price(*solver.answer(), math.inf), prepare)

    result = race({name: quickest(solver) for name, solver in solvers.items()}, rounds)
    if not arrived(solvers["ours"]):
        raise AssertionError(f"We do not reach {optimum}.")
    return result | {"peer_arrived": arrived(solvers["csqp"])}
