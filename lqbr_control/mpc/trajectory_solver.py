"""Receding-horizon solves of the time-varying policy, by iLQR with box limits on the efforts.

Each plan warm-starts from the last, shifted in time. iLQR finds only a local minimum, so the solver
also multi-starts: it solves from another guess, and switches if that is clearly cheaper.
docs/mpc.md has the equations.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.models.plant import nearest_turn
from lqbr_control.mpc.problem import MpcInput, MpcProblem
from lqbr_control.optimize.trajectory.optimizer import Outcome, TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust import RobustOptimizer
from lqbr_control.optimize.trajectory.shift import shift_rows
from lqbr_control.status import Status

TOLERANCE = 1e-6  # of the predicted decrease, relative to the cost
COLD_START_ITERATIONS = 60
COLD_STARTS = 16  # on a robot that swings, whose problem has many minima
SWING_DISTANCE = 0.3  # rad or m from the reference, beyond which a plan may be in a poor minimum
MULTI_START_ITERATIONS = 20
UNPUSHED_EVERY = 3  # one in so many multi-starts begins from the reference, without random pushes
SWITCH_RATIO = 0.9  # of the present cost, so that two equally good minima do not take turns
# A plan that has not converged is suspect if its errors grow beyond its initial ones by these.
STRAY_DISTANCE = 0.02  # rad or m
STRAY_SPEED = 0.25  # rad/s
SETTLING_RATE = 10.0  # 1/s: an initial position error e excuses a velocity error of this times e


class _SavedPolicy(NamedTuple):
    states: np.ndarray
    efforts: np.ndarray
    gains: np.ndarray


class TrajectorySolver:
    """The Solver of the policy u_k = efforts[k] + gains[k] (x - states[k]), held in `optimizer`."""

    def __init__(self, problem: MpcProblem, config: Config) -> None:
        self._problem = problem
        self._config = config
        horizon, models = config.mpc.horizon, config.mpc.models
        self._robust: RobustOptimizer | None = None
        if models > 1:
            self._robust = RobustOptimizer(problem.planned, problem.cost, horizon, models)
        self.optimizer = self._robust or TrajectoryOptimizer(problem.planned, problem.cost, horizon)
        self._swings = bool(problem.robot.swings.any())
        self._multi_starts = 0
        self._random = np.random.default_rng(0)
        self._nx = problem.plant.nx  # The optimizer's state may hold the previous effort as well.
        self._effort_columns = problem.cost.reference.span("effort")
        self._shifts = np.zeros((horizon + 1, len(problem.penalties.names)))  # the multipliers
        self.optimizer.stabilize()  # This loads its compiled loops, so that no plan is late.
        self.optimizer.gains[:] = 0.0

    def retune(self, config: Config) -> None:
        self._config = config
        horizon = config.mpc.horizon
        if horizon != self.optimizer.horizon:
            self.optimizer.resize(horizon)
            self._shifts = np.zeros((horizon + 1, self._shifts.shape[1]))

    def candidate(self, now: MpcInput, config: Config) -> np.ndarray:
        """Near a goal at rest, every knot's policy tends to the regulator."""
        return now.regulator.block

    def improve(self, now: MpcInput, elapsed_knots: float, budget: float) -> Outcome:
        optimizer, config = self.optimizer, self._config
        following = elapsed_knots > 0
        optimizer.shift(elapsed_knots)
        shift_rows(self._shifts, len(self._shifts), float(elapsed_knots))
        self._load(now)
        start = np.append(now.state, optimizer.states[0, self._nx :])
        outcome = optimizer.solve(start, config.mpc.iterations, TOLERANCE, budget)
        if self._swings:
            if following and outcome.seconds < budget and self._is_swinging(now):
                outcome = self._try_another_swing(outcome, start, now, budget - outcome.seconds)
        elif outcome.status is not Status.CONVERGED and self._strays(now):
            # A warm start can diverge faster than a few iterations mend it.
            outcome = self._cheaper(outcome, lambda: self._solve_guess(start, now, False, 1, 0.0))
            outcome = self._cheaper(outcome, lambda: self._hold_still(start, now))
        # Multipliers would wind up on a robot that does not follow the plans.
        if following and outcome.status is not Status.NOT_FINITE:
            step = config.constraints.multiplier_step
            self._problem.penalties.update_multipliers(
                self.path(), self._shifts, now.parameters, now.weights, step
            )
        return outcome

    def search(self, now: MpcInput) -> Outcome:
        self._shifts[:] = 0.0
        self._load(now)
        start = np.append(now.state, now.effort)[: self.optimizer.plant.nx]
        best = Outcome(Status.NOT_FINITE, 0, math.inf)
        best_policy = self._save()
        for attempt in range(COLD_STARTS if self._swings else 1):
            outcome = self._solve_guess(start, now, attempt > 0, COLD_START_ITERATIONS, math.inf)
            if outcome.status is not Status.NOT_FINITE and outcome.cost < best.cost:
                best, best_policy = outcome, self._save()
        self._restore(best_policy)
        return best

    def blocks(self, knots: int) -> np.ndarray:
        return self.optimizer.blocks(knots, self._nx)

    def path(self) -> np.ndarray:
        return self.optimizer.path()

    def _load(self, now: MpcInput) -> None:
        optimizer = self.optimizer
        optimizer.parameters[:] = now.parameters
        optimizer.weights[:] = now.weights
        optimizer.limit[:] = now.limit
        first_shift = now.references.shape[1]
        optimizer.reference[:, :first_shift] = now.references
        optimizer.reference[:, first_shift:] = self._shifts
        if self._robust:
            self._robust.models[:] = now.models
            self._robust.model_weights[:] = now.model_weights

    def _is_swinging(self, now: MpcInput) -> bool:
        """Whether the plan is anywhere far from its reference. One that is not finite counts."""
        robot = self._problem.robot
        positions = self.optimizer.states[:, : robot.nq]
        reference = now.references[:, : robot.nq]
        # The first knot fixes the number of whole turns, so that a planned turn counts as far.
        turns = nearest_turn(reference[0], positions[0], robot.wraps) - reference[0]
        return not np.abs(positions - reference - turns).max() < SWING_DISTANCE

    def _strays(self, now: MpcInput) -> bool:
        """Whether the plan leaves its reference by more than its initial error explains."""
        nq = self._problem.robot.nq
        errors = np.abs(self.optimizer.states[:, : 2 * nq] - now.references[:, : 2 * nq])
        position, velocity = errors.reshape(-1, 2, nq).max(axis=2).T  # each knot's worst joint
        max_position = position[0] + STRAY_DISTANCE
        max_velocity = velocity[0] + SETTLING_RATE * position[0] + STRAY_SPEED
        return not (position.max() < max_position and velocity.max() < max_velocity)

    def _try_another_swing(
        self, present: Outcome, start: np.ndarray, now: MpcInput, budget: float
    ) -> Outcome:
        """Multi-start, because a warm start can keep a needless turn in its plan for ever."""
        self._multi_starts += 1
        pushed = self._multi_starts % UNPUSHED_EVERY > 0
        return self._cheaper(
            present, lambda: self._solve_guess(start, now, pushed, MULTI_START_ITERATIONS, budget)
        )

    def _hold_still(self, start: np.ndarray, now: MpcInput) -> Outcome:
        """Take the policy that stays where the robot is, and evaluate its cost."""
        position = now.state[: self._problem.robot.nq]
        self._guess(self._problem.resting(position, now.parameters)[None])
        self._stabilize()
        return self.optimizer.solve(start, 0)

    def _cheaper(self, present: Outcome, solve_alternative: Callable[[], Outcome]) -> Outcome:
        """Keep the present policy, unless it has failed or the alternative is clearly cheaper."""
        present_policy = self._save()
        alternative = solve_alternative()
        if alternative.status is not Status.NOT_FINITE and (
            present.status is Status.NOT_FINITE or alternative.cost < SWITCH_RATIO * present.cost
        ):
            self._shifts[:] = 0.0  # They belong to the other path.
            return alternative._replace(iterations=max(alternative.iterations, 1))
        self._restore(present_policy)
        return present

    def _solve_guess(
        self, start: np.ndarray, now: MpcInput, pushed: bool, iterations: int, budget: float
    ) -> Outcome:
        """Solve from the reference, with random efforts added if `pushed`.

        A symmetric start such as a hanging pole needs the pushes, since its gradient is zero.
        """
        optimizer = self.optimizer
        self._guess(optimizer.reference)
        if pushed:
            optimizer.efforts += self._random_pushes()
        elif self._swings:
            optimizer.gains[..., : self._nx] = now.regulator.gain
        else:  # The regulator of the motion's end can be unstable at its start.
            self._stabilize()
        if self._robust is None:
            return optimizer.solve(start, iterations, TOLERANCE, budget)
        # The likeliest model alone goes first, which is the quick way to a good guess for all.
        self._robust.robust = False
        nominal = optimizer.solve(start, iterations, TOLERANCE, budget / 2)
        self._robust.robust = True
        if nominal.status is Status.NOT_FINITE:
            return nominal
        return optimizer.solve(start, iterations // 4, TOLERANCE, budget / 2)

    def _guess(self, references: np.ndarray) -> None:
        """Take the states and efforts of these rows, or of one row for all knots, and no gains."""
        optimizer = self.optimizer
        optimizer.states[:] = optimizer.gains[:] = 0.0
        optimizer.states[:, : self._nx] = references[:, : self._nx]
        optimizer.efforts[:] = references[: optimizer.horizon, self._effort_columns]

    def _stabilize(self) -> None:
        """Set the gains that track the guess, by one backward pass about it."""
        optimizer = self.optimizer
        if optimizer.plant.nx > self._nx:  # The further states are the previous efforts.
            optimizer.states[:-1, self._nx :] = optimizer.efforts
        optimizer.stabilize()

    def _save(self) -> _SavedPolicy:
        optimizer = self.optimizer
        return _SavedPolicy(
            optimizer.states.copy(), optimizer.efforts.copy(), optimizer.gains.copy()
        )

    def _restore(self, saved: _SavedPolicy) -> None:
        self.optimizer.states[:], self.optimizer.efforts[:], self.optimizer.gains[:] = saved

    def _random_pushes(self) -> np.ndarray:
        """Return sinusoids of up to three periods over the horizon, which can pump a swing."""
        optimizer, random = self.optimizer, self._random
        knots, inputs = optimizer.efforts.shape
        cycles = np.outer(np.arange(knots) / knots, random.uniform(0.3, 3, inputs))
        limit = np.nan_to_num(optimizer.limit, posinf=1.0)
        amplitude = limit * random.uniform(0.05, 1, inputs) ** 2
        return amplitude * np.sin(math.tau * (cycles + random.random(inputs)))
