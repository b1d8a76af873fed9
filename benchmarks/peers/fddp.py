"""The reaching problem in Crocoddyl, solved by FDDP, or under effort limits by BoxFDDP."""

import itertools
import math
from typing import NamedTuple

import crocoddyl
import numpy as np
import pinocchio as pin

from benchmarks import reaching
from benchmarks.reaching import ReachingProblem


class FddpSettings(NamedTuple):
    """The last two arguments of Crocoddyl's `solve`."""

    is_feasible: bool = True  # whether the guess is declared to obey the dynamics, as it does
    regularization: float = math.nan  # at the first iteration; NaN is Crocoddyl's default


# From a guess that is declared feasible, BoxFDDP can reject step after step until its
# regularization has grown. Otherwise it first takes the free step, clamped to the limits.
BOX_SETTINGS = [
    FddpSettings(*values) for values in itertools.product([False, True], [math.nan, 1e-4, 1e-2])
]


class CrocoddylProblem:
    """The problem and its first guess in Crocoddyl's types, for any solver that is built on it."""

    def __init__(self, problem: ReachingProblem) -> None:
        self._problem = problem
        model = problem.model()
        self._state = crocoddyl.StateMultibody(model)
        self._frame = model.getFrameId(problem.frame, pin.FrameType.BODY)
        self.has_effort_limits = bool(np.isfinite(problem.effort_limit).all())
        stages = [self._knot(reaching.DT, reaching.FRAME_WEIGHT)] * problem.knots
        end = self._knot(0.0, reaching.END_FRAME_WEIGHT)
        self.shooting = crocoddyl.ShootingProblem(problem.x0, stages, end)
        self.shooting.nthreads = 1
        # Converted once, so that the peer is not charged for copying Python lists.
        self.guess = crocoddyl.StdVec_VectorXs(), crocoddyl.StdVec_VectorXs()
        states, efforts = self.guess
        states.extend([problem.x0] * (problem.knots + 1))
        efforts.extend([problem.gravity_torque()] * problem.knots)

    def evaluate(self, states: np.ndarray, efforts: np.ndarray) -> tuple[float, float]:
        """A path's cost, and its largest gap in the dynamics."""
        cost = self.shooting.calc(list(states), list(efforts))
        next_states = [knot.xnext for knot in self.shooting.runningDatas]
        return cost, np.abs(next_states - states[1:]).max()

    def _knot(self, dt: float, frame_weight: float) -> crocoddyl.ActionModelAbstract:
        problem, state = self._problem, self._state
        costs = crocoddyl.CostModelSum(state)

        def add_cost(name: str, residual: crocoddyl.ResidualModelAbstract, weight: float) -> None:
            costs.addCost(name, crocoddyl.CostModelResidual(state, residual), weight)

        add_cost("frame", self._frame_residual(np.array(problem.target)), frame_weight)
        add_cost("state", crocoddyl.ResidualModelState(state, problem.x0), reaching.STATE_WEIGHT)
        if dt:
            add_cost("effort", crocoddyl.ResidualModelControl(state), reaching.EFFORT_WEIGHT)
        parts = [state, crocoddyl.ActuationModelFull(state), costs]
        if (constraint := self._state_constraint()) is not None:
            manager = crocoddyl.ConstraintModelManager(state)
            manager.addConstraint("bounds", constraint)
            parts.append(manager)
        dynamics = crocoddyl.DifferentialActionModelFreeFwdDynamics(*parts)
        action = crocoddyl.IntegratedActionModelEuler(dynamics, dt)
        if self.has_effort_limits:
            action.u_ub = np.full(problem.nq, problem.effort_limit)
            action.u_lb = -action.u_ub
        return action

    def _frame_residual(self, target: np.ndarray) -> crocoddyl.ResidualModelAbstract:
        return crocoddyl.ResidualModelFrameTranslation(self._state, self._frame, target)

    def _state_constraint(self) -> crocoddyl.ConstraintModelAbstract | None:
        problem, state = self._problem, self._state
        if problem.wall is not None:
            position = self._frame_residual(np.zeros(3))
            return crocoddyl.ConstraintModelResidual(state, position, *problem.wall)
        if math.isfinite(problem.velocity_limit):
            upper = np.repeat([np.inf, problem.velocity_limit], problem.nq)
            whole_state = crocoddyl.ResidualModelState(state, np.zeros(state.nx))
            return crocoddyl.ConstraintModelResidual(state, whole_state, -upper, upper)
        return None


class FddpSolver:
    """Crocoddyl's solver, which can search its settings for those that suit the problem best."""

    def __init__(self, problem: ReachingProblem) -> None:
        self.problem = CrocoddylProblem(problem)
        limited = self.problem.has_effort_limits
        solver_class = crocoddyl.SolverBoxFDDP if limited else crocoddyl.SolverFDDP
        self._solver = solver_class(self.problem.shooting)
        self._solver.th_stop = 1e-14
        self._candidates = BOX_SETTINGS if limited else [FddpSettings()]
        self.settings = self._candidates[0]

    def solve(self, iterations: int) -> float:
        """Make this many iterations from the first guess, and return the cost."""
        self._solver.solve(*self.problem.guess, iterations, *self.settings)
        return self._solver.cost

    def tune(self, optimum: float, tolerance: float) -> tuple[int, float]:
        """Adopt the settings that come within `tolerance` of `optimum` in the fewest iterations.

        If none does, the peer's own lowest cost takes the optimum's place. Return the iterations,
        and that lowest cost.
        """
        goal = optimum * (1 + tolerance)
        histories = []
        enough = reaching.MAX_ITERATIONS
        for settings in self._candidates:
            self.settings = settings
            histories.append(self._cost_history(enough))
            enough = min(enough, _iterations_until(histories[-1], goal))
        lowest = min(map(min, histories))
        if lowest > goal:
            goal = lowest * (1 + tolerance)
        counts = [_iterations_until(history, goal) for history in histories]
        self.settings = self._candidates[np.argmin(counts)]
        return min(counts), lowest

    def _cost_history(self, iterations: int) -> list[float]:
        log = crocoddyl.CallbackLogger()
        self._solver.setCallbacks([log])
        self.solve(iterations)
        self._solver.setCallbacks([])
        return log.costs


def _iterations_until(costs: list[float], goal: float) -> float:
    return next((count for count, cost in enumerate(costs, 1) if cost <= goal), math.inf)
