"""Lagrange multipliers of path constraints, knot by knot along one trajectory."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from lqbr_control.costs.constraints import Constraint, add_constraints
from lqbr_control.costs.cost import Cost
from lqbr_control.kernels.function import BatchFunction
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.augmented_lagrangian import drop_unreachable, update_shifts
from lqbr_control.optimize.trajectory.schedule import Schedule


class KnotMultipliers:
    """The multiplier update of one trajectory. Building it adds the constraints' terms to the cost.

    Their penalties begin at zero, and their shifts are the last columns of the cost's reference.
    A `path` is that of `TrajectoryOptimizer.path`. `settings` holds the plant's parameters and then
    the cost's weights.
    """

    def __init__(self, plant: Plant, cost: Cost, constraints: Sequence[Constraint]) -> None:
        first_shift = len(cost.reference)
        residual, self.names, self.on_input = add_constraints(cost, plant, constraints, 0.0)
        schedule = Schedule(plant)
        row = ca.vertcat(plant.x, plant.u, schedule.symbol, cost.reference.symbol[first_shift:])
        settings = ca.vertcat(schedule.constant_parameters, cost.weights.symbol)
        self._residual = BatchFunction("constraints", row, settings, residual)

    def update(
        self, path: np.ndarray, shifts: np.ndarray, settings: np.ndarray, step: float
    ) -> np.ndarray:
        """Move `shifts` the fraction `step` toward their next estimate, and return the change."""
        residuals = self.residuals(path, shifts, settings)
        drop_unreachable(residuals, self.on_input)
        return update_shifts(shifts, residuals, step)

    def violations(self, path: np.ndarray, settings: np.ndarray) -> np.ndarray:
        """The maximum by which the path, its first state included, breaks each of `names`."""
        residuals = self.residuals(path, np.zeros((len(path), len(self.names))), settings)
        residuals[-1, self.on_input] = 0.0  # The last knot has no input.
        return np.abs(residuals).max(axis=0)

    def residuals(self, path: np.ndarray, shifts: np.ndarray, settings: np.ndarray) -> np.ndarray:
        """How far each value plus its shift is out of bounds. The next call overwrites this."""
        return self._residual(np.concatenate([path, shifts], axis=1), settings)
