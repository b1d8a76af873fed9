"""Augmented Lagrangian iLQR: one trajectory optimized to convergence under path constraints."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.constraints import Constraint
from lqbr_control.costs.cost import Cost, total
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.function import BatchFunction
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.augmented_lagrangian import (
    MultiplierUpdate,
    Penalties,
    Violation,
    drop_unreachable,
    minimize_constrained,
)
from lqbr_control.optimize.trajectory.multipliers import KnotMultipliers
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.status import Status

MAX_ITERATIONS_PER_ROUND = 50
# Early rounds are solved loosely, since their multipliers are still wrong. A round ends when iLQR
# predicts less than ROUND_ACCURACY times what the last update of the multipliers added to the cost.
LOOSEST_TOLERANCE = 1e-2  # of the cost
ROUND_ACCURACY = 0.03
FIRST_PENALTY_COST = 30.0  # see `_set_first_penalties`


class ConstrainedOutcome(NamedTuple):
    """How a constrained solve ended. Check `violation`, since a problem may be infeasible."""

    status: Status
    iterations: int  # of iLQR, over all rounds
    cost: float  # without the constraints' penalties
    seconds: float
    violation: Violation


class ConstrainedOptimizer(TrajectoryOptimizer):
    """A `TrajectoryOptimizer` whose path also keeps to constraints at every knot.

    `cost` is a copy of the caller's with the constraints' terms appended, so the caller's names
    still address `weights` and `reference`. `solve` descends at the present multipliers.
    """

    def __init__(
        self, plant: Plant, cost: Cost, horizon: int, constraints: Sequence[Constraint]
    ) -> None:
        if not constraints:
            raise ProblemError("There are no constraints: use a TrajectoryOptimizer.")
        augmented = cost.copy()
        self.multipliers = KnotMultipliers(plant, augmented, constraints)
        super().__init__(plant, augmented, horizon)
        self.penalties = Penalties(augmented, constraints, self.weights)
        self.constraints = tuple(constraints)
        schedule = self._graphs.schedule
        row = ca.vertcat(plant.x, plant.u, schedule.symbol, cost.reference.symbol)
        settings = ca.vertcat(schedule.constant_parameters, augmented.weights.symbol)
        measured = ca.vertcat(total(cost.stage), total(cost.end), *(c.value for c in constraints))
        self._measure = BatchFunction("unpenalized cost", row, settings, ca.densify(measured))
        self._first_shift = len(cost.reference)

    @property
    def shifts(self) -> np.ndarray:
        """A view of the multipliers divided by their penalties, (horizon + 1, rows)."""
        return self.reference[:, self._first_shift :]

    def solve_constrained(
        self,
        start: ArrayLike,
        max_iterations: int = 500,
        tolerance: float = 1e-6,
        constraint_tolerance: float = 1e-4,
        time_budget: float = math.inf,
    ) -> ConstrainedOutcome:
        """Improve the present policy, beginning with no multipliers.

        It has converged when iLQR predicts a decrease under `tolerance` times the cost, and the
        constraints hold to `constraint_tolerance`, which is in each constraint's own unit.
        """
        if not constraint_tolerance > 0:
            raise ProblemError(f"constraint_tolerance must be above 0: got {constraint_tolerance}.")
        began = time.monotonic()
        self.shifts[:] = 0.0
        self.penalties.values = 0.0
        rounds = _Rounds(self, start, max_iterations, tolerance, began + time_budget)
        status = minimize_constrained(rounds, constraint_tolerance, max_iterations + 1)
        if status is Status.NOT_FINITE:
            cost = math.inf
        else:
            cost, _ = self.unpenalized()
        violation = Violation.worst(self.multipliers.names, rounds.violations)
        seconds = time.monotonic() - began
        return ConstrainedOutcome(status, rounds.iterations, cost, seconds, violation)

    def settings(self) -> np.ndarray:
        """The plant's parameters and then the cost's weights, as `KnotMultipliers` takes them."""
        return np.concatenate([self.parameters, self.weights])

    def unpenalized(self) -> tuple[float, np.ndarray]:
        """The path's cost without penalties, and the constraints' values, (horizon + 1, rows)."""
        rows = np.hstack([self.path(), self.reference[:, : self._first_shift]])
        measured = self._measure(rows, self.settings())
        stage_costs, end_costs, values = measured[:, 0], measured[:, 1], measured[:, 2:]
        return float(stage_costs[:-1].sum() + end_costs[-1]), values.copy()


class _Rounds:
    """One constrained solve, as the `Subproblem` of the augmented Lagrangian method."""

    def __init__(
        self,
        optimizer: ConstrainedOptimizer,
        start: ArrayLike,
        max_iterations: int,
        tolerance: float,
        deadline: float,
    ) -> None:
        self._optimizer = optimizer
        self._start = start
        self._max_iterations = max_iterations
        self._tolerance = tolerance
        self._deadline = deadline
        self._round_tolerance = max(LOOSEST_TOLERANCE, tolerance)
        self._cost = 1.0  # the last round's, with penalties
        self._steps = optimizer.steps()
        self.iterations = 0
        self.violations = np.full(len(optimizer.multipliers.names), np.inf)

    def descend(self) -> Status:
        iterations = min(MAX_ITERATIONS_PER_ROUND, self._max_iterations - self.iterations)
        budget = self._deadline - time.monotonic()
        outcome = self._optimizer.solve(self._start, iterations, self._round_tolerance, budget)
        self.iterations += outcome.iterations
        self._cost = abs(outcome.cost) or 1.0
        if outcome.status is Status.CONVERGED and self._round_tolerance > self._tolerance:
            return Status.MAX_ITERATIONS  # A loose round proves no convergence.
        return outcome.status

    def update_multipliers(self) -> MultiplierUpdate:
        optimizer, multipliers = self._optimizer, self._optimizer.multipliers
        path, settings = optimizer.path(), optimizer.settings()
        outside = multipliers.residuals(path, np.zeros(optimizer.shifts.shape), settings)
        drop_unreachable(outside, multipliers.on_input)
        self.violations = abs(outside).max(axis=0)
        if self.violations.any() and not optimizer.penalties.values.any():
            self._set_first_penalties()
            # No row has stalled, since none has had a penalty yet.
            return MultiplierUpdate(np.full(len(self.violations), np.inf), self.violations.max())
        change = multipliers.update(path, optimizer.shifts, settings, 1.0)
        added_cost = self._steps @ change**2 @ optimizer.penalties.values / 2
        tolerance = min(ROUND_ACCURACY * added_cost / self._cost, LOOSEST_TOLERANCE)
        self._round_tolerance = max(tolerance, self._tolerance)
        return MultiplierUpdate(self.violations, abs(change).max())

    def raise_penalties(self, stalled: np.ndarray) -> None:
        if stalled.any():
            shifts = self._optimizer.shifts
            shifts /= self._optimizer.penalties.grow(stalled)

    def out_of_iterations(self) -> bool:
        return self.iterations >= self._max_iterations

    def _set_first_penalties(self) -> None:
        """Choose penalties that do not depend on the units of the cost or of a constraint.

        A row that is broken by its constraint's whole range, for the whole horizon, then costs
        FIRST_PENALTY_COST times what the path does.
        """
        optimizer = self._optimizer
        cost, values = optimizer.unpenalized()
        row_ranges = np.maximum(np.ptp(values, axis=0), self.violations)
        counts = [len(constraint.names) for constraint in optimizer.constraints]
        ranges = np.repeat(np.maximum.reduceat(row_ranges, np.cumsum(counts) - counts), counts)
        ranges[ranges == 0] = 1.0
        target = FIRST_PENALTY_COST * (abs(cost) or 1.0)
        optimizer.penalties.values = 2 * target / (self._steps.sum() * ranges**2)
