"""Names for the parts of a policy's block, the flat vector that holds one sub-policy's numbers."""

import math

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError


class BlockLayout:
    """The names and shapes of a block's parts, in order. A matrix is stored by rows.

    Unlike `Inputs`, a layout owns no symbols, so it can read any array or expression of its size.
    """

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        self.shapes = shapes
        self.size = 0
        self._spans: dict[str, slice] = {}
        for name, shape in shapes.items():
            self._spans[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def extended(self, **shapes: tuple[int, ...]) -> "BlockLayout":
        """A new layout with these parts at its end."""
        return BlockLayout(**self.shapes, **shapes)

    def span(self, name: str) -> slice:
        """Where the part lies in a block."""
        if name not in self._spans:
            known = ", ".join(self._spans) or "none"
            raise ProblemError(f"The block has no part named {name!r}: its parts are {known}.")
        return self._spans[name]

    def view(self, blocks: np.ndarray, name: str) -> np.ndarray:
        """The part, in its own shape, of one block or of each of a stack. Writing changes them."""
        return blocks[..., self.span(name)].reshape(*blocks.shape[:-1], *self.shapes[name])

    def symbols(self, block: ca.SX, name: str) -> ca.SX:
        """The part of a symbolic block, as a column or a matrix."""
        entries = block[self.span(name), 0]
        if len(self.shapes[name]) < 2:
            return entries
        rows, columns = self.shapes[name]
        return ca.reshape(entries, columns, rows).T

    def pack(self, count: int | None = None, /, **parts: ArrayLike) -> np.ndarray:
        """One new block, or a stack of `count`, that holds these parts and is otherwise zero."""
        blocks = np.zeros(self.size if count is None else (count, self.size))
        for name, values in parts.items():
            self.view(blocks, name)[...] = values
        return blocks


def affine_layout(nx: int, nu: int) -> BlockLayout:
    """The block of u = effort + gain (x - state), which a knot and a regulator both have."""
    return BlockLayout(state=(nx,), effort=(nu,), gain=(nu, nx))
