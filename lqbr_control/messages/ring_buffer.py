"""Keeps the latest part of a signal in fixed memory."""

import numpy as np


class RingBuffer:
    """The last `rows` rows that were added."""

    def __init__(self, rows: int, columns: int) -> None:
        self._rows = np.zeros((rows, columns))
        self.count = 0  # of all rows ever added

    def add(self, row: np.ndarray) -> None:
        self._rows[self.count % len(self._rows)] = row
        self.count += 1

    def rows(self) -> np.ndarray:
        """A copy, oldest first."""
        return np.roll(self._rows[: self.count], -(self.count % len(self._rows)), axis=0)
