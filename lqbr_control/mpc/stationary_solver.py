"""Receding-horizon solves of a policy that does not depend on time.

Such a policy regulates about the present reference. Its gains are optimized by policy gradient as
if that reference stood still, from initial states spread around the present error, on every model.
"""

import math
import time
from functools import partial

import numpy as np

from lqbr_control.config.config import Config, changes_cost
from lqbr_control.errors import ConfigError, ProblemError
from lqbr_control.kernels.kernel import padded
from lqbr_control.mpc.problem import MpcInput, MpcProblem
from lqbr_control.mpc.tuning import start_spread
from lqbr_control.optimize.gradient.first_policy import lqbr_policy
from lqbr_control.optimize.gradient.methods import Curvature
from lqbr_control.optimize.gradient.optimizer import Optimizer
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.optimize.linearization import LoopLinearizer
from lqbr_control.optimize.trajectory.optimizer import Outcome
from lqbr_control.policies.policy import Policy, Structure
from lqbr_control.status import Status

TOLERANCE = 1e-4  # of the predicted decrease, relative to the cost
COLD_START_ITERATIONS = 5
START_MULTIPLE = 8  # the default number of starts fills whole vector registers
VISIBLE_DECAY = 4.0  # time constants per horizon: the cost does not charge a slower mode in full
PAUSE = 50  # plans without tuning after a reverted step, since the next would be much the same
REGION_SPACING = 2.0  # spreads from the goal to the centres of a local policy's other regions


class StationarySolver:
    """The Solver of the linear, features, local and dynamic policies.

    A block begins with its operating point: a state and an effort. Between plans these are kept as
    offsets from the reference's, so that the policy moves along with the reference.
    """

    def __init__(self, problem: MpcProblem, structure: Structure, config: Config) -> None:
        self._problem = problem
        self._structure = structure
        self._config = config
        policy, nx = config.policy, problem.plant.nx
        if 0 < policy.starts <= nx:
            raise ConfigError(
                f"{policy.starts} starts leave gains on {nx} states undetermined: "
                f"raise policy.starts to {nx + 1} or more."
            )
        random = np.random.default_rng(0)
        draws = random.standard_normal((policy.starts or padded(nx + 1, START_MULTIPLE), nx))
        # These have exactly zero mean and unit covariance, so that no direction is favoured.
        orthonormal, _ = np.linalg.qr(draws - draws.mean(axis=0))
        self._unit_starts = orthonormal * np.sqrt(len(draws))
        self._unit_centres = random.standard_normal((policy.regions - 1, nx))
        self._has_regions = structure.distance is not None
        regions = policy.regions if self._has_regions else 1
        self._blocks = np.zeros((regions, structure.block.numel()))  # all zero before a design
        # The columns of (state, effort), in a block and in a row of references alike.
        self._operating_point = slice(structure.layout.span("effort").stop)
        self._reference_point = np.zeros(nx + problem.plant.nu)  # that of the latest plan
        self._resting_point = self._reference_point.copy()  # the same pose, but at rest
        self._state = np.zeros(nx)  # from which the latest plan was made
        self._optimizer = self._build_optimizer(config)
        self._curvature = Curvature()
        has_memory = structure.memory.numel() > 0
        self._closed_loop = LoopLinearizer(problem.plant, structure) if has_memory else None
        self._spectral_radius = 0.0  # of that closed loop
        self._paused_plans = 0

    def retune(self, config: Config) -> None:
        old = self._config
        if config.mpc.horizon != old.mpc.horizon:
            self._optimizer = self._build_optimizer(config)
        if self._closed_loop is not None and changes_cost(old, config):
            # Design afresh, because `_revert_if_slower` would refuse the way to a softer loop.
            self._blocks[:] = 0.0
        if changes_cost(old, config) or config.mpc != old.mpc or config.policy != old.policy:
            self._curvature = Curvature()
        self._config = config

    def candidate(self, now: MpcInput, config: Config) -> np.ndarray:
        self._load(now, config)
        goal_block, *_ = self._initial_blocks(now, config)
        goal_block[self._operating_point] = self._resting_point
        return goal_block

    def improve(self, now: MpcInput, elapsed_knots: float, budget: float) -> Outcome:
        if not self._blocks.any():
            return self.search(now)
        self._load(now, self._config)
        self._paused_plans = max(self._paused_plans - 1, 0)
        iterations = 0 if self._paused_plans else self._config.mpc.iterations
        outcome = self._solve(now, self._blocks, iterations, budget)
        # A compensator can turn unstable as the pose changes, too slowly for one horizon to show.
        return self.search(now) if self._spectral_radius > 1 else outcome

    def search(self, now: MpcInput) -> Outcome:
        self._load(now, self._config)
        self._curvature = Curvature()
        try:
            blocks = self._initial_blocks(now, self._config)
        except ProblemError:  # No gain holds this pose.
            return Outcome(Status.NOT_FINITE, 0, math.inf)
        return self._solve(now, blocks, COLD_START_ITERATIONS, math.inf)

    def blocks(self, knots: int) -> np.ndarray:
        blocks = self._blocks.copy()
        blocks[:, self._operating_point] += self._reference_point
        return blocks

    def path(self) -> np.ndarray:
        """Return only the present (x, u), since such a policy plans no path."""
        return np.append(self._state, self._reference_point[len(self._state) :])[None]

    def _build_optimizer(self, config: Config) -> Optimizer:
        plant, mpc = self._problem.plant, config.mpc
        models = np.tile(plant.parameters.values(dt=mpc.dt), (mpc.models, 1))
        problem = Problem(plant, self._problem.cost, self._unit_starts, mpc.horizon, models=models)
        return Optimizer(problem, Policy(self._structure, self._blocks, mpc.dt), threads=1)

    def _load(self, now: MpcInput, config: Config) -> None:
        """Set the optimizer to remove the present error, about a reference at rest."""
        optimizer, robot, nx = self._optimizer, self._problem.robot, len(now.state)
        reference_state = now.references[0, :nx]
        resting = self._problem.resting(reference_state[: robot.nq], now.parameters)
        self._resting_point = resting[self._operating_point]
        centre = resting[:nx] + (now.state - reference_state)
        optimizer.starts[:] = centre + self._unit_starts * start_spread(robot, config)
        optimizer.reference[:] = resting
        optimizer.weights[: len(now.weights)] = now.weights
        optimizer.loop.cost.weights.assign(optimizer.weights, input_limit=now.limit)
        optimizer.models[:] = now.models
        optimizer.model_weights[:] = now.model_weights

    def _initial_blocks(self, now: MpcInput, config: Config) -> np.ndarray:
        """Return the LQBR design at the resting reference, with operating points as offsets."""
        layout = self._structure.layout
        goal, effort = np.split(self._resting_point, [len(now.state)])
        spread = start_spread(self._problem.robot, config)
        problem = Problem(
            self._problem.plant,
            self._problem.cost,
            goal + self._unit_starts * spread,
            config.mpc.horizon,
            models=now.models,
            model_weights=now.model_weights,
            weights=now.weights,
            reference=self._optimizer.reference[0],
        )
        design = lqbr_policy(problem, self._structure, goal, effort)
        blocks = np.tile(design.blocks, (len(self._blocks), 1))
        blocks[:, self._operating_point] = 0.0
        if self._has_regions:  # The first region is the goal's, and the others lie around it.
            centres = REGION_SPACING * self._unit_centres * spread
            layout.view(blocks, "state")[1:] = centres
            layout.view(blocks, "effort")[1:] = centres @ now.regulator.gain.T
        return blocks

    def _solve(self, now: MpcInput, blocks: np.ndarray, iterations: int, budget: float) -> Outcome:
        began = time.monotonic()
        optimizer = self._optimizer
        optimizer.blocks[:] = blocks
        optimizer.blocks[:, self._operating_point] += self._resting_point
        fixed_blocks: tuple[int, ...] = ()
        if self._has_regions:
            # The goal's region keeps the regulator, since a tuned effort there would move the goal.
            self._structure.layout.view(optimizer.blocks, "gain")[0] = now.regulator.gain
            fixed_blocks = (0,)
        solve = partial(
            optimizer.solve,
            tolerance=TOLERANCE,
            fixed_blocks=fixed_blocks,
            curvature=self._curvature,
        )
        blocks_before = optimizer.blocks.copy()
        # One iteration is made whatever the budget, or a slow host would never tune at all.
        solution = solve(max_iterations=min(iterations, 1))
        iterations_made = 1
        # The rest must end one iteration's time before the budget does, so that none overruns it.
        time_left = budget - 2 * (time.monotonic() - began)
        if solution.status is Status.MAX_ITERATIONS and iterations > 1 and time_left > 0:
            solution = solve(max_iterations=iterations - 1, time_budget=time_left)
            iterations_made += solution.iterations
        if solution.status is not Status.NOT_FINITE:
            self._blocks = solution.policy.blocks
            if self._closed_loop is not None:
                self._revert_if_slower(self._closed_loop, blocks_before, now.parameters)
            self._blocks[:, self._operating_point] -= self._resting_point
            self._reference_point = now.references[0, self._operating_point]
            self._state = now.state
        return Outcome(solution.status, iterations_made, solution.cost, time.monotonic() - began)

    def _revert_if_slower(
        self, closed_loop: LoopLinearizer, old_blocks: np.ndarray, parameters: np.ndarray
    ) -> None:
        """Undo a step that slows a mode which the horizon is too short to charge in full.

        The end cost ignores a policy's memory, so tuning could hide a growing mode there.
        """
        (goal,) = self._structure.layout.view(old_blocks, "state")

        def spectral_radius(blocks: np.ndarray) -> float:
            (block,) = blocks
            return np.abs(np.linalg.eigvals(closed_loop(goal, block, parameters).A)).max()

        self._spectral_radius = spectral_radius(self._blocks)
        if self._spectral_radius <= math.exp(-VISIBLE_DECAY / self._config.mpc.horizon):
            return
        old_radius = spectral_radius(old_blocks)
        if old_radius < self._spectral_radius:
            self._blocks = old_blocks
            self._spectral_radius = old_radius
            self._paused_plans = PAUSE
