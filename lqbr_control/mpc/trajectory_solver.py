"""Receding-horizon solves of the time-varying policy."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.mpc.problem import MpcInput, MpcProblem
from lqbr_control.optimize.trajectory.iterate import shift_rows
from lqbr_control.optimize.trajectory.optimizer import Outcome, TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust import RobustOptimizer
from lqbr_control.status import Status

TOLERANCE = 1e-6
FRESH_ITERATIONS = 60
SEARCH_STARTS = 16  # on a robot that swings, whose problem has many minima
SWING = 0.3  # rad or m from the reference, beyond which a plan may be in a poor minimum
RIVAL_ITERATIONS = 20
RIVAL_MARGIN = 0.9  # of the plan's cost, so that two equal ways do not take turns
# An unfinished plan is suspect if its error grows by this [rad or m], or its error in speed exceeds
# by this [rad/s] what removing the first error at this rate [1/s] takes.
STRAY, STRAY_SPEED, SETTLING_RATE = 0.02, 0.25, 10.0


class TrajectorySolver:
    def __init__(self, objective: MpcProblem, settings: Config) -> None:
        self._objective, self._settings, mpc = objective, settings, settings.mpc
        problem = objective.planned, objective.cost, mpc.horizon
        self._robust = RobustOptimizer(*problem, mpc.models) if mpc.models > 1 else None
        self.optimizer = self._robust or TrajectoryOptimizer(*problem)
        self._swings, self._rivals = bool(objective.robot.swings.any()), 0
        self._random = np.random.default_rng(0)
        self._nx = objective.plant.nx  # the optimizer's state may hold the previous effort too
        self._effort = objective.cost.reference.span("effort")
        self._shifts = np.zeros((mpc.horizon + 1, len(objective.constraints.names)))
        self.optimizer.stabilize()  # loads its compiled loops, so that no plan is late for them
        self.optimizer.gains[:] = 0.0

    def retune(self, settings: Config) -> None:
        self._settings, horizon = settings, settings.mpc.horizon
        if horizon != self.optimizer.horizon:
            self.optimizer.resize(horizon)
            self._shifts = np.zeros((horizon + 1, self._shifts.shape[1]))

    def candidate(self, now: MpcInput, settings: Config) -> np.ndarray:
        """Near a goal at rest, every knot's policy tends to the regulator."""
        return now.regulator.block

    def improve(self, now: MpcInput, knots_on: float, budget: float) -> Outcome:
        """`knots_on` is 0 while the robot follows no plan, and multipliers then learn nothing."""
        optimizer, own = self.optimizer, self._settings
        optimizer.shift(knots_on)
        shift_rows(self._shifts, len(self._shifts), float(knots_on))
        self._load(now)
        start = np.append(now.state, optimizer.states[0, self._nx :])
        outcome = optimizer.solve(start, own.mpc.iterations, TOLERANCE, budget)
        spent = outcome.seconds
        if self._swings:
            if knots_on and spent < budget and self._is_swinging(now):
                self._rivals += 1  # a warm start can put off a needless turn for ever
                guess = partial(self._solve_guess, start, now, self._rivals % 3 > 0)
                outcome = self._better(outcome, lambda: guess(RIVAL_ITERATIONS, budget - spent))
        elif outcome.status is not Status.CONVERGED and self._strays(now):
            # A warm start can diverge faster than a few iterations mend it.
            outcome = self._better(outcome, lambda: self._solve_guess(start, now, False, 1, 0.0))
            outcome = self._better(outcome, lambda: self._hold(start, now))
        if knots_on and outcome.status is not Status.NOT_FINITE:
            shared, step = np.append(now.parameters, now.weights), own.constraints.multiplier_step
            self._objective.constraints.update(self.path(), self._shifts, shared, step)
        return outcome

    def search(self, now: MpcInput) -> Outcome:
        """Solve from nothing."""
        self._shifts[:] = 0.0
        self._load(now)
        start = np.append(now.state, now.effort)[: self.optimizer.plant.nx]
        best, kept = Outcome(Status.NOT_FINITE, 0, math.inf), self._saved()
        for attempt in range(SEARCH_STARTS if self._swings else 1):
            outcome = self._solve_guess(start, now, attempt > 0, FRESH_ITERATIONS, math.inf)
            if outcome.status is not Status.NOT_FINITE and outcome.cost < best.cost:
                best, kept = outcome, self._saved()
        self._restore(kept)
        return best

    def blocks(self, knots: int) -> np.ndarray:
        return self.optimizer.blocks(knots, self._nx)

    def path(self) -> np.ndarray:
        return self.optimizer.path()

    def _load(self, now: MpcInput) -> None:
        optimizer, tracked = self.optimizer, now.references.shape[1]
        optimizer.parameters[:], optimizer.weights[:] = now.parameters, now.weights
        optimizer.reference[:, :tracked] = now.references
        optimizer.reference[:, tracked:], optimizer.limit[:] = self._shifts, now.limit
        if self._robust:
            self._robust.models[:], self._robust.model_weights[:] = now.models, now.model_weights

    def _is_swinging(self, now: MpcInput) -> bool:
        robot = self._objective.robot
        positions, meant = self.optimizer.states[:, : robot.nq], now.references[:, : robot.nq]
        turns = robot.wraps * math.tau * np.round((positions[0] - meant[0]) / math.tau)
        return not np.abs(positions - meant - turns).max() < SWING

    def _strays(self, now: MpcInput) -> bool:
        """Whether the plan leaves its reference by more than its start explains."""
        nq = self._objective.robot.nq
        errors = np.abs(self.optimizer.states[:, : 2 * nq] - now.references[:, : 2 * nq])
        position, velocity = errors.reshape(-1, 2, nq).max(axis=2).T
        settling = velocity[0] + SETTLING_RATE * position[0]
        return not (
            position.max() < position[0] + STRAY and velocity.max() < settling + STRAY_SPEED
        )

    def _hold(self, start: np.ndarray, now: MpcInput) -> Outcome:
        """The policy that stays where the robot is, with what that costs."""
        nq = self._objective.robot.nq
        resting = self._objective.resting(now.state[:nq], now.parameters)
        self._guess(resting[None])
        self._stabilize()
        return self.optimizer.solve(start, 0)

    def _better(self, held: Outcome, solve_another: Callable[[], Outcome]) -> Outcome:
        """Keep the present policy, unless the other is clearly cheaper."""
        kept, rival = self._saved(), solve_another()
        failed = held.status is Status.NOT_FINITE
        if rival.status is not Status.NOT_FINITE and (
            failed or rival.cost < RIVAL_MARGIN * held.cost
        ):
            self._shifts[:] = 0.0
            return rival._replace(iterations=max(rival.iterations, 1))
        self._restore(kept)
        return held

    def _solve_guess(
        self, start: np.ndarray, now: MpcInput, pushed: bool, iterations: int, budget: float
    ) -> Outcome:
        """Start from the reference, or from random pushes: at a symmetric start, such as a hanging
        pole, the slope is zero in every direction. The likeliest model alone goes first.
        """
        optimizer, nx = self.optimizer, self._nx
        self._guess(optimizer.reference)
        if pushed:
            optimizer.efforts += self._pushes()
        elif self._swings:
            optimizer.gains[..., :nx] = now.regulator.gain
        else:  # the regulator of the motion's end can be unstable at its start
            self._stabilize()
        if self._robust is None:
            return optimizer.solve(start, iterations, TOLERANCE, budget)
        self._robust.robust = False
        alone = optimizer.solve(start, iterations, TOLERANCE, budget / 2)
        self._robust.robust = True
        if alone.status is Status.NOT_FINITE:
            return alone
        return optimizer.solve(start, iterations // 4, TOLERANCE, budget / 2)

    def _guess(self, references: np.ndarray) -> None:
        """Take the states and efforts of these rows, or of one row for all knots, and no gains."""
        optimizer = self.optimizer
        optimizer.states[:] = optimizer.gains[:] = 0.0
        optimizer.states[:, : self._nx] = references[:, : self._nx]
        optimizer.efforts[:] = references[: optimizer.horizon, self._effort]

    def _stabilize(self) -> None:
        optimizer = self.optimizer
        optimizer.states[:-1, self._nx :] = optimizer.efforts[:, : optimizer.plant.nx - self._nx]
        optimizer.stabilize()

    def _saved(self) -> list[np.ndarray]:
        optimizer = self.optimizer
        return [optimizer.states.copy(), optimizer.efforts.copy(), optimizer.gains.copy()]

    def _restore(self, saved: list[np.ndarray]) -> None:
        self.optimizer.states[:], self.optimizer.efforts[:], self.optimizer.gains[:] = saved

    def _pushes(self) -> np.ndarray:
        """Sinusoids of up to three periods over the horizon, which can pump a swing."""
        optimizer, random = self.optimizer, self._random
        knots, count = optimizer.efforts.shape
        turns = np.outer(np.arange(knots) / knots, random.uniform(0.3, 3, count))
        size = np.nan_to_num(optimizer.limit, posinf=1.0) * random.uniform(0.05, 1, count) ** 2
        return size * np.sin(math.tau * (turns + random.random(count)))
