"""A kernel's arguments, and how each lies in memory across the W lanes of a vector."""

from dataclasses import dataclass
from enum import Enum

import casadi as ca


class Layout(Enum):
    SHARED = "shared"  # (size,): every lane reads the same values; as an output, lane 0
    LANES = "lanes"  # (size, W): one vector a value, which needs no shuffling
    ROWS = "rows"  # (W, size): one contiguous record a lane


@dataclass(frozen=True)
class Port:
    """Symbols to read or expressions to write. A matrix is flattened by rows, as in NumPy."""

    expression: ca.SX
    layout: Layout

    @property
    def column(self) -> ca.SX:
        return ca.vec(ca.SX(self.expression).T)

    def size(self, width: int) -> int:
        """In doubles."""
        return self.expression.numel() * (1 if self.layout is Layout.SHARED else width)


def shared(expression: ca.SX) -> Port:
    return Port(expression, Layout.SHARED)


def lanes(expression: ca.SX) -> Port:
    return Port(expression, Layout.LANES)


def rows(expression: ca.SX) -> Port:
    return Port(expression, Layout.ROWS)
