"""Lagrange multipliers of path constraints, knot by knot along one trajectory."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from lqbr_control.costs.constraints import Constraint, add_constraints
from lqbr_control.costs.cost import Cost
from lqbr_control.kernels.function import BatchFunction
from lqbr_control.models.plant import Plant


class KnotMultipliers:
    """Adds the constraints' terms to the cost, with no penalty yet.

    Multipliers are shifts, in the last columns of a reference. A path has a row (x, u) a knot, and
    `shared` holds the plant's parameters and then the cost's weights.
    """

    def __init__(self, plant: Plant, cost: Cost, constraints: Sequence[Constraint]) -> None:
        first = len(cost.reference)
        residual, self.names, self._on_input = add_constraints(cost, plant, constraints, 0.0)
        row = ca.vertcat(plant.x, plant.u, cost.reference.symbol[first:])
        shared = ca.vertcat(plant.parameters.symbol, cost.weights.symbol)
        self._residual = BatchFunction("constraints", row, shared, residual)

    def update(self, path: np.ndarray, shifts: np.ndarray, shared: np.ndarray, step: float) -> None:
        """Move `shifts` that share of the way to their next estimate."""
        residual = self._outside(path, shifts, shared)
        residual[0] *= self._on_input  # no policy can move the first state
        shifts += step * (residual - shifts)

    def violations(self, path: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """The most by which the path breaks each of `names`."""
        return np.abs(self._outside(path, np.zeros((len(path), len(self.names))), shared)).max(0)

    def _outside(self, path: np.ndarray, shifts: np.ndarray, shared: np.ndarray) -> np.ndarray:
        residual = self._residual(np.concatenate([path, shifts], axis=1), shared)
        residual[-1, self._on_input] = 0.0  # the last knot has no input
        return residual
