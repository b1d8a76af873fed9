"""The optimal path from each of many starts, with better solutions spreading between neighbours."""

from collections.abc import Iterator
from dataclasses import replace

import casadi as ca
import numpy as np

from lqbr_control.costs.cost import total
from lqbr_control.models.plant import nearest_turn
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.optimize.gradient.problem import require_room
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.status import Status

NEIGHBOURS = 12
SEEDS = 2  # A start is tried from the paths of this many neighbours, those of lowest value.
HANDOVERS = 3  # A path is handed to the goal's policy at up to this many approaches to the goal.
MAX_PASSES = 20
MIN_IMPROVEMENT = 0.01  # A value must fall by this fraction for its path to count as new.


class Paths:
    """The best path that iLQR has found from each start.

    `paths[i]` holds a time-varying policy's blocks from `starts[i]`, and costs `values[i]`.
    """

    def __init__(self, objective: Objective, starts: np.ndarray, scale: np.ndarray) -> None:
        """The model and cost are `objective`'s. `scale` weighs the first states in distances."""
        plant, cost = objective.problem.plant, objective.problem.cost
        horizon = objective.problem.horizon
        self.starts = starts
        self._scale = scale
        # Policy gradients hold every parameter constant, so these paths must too.
        self._ilqr = ilqr = TrajectoryOptimizer(replace(plant, scheduled=()), cost, horizon)
        ilqr.parameters[:] = objective.models[0]
        ilqr.reference[:] = objective.reference
        ilqr.weights[:] = objective.weights[: len(ilqr.weights)]
        size = ilqr.structure.layout.size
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
        size = len(self._scale)
        others, wraps = others[:, :size], self._ilqr.plant.wraps[:size]
        offsets = nearest_turn(state[:size], others, wraps) - others
        return ((offsets * self._scale) ** 2).sum(axis=1)

    def attempt(
        self,
        i: int,
        efforts: np.ndarray,
        states: np.ndarray | float = 0.0,
        gains: np.ndarray | float = 0.0,
    ) -> bool:
        """Optimize start i from this guess, keep the better path, and say if it is a new one."""
        ilqr, before = self._ilqr, self.values[i]
        ilqr.states[:-1], ilqr.efforts[:], ilqr.gains[:] = states, efforts, gains
        outcome = ilqr.solve(self.starts[i], tolerance=1e-4)
        if outcome.status is not Status.NOT_FINITE and outcome.cost < before:
            self.values[i], self.paths[i] = outcome.cost, ilqr.policy().blocks
        return self.values[i] + MIN_IMPROVEMENT * abs(self.values[i]) < before

    def cut_short(self, i: int, goal: np.ndarray, effort: np.ndarray, gain: np.ndarray) -> bool:
        """Hand path i to the goal's policy where that looks cheapest, and `attempt` the result.

        A path optimized from a poor guess often passes the goal and comes round again.
        """
        states, efforts, gains = (part.copy() for part in self.split(i))
        distances, size = self._distances(goal, states), len(goal)
        # These are the knots at which the distance has a local minimum.
        passing = np.flatnonzero(np.diff(np.sign(np.diff(distances))) > 0) + 1
        estimates = self.cost_so_far(i)[passing] + distances[passing] / 2
        promising = passing[estimates + MIN_IMPROVEMENT * abs(estimates) < self.values[i]]
        for k in promising[:HANDOVERS][::-1]:
            states[k:, :size], efforts[k:], gains[k:] = goal, effort, 0.0
            gains[k:, :, :size] = gain
            if self.attempt(i, efforts, states, gains):
                return True
        return False

    def spread(self, order: np.ndarray) -> Iterator[None]:
        """Seed starts from their neighbours until no path is new; yield after each attempt."""
        near = {i: self.nearest(self.starts[i])[1 : NEIGHBOURS + 1] for i in order}
        versions = np.zeros(len(order), int)  # counts each start's new paths
        tried = set()
        for _ in range(MAX_PASSES):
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
        """Views of path i's states, efforts and gains."""
        view, blocks = self._ilqr.structure.layout.view, self.paths[i]
        return view(blocks, "state"), view(blocks, "effort"), view(blocks, "gain")

    def cost_so_far(self, i: int) -> np.ndarray:
        """The cost of path i before each knot."""
        ilqr = self._ilqr
        states, efforts, _ = self.split(i)
        settings = ilqr.parameters, ilqr.weights, ilqr.reference[:-1].T
        stages = self._stage_costs(states.T, efforts.T, *settings).full().ravel()
        return np.cumsum(stages) - stages
