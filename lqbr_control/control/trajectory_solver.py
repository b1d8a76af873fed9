"""Receding-horizon solves of the time-varying policy."""

import math

import numpy as np

from lqbr_control.control.objective import Objective, Regulator
from lqbr_control.descent.status import Status
from lqbr_control.optimize.trajectory.optimizer import Outcome, TrajectoryOptimizer

TOLERANCE = 1e-6
FRESH_ITERATIONS = 60
SEARCH_STARTS = 16  # on a robot that swings, whose problem has many minima


class TrajectorySolver:
    def __init__(self, objective: Objective, horizon: int) -> None:
        self.optimizer = TrajectoryOptimizer(objective.plant, objective.cost, horizon)
        self._starts = SEARCH_STARTS if objective.robot.swings.any() else 1
        self._random = np.random.default_rng(0)

    def improve(
        self, state: np.ndarray, knots_on: float, iterations: int, budget: float
    ) -> Outcome:
        self.optimizer.shift(knots_on)
        return self.optimizer.solve(state, iterations, TOLERANCE, budget)

    def search(self, state: np.ndarray, regulator: Regulator) -> Outcome:
        """Solve from nothing. At a symmetric start, such as a hanging pole, the slope is zero in
        every direction, so all guesses but the first push the robot at random.
        """
        optimizer = self.optimizer
        arrays = optimizer.states, optimizer.efforts, optimizer.gains
        reference, spans = optimizer.reference, optimizer.cost.reference
        best, kept = Outcome(Status.NOT_FINITE, 0, math.inf), []
        for attempt in range(self._starts):
            optimizer.states[:] = reference[:, : len(state)]
            optimizer.efforts[:] = reference[:-1, spans.span("effort")]
            optimizer.gains[:] = 0.0 if attempt else regulator.gain
            if attempt:
                optimizer.efforts += self._pushes()
            outcome = optimizer.solve(state, FRESH_ITERATIONS, TOLERANCE)
            if outcome.status is not Status.NOT_FINITE and outcome.cost < best.cost:
                best, kept = outcome, [array.copy() for array in arrays]
        for array, copy in zip(arrays, kept, strict=False):
            array[:] = copy
        return best

    def _pushes(self) -> np.ndarray:
        """Sinusoids of up to three periods over the horizon, which can pump a swing."""
        optimizer, random = self.optimizer, self._random
        knots, count = optimizer.efforts.shape
        turns = np.outer(np.arange(knots) / knots, random.uniform(0.3, 3, count))
        size = np.nan_to_num(optimizer.limit, posinf=1.0) * random.uniform(0.05, 1, count) ** 2
        return size * np.sin(math.tau * (turns + random.random(count)))
