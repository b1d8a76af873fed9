"""Grows a `local` policy outward from the goal, as dynamic programming on sampled states.

Each start is optimized alone, from the present policy and from its neighbours' optimal paths. Where
the policy's value exceeds the best path's, that path's local optimum u + K (x - state) is added.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import casadi as ca
import numpy as np

from lqbr_control.costs.cost import total
from lqbr_control.descent.status import Status
from lqbr_control.errors import ProblemError
from lqbr_control.models.plant import nearest_turn
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.optimize.gradient.optimizer import Optimizer, Progress, Solution
from lqbr_control.optimize.gradient.problem import Problem, whole_number
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.time_varying import split_blocks

MAX_REGIONS = 10_000
NEIGHBOURS = 6  # sub-policies whose paths may seed a start
SEEDS = 3  # of those, the ones of least value
CANDIDATES = 32  # knots of a path at which the policy is tested
DIVERGED = 1e300  # a cost; finite, so that a start without weight counts for nothing
PASSES = 6  # a new region can spoil an earlier start


def optimize_policy(
    problem: Problem,
    policy: Policy,
    *,
    threads: int | None = None,
    max_regions: int = 500,
    slack: float = 0.05,
    **options: Any,
) -> Solution:
    """`Optimizer.solve` with these options, after growing a `local` policy to `max_regions`.

    Growth aims for every start to cost at most 1 + `slack` times its own optimum. Its first block,
    which holds the goal, then stays as it is.
    """
    whole_number("max_regions", max_regions, 1, MAX_REGIONS)
    if not slack >= 0:
        raise ProblemError(f"slack must be 0 or more: got {slack!r}.")
    optimizer = Optimizer(problem, policy, threads)
    if policy.structure.name != "local" or len(policy.blocks) >= max_regions:
        return optimizer.solve(**options)
    idle: dict[str, Any] = options | {"max_iterations": 0}
    optimizer.solve(**idle)  # refuses bad options before the long part
    optimizer.reset_multipliers()
    deadline = time.monotonic() + options.pop("time_budget", math.inf)
    progress: Callable[[Progress], None] | None = options.get("progress")
    growth = _Growth(problem, policy, max_regions, slack)
    try:
        for cost in growth.run():
            if progress:
                progress(Progress(0, cost, len(growth.blocks)))
            if time.monotonic() >= deadline:
                break
    except KeyboardInterrupt:
        optimizer.use_blocks(growth.blocks)
        return replace(optimizer.solve(max_iterations=0), status=Status.INTERRUPTED)
    optimizer.use_blocks(growth.blocks)
    options.setdefault("fixed_blocks", (0,) if len(growth.blocks) > 1 else ())
    return optimizer.solve(time_budget=max(deadline - time.monotonic(), 0.0), **options)


class _Growth:
    """Works on the heaviest model, without noise, constraints or discount."""

    def __init__(self, problem: Problem, policy: Policy, most: int, slack: float) -> None:
        plant, cost, self._most, self._slack = problem.plant, problem.cost, most, slack
        self._starts, self._shares = problem.start_rows(), problem.shares()[0]
        self._probe = probe = Objective(
            Problem(
                plant,
                cost,
                np.tile(self._starts[0], (CANDIDATES, 1)),
                problem.horizon,
                models=problem.model_rows()[problem.shares()[1].argmax()],
                weights=problem.weights,
                reference=problem.reference,
            ),
            policy,
            threads=1,
        )
        self.blocks = probe.blocks
        self._alone = alone = TrajectoryOptimizer(plant, cost, problem.horizon)
        alone.parameters[:], alone.weights[:] = probe.models[0], problem.weight_values()
        alone.reference[:] = probe.reference
        inputs = [plant.x, plant.u, plant.parameters.symbol, cost.weights.symbol]
        stage = ca.Function("stage", [*inputs, cost.reference.symbol], [total(cost.stage)])
        self._stage_costs = stage.map(problem.horizon)
        # The policy may read fewer states than a wrapped plant has.
        self._seen = (self.blocks.shape[1] - plant.nu) // (plant.nu + 2)
        self._paths: dict[int, tuple[float, np.ndarray]] = {}  # a region's value and timed blocks

    def run(self) -> Iterator[float]:
        """Yield the mean cost, as last measured, after each start that is worked on."""
        outward = np.argsort([self._distances(start)[0] for start in self._starts])
        costs, optima = self._values(self._starts), np.zeros(len(outward))
        best = self._shares @ costs, self.blocks
        for _ in range(PASSES):
            before = len(self.blocks)
            for i in outward:
                served = optima[i] > 0 and costs[i] <= (1 + self._slack) * optima[i]
                if served or len(self.blocks) >= self._most:
                    continue
                optima[i], path = self._best_path(self._starts[i])
                if math.isfinite(optima[i]):
                    costs[i] = self._cover(optima[i], path)
                yield float(self._shares @ costs)
            if len(self.blocks) == before:
                break
            costs = self._values(self._starts)
            if self._shares @ costs <= best[0]:
                best = self._shares @ costs, self.blocks
        self.blocks = best[1]

    def _values(self, states: np.ndarray) -> np.ndarray:
        found = []
        for first in range(0, len(states), CANDIDATES):
            self._probe.starts[:] = np.resize(
                states[first : first + CANDIDATES], self._probe.starts.shape
            )
            found.append(self._probe.costs())
        return np.nan_to_num(np.concatenate(found)[: len(states)], nan=DIVERGED, posinf=DIVERGED)

    def _distances(self, state: np.ndarray) -> np.ndarray:
        seen = self._seen
        centres, wraps = self.blocks[:, :seen], self._alone.plant.wraps[:seen]
        offsets = nearest_turn(state[:seen], centres, wraps) - centres
        return ((offsets * self.blocks[:, -seen:]) ** 2).sum(axis=1)

    def _best_path(self, start: np.ndarray) -> tuple[float, np.ndarray]:
        alone, nx, nu = self._alone, self._alone.plant.nx, self._alone.plant.nu
        self._probe.starts[:] = start
        _, _, states, out = next(self._probe.audits())
        own = np.zeros((alone.horizon, nx + nu + nu * nx))
        own[:, :nx], own[:, nx : nx + nu] = states[:-1, :nx, 0], out[:-1, :nu, 0]
        near = np.argsort(self._distances(start))[:NEIGHBOURS]
        known = sorted((self._paths[i] for i in near if i in self._paths), key=lambda path: path[0])
        best = math.inf, own
        idle = np.zeros_like(own)  # the policy's own rollout can be wild, far from the goal
        idle[:, nx : nx + nu] = self.blocks[0, self._seen : self._seen + nu]
        for seed in [np.nan_to_num(own), idle, *(path for _, path in known[:SEEDS])]:
            knots = np.minimum(np.arange(alone.horizon), len(seed) - 1)
            alone.states[:-1], alone.efforts[:], alone.gains[:] = split_blocks(seed[knots], nx, nu)
            outcome = alone.solve(start, tolerance=1e-5)
            if outcome.status is not Status.NOT_FINITE and outcome.cost < best[0]:
                best = outcome.cost, alone.policy().blocks
        return best

    def _cover(self, optimum: float, path: np.ndarray) -> float:
        """Add the path's sub-policies, latest first, until its start does well; return its cost."""
        alone, seen = self._alone, self._seen
        states, efforts, gains = split_blocks(path, alone.plant.nx, alone.plant.nu)
        given = alone.parameters, alone.weights, alone.reference[:-1].T
        stages = self._stage_costs(states.T, efforts.T, *given).full().ravel()
        spent = np.cumsum(stages) - stages
        # Half the horizon at most: later gains are those of a loop that is about to end.
        span = min(np.searchsorted(spent, 0.99 * spent[-1]), alone.horizon // 2)
        knots = np.linspace(0, span, CANDIDATES).round().astype(int)
        untried = np.ones(CANDIDATES, bool)
        while True:
            values = self._values(states[knots])
            bad = values > optimum - spent[knots] + self._slack * optimum
            if not (bad[0] and (bad & untried).any()) or len(self.blocks) >= self._most:
                return values[0]
            k = knots[bad & untried][-1]
            untried[knots == k] = False
            block = [
                states[k, :seen],
                efforts[k],
                gains[k, :, :seen].ravel(),
                self.blocks[0, -seen:],
            ]
            self._paths[len(self.blocks)] = optimum - spent[k], path[k:]
            self._probe.use_blocks(np.vstack([self.blocks, np.concatenate(block)]))
            self.blocks = self._probe.blocks
