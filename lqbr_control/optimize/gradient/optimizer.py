"""The policy-gradient optimizer, for one solve or for the many of a receding horizon."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from lqbr_control.errors import ProblemError, whole_number
from lqbr_control.optimize.augmented_lagrangian import (
    MultiplierUpdate,
    Penalties,
    Violation,
    minimize_constrained,
)
from lqbr_control.optimize.gradient import methods
from lqbr_control.optimize.gradient.closed_loop import FIRST_PENALTY
from lqbr_control.optimize.gradient.multipliers import audit_constraints
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.policies.policy import Policy
from lqbr_control.status import Status

Method = Literal["gauss_newton", "newton", "lbfgs", "gradient_descent"]

LBFGS_MEMORY = 20
MAX_COUPLED = 600  # parameters up to which timed blocks have one joint Hessian
NEWTON_STEPS_PER_ROUND = 25  # between updates of the multipliers
FIRST_ORDER_STEPS_PER_ROUND = 200
MAX_ROUNDS = 60


class Progress(NamedTuple):
    """What a solve reports after each accepted step."""

    iteration: int
    cost: float  # with the constraints' penalties
    blocks: int  # rises while a local policy grows, at iteration 0


@dataclass(frozen=True)
class Solution:
    """The best policy that a solve found, and why the solve ended."""

    policy: Policy
    cost: float  # without the constraints' penalties
    status: Status
    iterations: int  # accepted steps
    violation: Violation | None = None  # the worst; None without constraints


class Optimizer(Objective):
    """An `Objective` that descends from its present blocks. Multipliers last between solves."""

    def solve(
        self,
        method: Method = "gauss_newton",
        *,
        max_iterations: int = 500,
        time_budget: float = math.inf,
        tolerance: float = 1e-8,
        constraint_tolerance: float = 1e-4,
        coupled: bool | None = None,
        fixed_blocks: tuple[int, ...] = (),
        curvature: methods.Curvature | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Solution:
        """Leave the best policy found in `blocks`, also on Ctrl-C.

        Args:
            time_budget: Seconds after which no further trial begins.
            tolerance: The relative decrease below which descent has converged.
            coupled: Whether Newton steps couple the blocks. By default they do only for a
                timed policy of few parameters.
            fixed_blocks: Blocks to leave as they are.
            curvature: Carries a Newton method's Hessian from one solve to the next, similar one.
        """
        if method not in get_args(Method):
            raise ProblemError(f"No method is named {method!r}: use {', '.join(get_args(Method))}.")
        whole_number("max_iterations", max_iterations, 0, 10**9)
        if not (time_budget >= 0 and tolerance >= 0 and constraint_tolerance > 0):
            raise ProblemError(
                "time_budget and tolerance must be 0 or more, and constraint_tolerance above 0."
            )
        run = _DescentRun(self, max_iterations, time.monotonic() + time_budget, progress)
        if not run.best.size:
            raise ProblemError(
                f"The {self.structure.name} policy has nothing to tune: free a gain."
            )
        free = np.ones((len(self.blocks), run.best.size // len(self.blocks)))
        for block in fixed_blocks:
            free[whole_number("A fixed block", block, 0, len(free) - 1)] = 0.0
        if coupled is None:
            coupled = self.structure.timed and free.size <= MAX_COUPLED

        second_order = method in ("gauss_newton", "newton")

        def new_descent() -> methods.Descent:
            if second_order:
                exact = method == "newton"
                return methods.levenberg_marquardt(
                    self, free.ravel(), tolerance, exact, coupled, curvature
                )
            memory = LBFGS_MEMORY if method == "lbfgs" else 0
            return methods.quasi_newton(self, free.ravel(), tolerance, memory)

        try:
            with np.errstate(all="ignore"):  # a trial may diverge
                if self.loop.names:
                    steps = NEWTON_STEPS_PER_ROUND if second_order else FIRST_ORDER_STEPS_PER_ROUND
                    rounds = _PolicyRounds(run, new_descent, steps)
                    status = minimize_constrained(rounds, constraint_tolerance, MAX_ROUNDS)
                else:
                    status = run.descend(new_descent(), max_iterations)
        except KeyboardInterrupt:
            status = Status.INTERRUPTED
        finally:
            self.parameters = run.best
        if not self.loop.names:
            return Solution(self.policy, run.cost, status, run.iterations)
        audit = audit_constraints(self, step=0.0)
        worst = Violation.worst(self.loop.names, audit.violations)
        return Solution(self.policy, audit.cost, status, run.iterations, worst)

    def reset_multipliers(self) -> None:
        """Forget what the constraints have learned, as after a jump of the starts or the goal."""
        self.shifts.fill(0.0)
        _penalties(self).values = FIRST_PENALTY


def _penalties(objective: Objective) -> Penalties:
    return Penalties(objective.loop.cost, objective.loop.constraints, objective.weights)


@dataclass
class _DescentRun:
    """The budget of one solve, and the best that it has found."""

    objective: Objective
    max_iterations: int
    deadline: float
    progress: Callable[[Progress], None] | None

    def __post_init__(self) -> None:
        self.best = self.objective.parameters
        self.cost = math.nan
        self.iterations = 0

    def descend(self, descent: methods.Descent, until: int) -> Status:
        self.best, self.cost = next(descent)
        if not math.isfinite(self.cost):
            return Status.NOT_FINITE
        while self.iterations < until:
            if time.monotonic() >= self.deadline:
                return Status.OUT_OF_TIME
            try:
                p, cost = next(descent)
            except StopIteration as end:
                return end.value
            if p is not self.best:
                self.best, self.cost = p, cost
                self.iterations += 1
                if self.progress:
                    self.progress(Progress(self.iterations, cost, len(self.objective.blocks)))
        return Status.MAX_ITERATIONS


@dataclass
class _PolicyRounds:
    """One constrained solve, as the `Subproblem` of the augmented Lagrangian method."""

    run: _DescentRun
    new_descent: Callable[[], methods.Descent]
    steps_per_round: int

    def descend(self) -> Status:
        run = self.run
        until = min(run.iterations + self.steps_per_round, run.max_iterations)
        status = run.descend(self.new_descent(), until)
        run.objective.parameters = run.best
        return status

    def update_multipliers(self) -> MultiplierUpdate:
        audit = audit_constraints(self.run.objective, step=1.0)
        return MultiplierUpdate(audit.violations, audit.movement)

    def raise_penalties(self, stalled: np.ndarray) -> None:
        objective = self.run.objective
        objective.shifts /= _penalties(objective).grow(stalled)[:, None]

    def out_of_iterations(self) -> bool:
        return self.run.iterations >= self.run.max_iterations
