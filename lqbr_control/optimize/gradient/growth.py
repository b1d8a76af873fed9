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
from lqbr_control.status import Status

MAX_REGIONS = 10_000
MAX_STARTS = 2000  # Growth thins any more than this evenly, and tuning uses them all.
CANDIDATES = 32  # knots of a path at which the policy is tested
DIVERGED = 1e300  # This cost is finite, so that a start without weight counts for nothing.
MAX_PASSES = 6  # A new region can spoil an earlier start.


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
    no_steps: dict[str, Any] = options | {"max_iterations": 0}
    optimizer.solve(**no_steps)  # This refuses bad options before the long part.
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
    """The growth of one policy, on the likeliest model, without noise, constraints or discount."""

    def __init__(self, problem: Problem, policy: Policy, max_regions: int, slack: float) -> None:
        starts, probabilities = problem.start_rows(), problem.start_probabilities()
        chosen = np.flatnonzero(probabilities)
        chosen = chosen[:: math.ceil(len(chosen) / MAX_STARTS)]
        self._probabilities = probabilities[chosen] / probabilities[chosen].sum()
        self._max_regions = max_regions
        self._slack = slack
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
        self.blocks = self._probe.blocks
        self._layout = policy.structure.layout
        self._scale = self._layout.view(self.blocks[0], "scale").copy()
        self._paths = Paths(self._probe, starts[chosen], self._scale)

    def run(self) -> Iterator[float]:
        """Yield the mean cost, as last measured, after each piece of work."""
        paths = self._paths
        goal, effort, gain = (
            self._layout.view(self.blocks[0], name) for name in ("state", "effort", "gain")
        )
        costs = self._values(paths.starts)
        best_cost, best_blocks = float(self._probabilities @ costs), self.blocks
        outward = paths.nearest(goal)
        for i in outward:
            self._seed_from_policy(i)
            paths.attempt(i, effort)  # A second guess, since the policy may diverge here.
            while paths.cut_short(i, goal, effort, gain):
                yield best_cost
            yield best_cost
        yield from (best_cost for _ in paths.spread(outward))
        solved = np.isfinite(paths.values)
        # Half of the slack is relative to the mean, so that no region goes to a very cheap start.
        margins = (
            self._slack * (paths.values + self._probabilities[solved] @ paths.values[solved]) / 2
        )
        for _ in range(MAX_PASSES):
            before = len(self.blocks)
            for i in np.argsort(paths.values):
                if costs[i] > paths.values[i] + margins[i] and len(self.blocks) < self._max_regions:
                    costs[i] = self._cover(i, margins[i])
                    yield float(self._probabilities @ costs)
            if len(self.blocks) == before:
                break
            costs = self._values(paths.starts)
            if self._probabilities @ costs <= best_cost:
                best_cost, best_blocks = float(self._probabilities @ costs), self.blocks
        self.blocks = best_blocks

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
        paths = self._paths
        states, efforts, gains = paths.split(i)
        spent = paths.cost_so_far(i)
        size = len(self._scale)  # The policy may read fewer states than a wrapped plant has.
        # Regions come from the horizon's first half, since later gains expect the loop to end.
        span = min(np.searchsorted(spent, 0.99 * spent[-1]), len(spent) // 2)
        knots = np.linspace(0, span, CANDIDATES).round().astype(int)
        untried = np.ones(CANDIDATES, bool)
        while True:
            values = self._values(states[knots])
            too_costly = values > paths.values[i] - spent[knots] + margin
            if (
                not (too_costly[0] and (too_costly & untried).any())
                or len(self.blocks) >= self._max_regions
            ):
                return values[0]
            k = knots[too_costly & untried][-1]
            untried[knots == k] = False
            block = self._layout.pack(
                state=states[k, :size],
                effort=efforts[k],
                gain=gains[k, :, :size],
                scale=self._scale,
            )
            self._probe.use_blocks(np.vstack([self.blocks, block]))
            self.blocks = self._probe.blocks
