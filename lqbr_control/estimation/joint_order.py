"""Sorts a driver's readings, which may name any joints in any order, into the model's order."""

import math
from collections.abc import Sequence

import numpy as np

MAX_CACHED_ORDERS = 32


class JointOrder:
    """Writes readings into the arrays `position` and `velocity`, with NaN for the missing ones."""

    def __init__(self, joint_names: list[str], position: np.ndarray, velocity: np.ndarray) -> None:
        self._joint_names = joint_names
        self._position = position
        self._velocity = velocity
        self._orders: dict[tuple[str, ...], tuple[np.ndarray, np.ndarray]] = {}

    def write(
        self, names: Sequence[str], positions: Sequence[float], velocities: Sequence[float]
    ) -> bool:
        """Take one position per name, and perhaps a velocity. Return whether any joint is ours."""
        has_velocities = len(velocities) == len(names)
        if names == self._joint_names:
            self._position[:] = positions
            self._velocity[:] = velocities if has_velocities else math.nan
            return True
        in_model, in_message = self._indices(tuple(names))
        if not in_model.size:
            return False
        self._position[:] = self._velocity[:] = math.nan
        self._position[in_model] = np.asarray(positions)[in_message]
        if has_velocities:
            self._velocity[in_model] = np.asarray(velocities)[in_message]
        return True

    def _indices(self, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Where the joints that both name stand in the model, and where in the message."""
        if names not in self._orders:
            if len(self._orders) >= MAX_CACHED_ORDERS:
                self._orders.clear()
            common = [name for name in self._joint_names if name in names]
            in_model = np.array([self._joint_names.index(name) for name in common], int)
            in_message = np.array([names.index(name) for name in common], int)
            self._orders[names] = in_model, in_message
        return self._orders[names]
