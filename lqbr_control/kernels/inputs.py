"""Named run-time inputs of kernels: changing a value compiles nothing."""

from collections.abc import Iterator
from types import SimpleNamespace

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError
from lqbr_control.kernels.layout import Layout


class Inputs:
    """One flat vector of symbols, with a name and a default for each part of it."""

    def __init__(self) -> None:
        self.symbol = ca.SX(0, 1)
        self._defaults = np.zeros(0)
        self._layout = Layout()

    def __len__(self) -> int:
        return self._defaults.size

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.shapes)

    def __getitem__(self, name: str) -> ca.SX:
        """The symbols of that name: a column, or a matrix if the default is one."""
        return self._layout.symbols(self.symbol, name)

    def add(self, name: str, default: ArrayLike) -> ca.SX:
        """Append an input with the shape of its default, and return its symbols."""
        if name in self._layout:
            raise ProblemError(f"There is already an input named {name!r}: choose another name.")
        values = np.asarray(default, dtype=float)
        self._layout = self._layout.extended(**{name: values.shape})
        self._defaults = np.append(self._defaults, values)
        self.symbol = ca.vertcat(self.symbol, ca.SX.sym(name, values.size))
        return self[name]

    def copy(self) -> "Inputs":
        """The same symbols, to which more can be added without touching the original."""
        duplicate = Inputs()
        duplicate.symbol = self.symbol
        duplicate._defaults = self._defaults
        duplicate._layout = self._layout
        return duplicate

    def span(self, name: str) -> slice:
        """Where the input of that name lies in the flat vector."""
        return self._layout.span(name)

    def values(self, **changes: ArrayLike) -> np.ndarray:
        """A new flat vector of the defaults, with these changes."""
        values = self._defaults.copy()
        self.assign(values, **changes)
        return values

    def views(self, values: np.ndarray) -> SimpleNamespace:
        """A view of each name's part of a flat vector, for loops that cannot afford a look-up."""
        return self._layout.views(values)

    def assign(self, values: np.ndarray, /, **changes: ArrayLike) -> None:
        """Write into a flat vector, or into each row of a stack of them."""
        for name, change in changes.items():
            where = self._layout.span(name)
            if len(self._layout.shapes[name]) == 2:
                change = np.reshape(change, (*np.shape(change)[:-2], -1))
            try:
                values[..., where] = change
            except ValueError:
                raise ProblemError(
                    f"{name} takes one number or {where.stop - where.start}, "
                    f"but has shape {np.shape(change)}."
                ) from None
