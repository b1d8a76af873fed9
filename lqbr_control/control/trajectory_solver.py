"""Receding-horizon solves of the time-varying policy."""

import math

import numpy as np

from lqbr_control.control.objective import Objective, Situation
from lqbr_control.control.settings import ControlSettings
from lqbr_control.descent.status import Status
from lqbr_control.optimize.trajectory.iterate import shift_rows
from lqbr_control.optimize.trajectory.optimizer import Outcome, TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust import RobustOptimizer

TOLERANCE = 1e-6
FRESH_ITERATIONS = 60
SEARCH_STARTS = 16  # on a robot that swings, whose problem has many minima


class TrajectorySolver:
    def __init__(self, objective: Objective, settings: ControlSettings) -> None:
        self._objective, self._settings, mpc = objective, settings, settings.mpc
        problem = objective.planned, objective.cost, mpc.horizon
        self._robust = RobustOptimizer(*problem, mpc.models) if mpc.models > 1 else None
        self.optimizer = self._robust or TrajectoryOptimizer(*problem)
        self._starts = SEARCH_STARTS if objective.robot.swings.any() else 1
        self._random = np.random.default_rng(0)
        self._nx = objective.plant.nx  # the optimizer's state may hold the previous effort too
        self._shifts = np.zeros((mpc.horizon + 1, len(objective.constraints.names)))

    def retune(self, settings: ControlSettings) -> None:
        self._settings, horizon = settings, settings.mpc.horizon
        if horizon != self.optimizer.horizon:
            self.optimizer.resize(horizon)
            self._shifts = np.zeros((horizon + 1, self._shifts.shape[1]))

    def candidate(self, now: Situation, settings: ControlSettings) -> np.ndarray:
        """Near a goal at rest, every knot's policy tends to the regulator."""
        return now.regulator.block

    def improve(self, now: Situation, knots_on: float, budget: float) -> Outcome:
        """`knots_on` is 0 while the robot follows no plan, and multipliers then learn nothing."""
        optimizer, own = self.optimizer, self._settings
        optimizer.shift(knots_on)
        shift_rows(self._shifts, len(self._shifts), float(knots_on))
        self._load(now)
        start = np.append(now.state, optimizer.states[0, self._nx :])
        outcome = optimizer.solve(start, own.mpc.iterations, TOLERANCE, budget)
        if knots_on and outcome.status is not Status.NOT_FINITE:
            shared, step = np.append(now.parameters, now.weights), own.constraints.multiplier_step
            self._objective.constraints.update(self.path(), self._shifts, shared, step)
        return outcome

    def search(self, now: Situation) -> Outcome:
        """Solve from nothing, first on the likeliest model alone."""
        self._shifts[:] = 0.0
        self._load(now)
        start = np.append(now.state, now.effort)[: self.optimizer.plant.nx]
        if self._robust is None:
            return self._best_of_guesses(start, now)
        self._robust.robust = False
        alone = self._best_of_guesses(start, now)
        self._robust.robust = True
        if alone.status is Status.NOT_FINITE:
            return alone
        return self._robust.solve(start, FRESH_ITERATIONS, TOLERANCE)

    def blocks(self, knots: int) -> np.ndarray:
        optimizer, nx = self.optimizer, self._nx
        gains = optimizer.gains[:knots, :, :nx]
        states, efforts = optimizer.states[: len(gains), :nx], optimizer.efforts[:knots]
        return np.concatenate([states, efforts, gains.reshape(len(gains), -1)], axis=1)

    def path(self) -> np.ndarray:
        """The predicted (x, u), a row a knot."""
        states, efforts = self.optimizer.states, self.optimizer.efforts
        path = np.zeros((len(states), states.shape[1] + efforts.shape[1]))
        path[:, : states.shape[1]], path[:-1, states.shape[1] :] = states, efforts
        return path

    def _load(self, now: Situation) -> None:
        optimizer, tracked = self.optimizer, now.references.shape[1]
        optimizer.parameters[:], optimizer.weights[:] = now.parameters, now.weights
        optimizer.reference[:, :tracked] = now.references
        optimizer.reference[:, tracked:], optimizer.limit[:] = self._shifts, now.limit
        if self._robust:
            self._robust.models[:], self._robust.model_weights[:] = now.models, now.model_weights

    def _best_of_guesses(self, start: np.ndarray, now: Situation) -> Outcome:
        """At a symmetric start, such as a hanging pole, the slope is zero in every direction, so
        all guesses but the first push the robot at random.
        """
        optimizer, nx = self.optimizer, self._nx
        arrays = optimizer.states, optimizer.efforts, optimizer.gains
        reference, spans = optimizer.reference, optimizer.cost.reference
        best, kept = Outcome(Status.NOT_FINITE, 0, math.inf), []
        for attempt in range(self._starts):
            optimizer.states[:] = optimizer.gains[:] = 0.0
            optimizer.states[:, :nx] = reference[:, :nx]
            optimizer.efforts[:] = reference[:-1, spans.span("effort")]
            if attempt:
                optimizer.efforts += self._pushes()
            else:
                optimizer.gains[..., :nx] = now.regulator.gain
            outcome = optimizer.solve(start, FRESH_ITERATIONS, TOLERANCE)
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
