"""The reaching problem under state constraints, solved by mim_solvers' constrained SQP."""

import itertools
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import crocoddyl  # noqa: F401, since mim_solvers finds its libraries through it
import mim_solvers
import numpy as np

from benchmarks.peers.fddp import CrocoddylProblem
from benchmarks.reaching import ReachingProblem

MAX_ITERATIONS = 64


class SqpSettings(NamedTuple):
    """The settings of SolverCSQP that change its speed the most."""

    max_qp_iters: int  # of ADMM, per SQP iteration
    rho_update_interval: int
    filter_size: int  # how many iterations the line search remembers


CANDIDATES = [
    SqpSettings(*values)
    for values in itertools.product([25, 10, 50, 5, 100], [25, 5], [MAX_ITERATIONS, 3, 1])
]


class SqpSolver:
    """SolverCSQP, which can search a grid of its settings for the quickest on the problem."""

    def __init__(self, problem: ReachingProblem) -> None:
        self.problem = CrocoddylProblem(problem)
        self.settings = CANDIDATES[0]
        self.reset()

    def reset(self) -> None:
        """Make a new solver, since multipliers and the line search's filter outlast a solve."""
        self._solver = solver = mim_solvers.SolverCSQP(self.problem.shooting)
        solver.termination_tolerance = 1e-12
        solver.extra_iteration_for_last_kkt = False
        solver.equality_qp_initial_guess = False  # True was slower in every case
        for name, value in self.settings._asdict().items():
            setattr(solver, name, value)

    def solve(self, iterations: int) -> None:
        self._solver.solve(*self.problem.guess, iterations, True)

    def path(self) -> tuple[np.ndarray, np.ndarray]:
        """The states and efforts of the latest solve."""
        return np.array(self._solver.xs), np.array(self._solver.us)

    def tune(self, is_solution: Callable[[np.ndarray, np.ndarray], bool]) -> int:
        """Adopt the settings that are quickest to a solution, and return their iterations.

        If none finds one, adopt the first, with all the iterations.
        """
        best_settings = CANDIDATES[0]
        best_iterations = MAX_ITERATIONS
        best_seconds = math.inf
        for settings in CANDIDATES:
            self.settings = settings
            if (found := self._first_solution(is_solution, best_seconds)) is not None:
                best_settings = settings
                best_iterations, best_seconds = found
        self.settings = best_settings
        return best_iterations

    def _first_solution(self, is_solution: Callable, time_limit: float) -> tuple[int, float] | None:
        """The iterations and seconds until a solution, or None if it is not within the limit."""
        self.reset()
        watcher = _Watcher(lambda: is_solution(*self.path()), time_limit)
        self._solver.setCallbacks([watcher])
        try:
            self.solve(MAX_ITERATIONS)
        except StopIteration:
            if watcher.seconds < time_limit:
                return watcher.iterations, watcher.seconds
        return None


class _Watcher(mim_solvers.CallbackAbstract):
    """Ends a solve at a solution or a time limit. Its own checks are left out of `seconds`."""

    def __init__(self, is_solved: Callable[[], bool], time_limit: float) -> None:
        super().__init__()
        self._is_solved = is_solved
        self._time_limit = time_limit
        self.iterations = 0
        self.seconds = 0.0
        self._resumed = time.thread_time()

    def __call__(self, *_: object) -> None:
        self.seconds += time.thread_time() - self._resumed
        self.iterations += 1
        if self.seconds >= self._time_limit or self._is_solved():
            raise StopIteration
        self._resumed = time.thread_time()
