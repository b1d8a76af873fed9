"""A kernel's arguments, and how each lies in memory across the W lanes of a vector."""

from dataclasses import dataclass
from enum import Enum

import casadi as ca


class LaneLayout(Enum):
    """How the values of one argument lie in memory, for W lanes."""

    SHARED = "shared"  # (size,): every lane reads the same values; as an output, lane 0
    LANES = "lanes"  # (size, W): one vector per value, which needs no shuffling
    ROWS = "rows"  # (W, size): one contiguous record per lane


@dataclass(frozen=True)
class Port:
    """One argument of a kernel: symbols to read, or expressions to write.

    A matrix is flattened by rows, as in NumPy.
    """

    expression: ca.SX
    layout: LaneLayout

    @property
    def column(self) -> ca.SX:
        return ca.vec(ca.SX(self.expression).T)

    def size(self, width: int) -> int:
        """The number of doubles in this port's buffer."""
        return self.expression.numel() * (1 if self.layout is LaneLayout.SHARED else width)


def shared(expression: ca.SX) -> Port:
    return Port(expression, LaneLayout.SHARED)


def lanes(expression: ca.SX) -> Port:
    return Port(expression, LaneLayout.LANES)


def rows(expression: ca.SX) -> Port:
    return Port(expression, LaneLayout.ROWS)
