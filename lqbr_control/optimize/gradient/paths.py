"""The optimal path from each of many starts, with better solutions spreading between neighbours."""

from collections.abc import Iterator

import casadi as ca
import numpy as np

from lqbr_control.costs.cost import total
from lqbr_control.models.plant import nearest_turn
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.optimize.gradient.problem import require_room
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.policies.time_varying import split_blocks
from lqbr_control.status import Status

NEIGHBOURS = 12
SEEDS = 2  # the neighbours of least value
HANDOVERS = 3  # the earliest approaches to the goal that are tried
PASSES = 20
GAIN = 0.01  # a value must fall by this share for its path to count as new


class Paths:
    """`paths[i]` is a time-varying policy's blocks from `starts[i]`, and costs `values[i]`."""

    def __init__(self, objective: Objective, starts: np.ndarray, scale: np.ndarray) -> None:
        """The model and cost are `objective`'s. `scale` weighs the first states in distances."""
        plant, cost, horizon = (
            objective.problem.plant,
            objective.problem.cost,
            len(objective.reference) - 1,
        )
        self.starts, self._scale, self._sizes = starts, scale, (plant.nx, plant.nu)
        self._alone = alone = TrajectoryOptimizer(plant, cost, horizon)
        alone.parameters[:], alone.reference[:] = objective.models[0], objective.reference
        alone.weights[:] = objective.weights[: len(alone.weights)]
        size = alone.structure.block.numel()
        require_room("Every start's path", len(starts) * horizon * size, "grow from fewer starts")
        self.paths = np.zeros((len(starts), horizon, size))
        self.values = np.full(len(starts), np.inf)
        inputs = [plant.x, plant.u, plant.parameters.symbol, cost.weights.symbol]
        stage = ca.Function("stage", [*inputs, cost.reference.symbol], [total(cost.stage)])
        self._stage_costs = stage.map(horizon)

    def nearest(self, state: np.ndarray) -> np.ndarray:
        """The starts' indices, in order of distance from `state`."""
        return np.argsort(self._distances(state, self.starts))

    def _distances(self, state: np.ndarray, others: np.ndarray) -> np.ndarray:
        seen = len(self._scale)
        others, wraps = others[:, :seen], self._alone.plant.wraps[:seen]
        offsets = nearest_turn(state[:seen], others, wraps) - others
        return ((offsets * self._scale) ** 2).sum(axis=1)

    def attempt(
        self,
        i: int,
        efforts: np.ndarray,
        states: np.ndarray | float = 0.0,
        gains: np.ndarray | float = 0.0,
    ) -> bool:
        """Optimize start i from this guess, keep the better path, and say if it is a new one."""
        alone, before = self._alone, self.values[i]
        alone.states[:-1], alone.efforts[:], alone.gains[:] = states, efforts, gains
        outcome = alone.solve(self.starts[i], tolerance=1e-4)
        if outcome.status is not Status.NOT_FINITE and outcome.cost < before:
            self.values[i], self.paths[i] = outcome.cost, alone.policy().blocks
        return self.values[i] + GAIN * abs(self.values[i]) < before

    def cut_short(self, i: int, goal: np.ndarray, effort: np.ndarray, gain: np.ndarray) -> bool:
        """Hand path i to the goal's policy where that looks cheapest, and `attempt` the result.

        A path optimized from a poor guess often passes the goal and comes round again.
        """
        states, efforts, gains = (part.copy() for part in self.split(i))
        distances, seen = self._distances(goal, states), len(goal)
        passing = np.flatnonzero(np.diff(np.sign(np.diff(distances))) > 0) + 1
        estimates = self.spent(i)[passing] + distances[passing] / 2
        promising = passing[estimates + GAIN * abs(estimates) < self.values[i]]
        for k in promising[:HANDOVERS][::-1]:
            states[k:, :seen], efforts[k:], gains[k:] = goal, effort, 0.0
            gains[k:, :, :seen] = gain
            if self.attempt(i, efforts, states, gains):
                return True
        return False

    def spread(self, order: np.ndarray) -> Iterator[None]:
        """Seed starts from their neighbours until no path is new; yield after each attempt."""
        near = {i: self.nearest(self.starts[i])[1 : NEIGHBOURS + 1] for i in order}
        versions, tried = np.zeros(len(order), int), set()
        for _ in range(PASSES):
            before = versions.sum()
            for i in order:
                for j in near[i][np.argsort(self.values[near[i]])[:SEEDS]]:
                    if self.values[j] < self.values[i] and (i, j, versions[j]) not in tried:
                        tried.add((i, j, versions[j]))
                        states, efforts, gains = self.split(j)
                        versions[i] += self.attempt(i, efforts, states, gains)
                        yield
            if versions.sum() == before:
                return

    def split(self, i: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return split_blocks(self.paths[i], *self._sizes)

    def spent(self, i: int) -> np.ndarray:
        """The cost of path i before each knot."""
        alone, (states, efforts, _) = self._alone, self.split(i)
        given = alone.parameters, alone.weights, alone.reference[:-1].T
        stages = self._stage_costs(states.T, efforts.T, *given).full().ravel()
        return np.cumsum(stages) - stages
