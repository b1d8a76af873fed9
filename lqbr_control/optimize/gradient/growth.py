"""Grows a `local` policy outward from the goal, as dynamic programming on sampled states.

Starts are taken in order of their optimal value. Where the policy's value exceeds that of a start's
optimal path, the path's local optimum u + K (x - state) becomes a region.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lqbr_control.errors import ProblemError, whole_number
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.optimize.gradient.optimizer import Optimizer, Progress, Solution
from lqbr_control.optimize.gradient.paths import Paths
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.time_varying import split_blocks
from lqbr_control.status import Status

MAX_REGIONS = 10_000
MAX_STARTS = 2000  # more are thinned evenly for growing, and all are used for tuning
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

    Growth aims for a mean cost of at most 1 + `slack` times that of optimizing each start alone.
    The first block, which holds the goal, then stays as it is.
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
        starts, shares = problem.start_rows(), problem.start_probabilities()
        chosen = np.flatnonzero(shares)
        chosen = chosen[:: -(-len(chosen) // MAX_STARTS)]
        self._shares, self._most, self._slack = shares[chosen] / shares[chosen].sum(), most, slack
        plain = Problem(
            problem.plant,
            problem.cost,
            np.tile(starts[0], (CANDIDATES, 1)),
            problem.horizon,
            models=problem.model_rows()[problem.model_probabilities().argmax()],
            weights=problem.weights,
            reference=problem.reference,
        )
        self._probe = Objective(plain, policy, threads=1)
        self.blocks, self._nu = self._probe.blocks, problem.plant.nu
        # The policy may read fewer states than a wrapped plant has.
        self._seen = (self.blocks.shape[1] - self._nu) // (self._nu + 2)
        self._paths = Paths(self._probe, starts[chosen], self.blocks[0, -self._seen :])

    def run(self) -> Iterator[float]:
        """Yield the mean cost, as last measured, after each piece of work."""
        paths, seen = self._paths, self._seen
        costs, outward = self._values(paths.starts), paths.nearest(self.blocks[0])
        best = float(self._shares @ costs), self.blocks
        goal, effort, gain = (
            part[0] for part in split_blocks(self.blocks[:1, :-seen], seen, self._nu)
        )
        for i in outward:
            self._seed_from_policy(i)
            paths.attempt(i, effort)  # the policy may be wild here
            while paths.cut_short(i, goal, effort, gain):
                yield best[0]
            yield best[0]
        yield from (best[0] for _ in paths.spread(outward))
        solved = np.isfinite(paths.values)
        # Half of the slack is shared, so that no regions go to starts that cost next to nothing.
        margins = self._slack * (paths.values + self._shares[solved] @ paths.values[solved]) / 2
        for _ in range(PASSES):
            before = len(self.blocks)
            for i in np.argsort(paths.values):
                if costs[i] > paths.values[i] + margins[i] and len(self.blocks) < self._most:
                    costs[i] = self._cover(i, margins[i])
                    yield float(self._shares @ costs)
            if len(self.blocks) == before:
                break
            costs = self._values(paths.starts)
            if self._shares @ costs <= best[0]:
                best = float(self._shares @ costs), self.blocks
        self.blocks = best[1]

    def _values(self, states: np.ndarray) -> np.ndarray:
        """The policy's cost from each state."""
        probe, found = self._probe, []
        for first in range(0, len(states), CANDIDATES):
            probe.starts = np.resize(states[first : first + CANDIDATES], probe.starts.shape)
            found.append(probe.costs())
        return np.nan_to_num(np.concatenate(found)[: len(states)], nan=DIVERGED, posinf=DIVERGED)

    def _seed_from_policy(self, i: int) -> None:
        self._probe.starts = self._paths.starts[i]
        self._paths.attempt(i, next(self._probe.audits()).controls[..., 0])

    def _cover(self, i: int, margin: float) -> float:
        """Add path i's sub-policies, latest first, until its start does well; return its cost."""
        paths, seen = self._paths, self._seen
        (states, efforts, gains), spent = paths.split(i), paths.spent(i)
        # Half the horizon at most: later gains are those of a loop that is about to end.
        span = min(np.searchsorted(spent, 0.99 * spent[-1]), len(spent) // 2)
        knots = np.linspace(0, span, CANDIDATES).round().astype(int)
        untried = np.ones(CANDIDATES, bool)
        while True:
            values = self._values(states[knots])
            bad = values > paths.values[i] - spent[knots] + margin
            if not (bad[0] and (bad & untried).any()) or len(self.blocks) >= self._most:
                return values[0]
            k = knots[bad & untried][-1]
            untried[knots == k] = False
            affine = states[k, :seen], efforts[k], gains[k, :, :seen].ravel()
            block = np.concatenate([*affine, self.blocks[0, -seen:]])
            self._probe.use_blocks(np.vstack([self.blocks, block]))
            self.blocks = self._probe.blocks
