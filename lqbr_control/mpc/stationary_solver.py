"""Receding-horizon solves of a policy that does not depend on time.

Such a policy regulates about the present reference. Its gains are optimized as if that reference
stood still, from starts spread around the present error, on every model.
"""

import math
import time
from functools import partial

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError, ProblemError
from lqbr_control.kernels.kernel import padded
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import per_joint
from lqbr_control.mpc.problem import MpcInput, MpcProblem
from lqbr_control.optimize.gradient.first_policy import lqbr_policy
from lqbr_control.optimize.gradient.methods import Curvature
from lqbr_control.optimize.gradient.optimizer import Optimizer
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.optimize.trajectory.optimizer import Outcome
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.status import Status

TOLERANCE = 1e-4
FRESH_ITERATIONS = 5
SEEN_DECAY = 4.0  # time constants in a horizon: a slower mode is not charged in full
PAUSE = 50  # plans after a step that was thrown away, since the next would be much the same
REGION_SPACING = 2.0  # spreads from the goal to the centres of a local policy's other regions


class StationarySolver:
    def __init__(self, objective: MpcProblem, structure: Structure, settings: Config) -> None:
        self._objective, self._structure, self._settings = objective, structure, settings
        own, nx = settings.policy, objective.plant.nx
        self._regional = structure.distance is not None
        if 0 < own.starts <= nx:
            raise ConfigError(
                f"{own.starts} starts leave gains on {nx} states undetermined: "
                f"raise policy.starts to {nx + 1} or more."
            )
        random = np.random.default_rng(0)
        draws = random.standard_normal((own.starts or padded(nx + 1, 8), nx))
        # Zero mean and unit covariance exactly, so that no direction is favoured.
        self._draws = np.linalg.qr(draws - draws.mean(axis=0))[0] * np.sqrt(len(draws))
        self._centres = random.standard_normal((own.regions - 1, nx))
        self._head = nx + objective.plant.nu  # a block begins with its goal state and effort
        # Goals and efforts are kept as offsets from the reference's.
        self._blocks = np.zeros((own.regions if self._regional else 1, structure.block.numel()))
        self._reference, self._state = np.zeros(self._head), np.zeros(nx)
        self._optimizer, self._curvature = self._build(settings), Curvature()
        self._loop = _loop_matrix(objective.plant, structure) if structure.memory.numel() else None
        self._radius = 0.0  # of that loop's slowest mode
        self._pause = 0  # plans until tuning goes on

    def retune(self, settings: Config) -> None:
        if settings.mpc.horizon != self._settings.mpc.horizon:
            self._optimizer = self._build(settings)
        if self._loop is not None and settings.cost != self._settings.cost:
            self._blocks[:] = 0.0  # design afresh, since tuning may not slow the loop
        if any(
            getattr(settings, s) != getattr(self._settings, s) for s in ("cost", "mpc", "policy")
        ):
            self._curvature = Curvature()
        self._settings = settings

    def candidate(self, now: MpcInput, settings: Config) -> np.ndarray:
        """The goal's block that these settings lead to. The running policy is left alone."""
        self._load(now, settings)
        block = self._first_blocks(now, settings)[0]
        block[: self._head] = self._at_rest
        return block

    def improve(self, now: MpcInput, knots_on: float, budget: float) -> Outcome:
        if not self._blocks.any():
            return self.search(now)
        self._load(now, self._settings)
        self._pause = max(self._pause - 1, 0)
        iterations = 0 if self._pause else self._settings.mpc.iterations
        outcome = self._solve(now, self._blocks, iterations, budget)
        # A compensator can turn unstable as the pose changes, too slowly for one horizon to show.
        return self.search(now) if self._radius > 1 else outcome

    def search(self, now: MpcInput) -> Outcome:
        self._load(now, self._settings)
        self._curvature = Curvature()
        try:
            first = self._first_blocks(now, self._settings)
        except ProblemError:  # no gain holds this pose
            return Outcome(Status.NOT_FINITE, 0, math.inf)
        return self._solve(now, first, FRESH_ITERATIONS, math.inf)

    def blocks(self, knots: int) -> np.ndarray:
        blocks = self._blocks.copy()
        blocks[:, : self._head] += self._reference
        return blocks

    def path(self) -> np.ndarray:
        """The present (x, u): such a policy plans no path."""
        return np.append(self._state, self._reference[len(self._state) :])[None]

    def _build(self, settings: Config) -> Optimizer:
        plant, mpc = self._objective.plant, settings.mpc
        models = np.tile(plant.parameters.values(dt=mpc.dt), (mpc.models, 1))
        problem = Problem(plant, self._objective.cost, self._draws, mpc.horizon, models=models)
        return Optimizer(problem, Policy(self._structure, self._blocks, mpc.dt), threads=1)

    def _spread(self, settings: Config) -> np.ndarray:
        names, keys = self._objective.robot.joint_names, ("position_spread", "velocity_spread")
        return np.hstack(
            [per_joint(f"policy.{k}", getattr(settings.policy, k), names) for k in keys]
        )

    def _load(self, now: MpcInput, settings: Config) -> None:
        optimizer, nx = self._optimizer, len(now.state)
        moving = now.references[0]
        resting = self._objective.resting(moving[: nx // 2], now.parameters)
        self._at_rest, error = resting[: self._head], now.state - moving[:nx]
        optimizer.starts[:] = resting[:nx] + error + self._draws * self._spread(settings)
        optimizer.reference[:], optimizer.weights[: len(now.weights)] = resting, now.weights
        optimizer.loop.cost.weights.assign(optimizer.weights, input_limit=now.limit)
        optimizer.models[:], optimizer.model_weights[:] = now.models, now.model_weights

    def _first_blocks(self, now: MpcInput, settings: Config) -> np.ndarray:
        optimizer, nx = self._optimizer, len(now.state)
        goal, effort = self._at_rest[:nx], self._at_rest[nx:]
        problem = Problem(
            self._objective.plant,
            self._objective.cost,
            goal + self._draws * self._spread(settings),
            settings.mpc.horizon,
            models=now.models,
            model_weights=now.model_weights,
            weights=now.weights,
            reference=optimizer.reference[0],
        )
        first = lqbr_policy(problem, self._structure, goal, effort).blocks
        blocks = np.tile(first, (len(self._blocks), 1))
        blocks[:, : self._head] = 0.0
        if self._regional:
            blocks[1:, :nx] = REGION_SPACING * self._centres * self._spread(settings)
            blocks[1:, nx : self._head] = blocks[1:, :nx] @ now.regulator.gain.T
        return blocks

    def _solve(self, now: MpcInput, blocks: np.ndarray, iterations: int, budget: float) -> Outcome:
        optimizer, began, head = self._optimizer, time.monotonic(), self._head
        optimizer.blocks[:] = blocks
        optimizer.blocks[:, :head] += self._at_rest
        if self._regional:  # a tuned effort in the goal's own region would move the goal
            optimizer.blocks[0, head : head + now.regulator.gain.size] = now.regulator.gain.ravel()
        solve = partial(
            optimizer.solve,
            tolerance=TOLERANCE,
            fixed_blocks=(0,) * self._regional,
            curvature=self._curvature,
        )
        before = optimizer.blocks.copy()
        # One iteration is made whatever the budget, or a slow host would never tune at all.
        solution = solve(max_iterations=min(iterations, 1))
        made, spent = 1, time.monotonic() - began
        if solution.status is Status.MAX_ITERATIONS and iterations > 1 and 2 * spent < budget:
            solution = solve(max_iterations=iterations - 1, time_budget=budget - 2 * spent)
            made += solution.iterations
        if solution.status is not Status.NOT_FINITE:
            self._blocks, self._state = solution.policy.blocks, now.state
            if self._loop is not None:
                self._keep_if_slowed(self._loop, before, now)
            self._blocks[:, :head] -= self._at_rest
            self._reference = now.references[0, :head]
        return Outcome(solution.status, made, solution.cost, time.monotonic() - began)

    def _keep_if_slowed(self, loop: ca.Function, old: np.ndarray, now: MpcInput) -> None:
        """The end cost ignores a policy's memory, so tuning could hide a growing mode in it."""

        def radius(blocks: np.ndarray) -> float:
            matrix = loop(old[0, : len(now.state)], blocks[0], now.parameters).full()
            return np.abs(np.linalg.eigvals(matrix)).max()

        self._radius = radius(self._blocks)
        if self._radius > math.exp(-SEEN_DECAY / self._settings.mpc.horizon) and (
            (before := radius(old)) < self._radius
        ):
            self._blocks, self._radius, self._pause = old, before, PAUSE


def _loop_matrix(plant: Plant, structure: Structure) -> ca.Function:
    """From (x, block, parameters): the closed loop's Jacobian in (x, memory), at empty memory."""
    state, memory = ca.vertcat(plant.x, structure.memory), structure.memory
    point = ca.jacobian(ca.vertcat(plant.x, structure.control), state)
    ahead = ca.substitute(plant.jacobian(), plant.u, structure.control) @ point
    matrix = ca.vertcat(ahead, ca.jacobian(structure.next_memory, state))
    matrix = ca.substitute(matrix, memory, ca.SX.zeros(memory.numel()))
    return ca.Function("loop", [plant.x, structure.block, plant.parameters.symbol], [matrix])
