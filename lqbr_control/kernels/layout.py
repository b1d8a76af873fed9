"""Names the fields of a flat vector, such as a message, a policy's block or a kernel's input."""

import math
from types import SimpleNamespace
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError

Shape = int | tuple[int, ...]


class Layout:
    """Says which columns of a flat vector hold each field.

    Fields lie one after another, in the order in which their shapes are given, and a matrix is
    stored by rows. A layout holds no numbers, so it can read any array or expression of its size.
    """

    def __init__(self, /, **shapes: Shape) -> None:
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.sizes: dict[str, int] = {}
        self.columns: dict[str, slice] = {}  # of the fields, and of the groups
        self.size = 0
        for name, shape in shapes.items():
            self.shapes[name] = shape if isinstance(shape, tuple) else (shape,)
            self.sizes[name] = size = math.prod(self.shapes[name])
            self.columns[name] = slice(self.size, self.size + size)
            self.size += size

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def extended(self, /, **shapes: Shape) -> "Layout":
        """A new layout with these fields at its end."""
        return Layout(**self.shapes, **shapes)

    def group(self, name: str, first: str, last: str) -> None:
        """Give one more name to all the fields from `first` to `last`."""
        self.columns[name] = slice(self.columns[first].start, self.columns[last].stop)

    def span(self, name: str) -> slice:
        """The columns of a field or a group."""
        if name not in self.columns:
            known = ", ".join(self.columns) or "none"
            raise ProblemError(f"No field is named {name!r}: there are {known}.")
        return self.columns[name]

    def view(self, rows: np.ndarray, name: str) -> np.ndarray:
        """A field in its own shape, of one row or of each of a stack. Writing changes the rows."""
        return rows[..., self.span(name)].reshape(*rows.shape[:-1], *self.shapes[name])

    def views(self, rows: np.ndarray) -> SimpleNamespace:
        """A flat view of each field and group, for loops that cannot afford a look-up."""
        return SimpleNamespace(**{name: rows[..., span] for name, span in self.columns.items()})

    def symbols(self, vector: ca.SX, name: str) -> ca.SX:
        """A field or a group of a symbolic column, as a column or a matrix."""
        entries = vector[self.span(name), 0]
        if len(self.shapes.get(name, ())) != 2:
            return entries
        rows, columns = self.shapes[name]
        return ca.reshape(entries, columns, rows).T  # CasADi fills by columns, and NumPy by rows

    def split(self, vector: ca.SX) -> SimpleNamespace:
        """The `symbols` of every field and group."""
        return SimpleNamespace(**{name: self.symbols(vector, name) for name in self.columns})

    def pack(self, count: int | None = None, /, **fields: ArrayLike) -> np.ndarray:
        """One new row, or a stack of `count`, that holds these fields and is otherwise zero."""
        rows = np.zeros(self.size if count is None else (count, self.size))
        for name, values in fields.items():
            self.view(rows, name)[...] = values
        return rows

    def in_order(self, /, **fields: Any) -> list[Any]:
        """These values in the order of the layout, ready to be concatenated."""
        return [fields[name] for name in self.shapes if name in fields]
