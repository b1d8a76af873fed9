"""Named run-time inputs of kernels: changing a value compiles nothing."""

from collections.abc import Iterator
from types import SimpleNamespace

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError


class Inputs:
    """One flat vector of symbols, with a name and a default for each part of it."""

    def __init__(self) -> None:
        self.symbol = ca.SX(0, 1)
        self._defaults = np.zeros(0)
        self._places: dict[str, tuple[slice, tuple[int, ...]]] = {}  # span and shape

    def __len__(self) -> int:
        return self._defaults.size

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __getitem__(self, name: str) -> ca.SX:
        """The symbols of that name: a column, or a matrix if the default is one."""
        where, shape = self._place(name)
        symbols = self.symbol[where.start : where.stop, 0]
        if len(shape) != 2:
            return symbols
        rows, columns = shape
        return ca.reshape(symbols, columns, rows).T  # CasADi fills by columns, and NumPy by rows

    def add(self, name: str, default: ArrayLike) -> ca.SX:
        """Append an input with the shape of its default, and return its symbols."""
        if name in self._places:
            raise ProblemError(f"There is already an input named {name!r}: choose another name.")
        values = np.asarray(default, dtype=float)
        self._places[name] = slice(len(self), len(self) + values.size), values.shape
        self._defaults = np.append(self._defaults, values)
        self.symbol = ca.vertcat(self.symbol, ca.SX.sym(name, values.size))
        return self[name]

    def copy(self) -> "Inputs":
        """The same symbols, to which more can be added without touching the original."""
        duplicate = Inputs()
        duplicate.symbol = self.symbol
        duplicate._defaults = self._defaults
        duplicate._places = dict(self._places)
        return duplicate

    def span(self, name: str) -> slice:
        """Where the input of that name lies in the flat vector."""
        where, _ = self._place(name)
        return where

    def values(self, **changes: ArrayLike) -> np.ndarray:
        """A new flat vector of the defaults, with these changes."""
        values = self._defaults.copy()
        self.assign(values, **changes)
        return values

    def views(self, values: np.ndarray) -> SimpleNamespace:
        """A view of each name's part of a flat vector, for loops that cannot afford a look-up."""
        return SimpleNamespace(**{name: values[self.span(name)] for name in self})

    def assign(self, values: np.ndarray, /, **changes: ArrayLike) -> None:
        """Write into a flat vector, or into each row of a stack of them."""
        for name, change in changes.items():
            where, shape = self._place(name)
            if len(shape) == 2:
                change = np.reshape(change, (*np.shape(change)[:-2], -1))
            try:
                values[..., where] = change
            except ValueError:
                raise ProblemError(
                    f"{name} takes one number or {where.stop - where.start}, "
                    f"but has shape {np.shape(change)}."
                ) from None

    def _place(self, name: str) -> tuple[slice, tuple[int, ...]]:
        if name not in self._places:
            raise ProblemError(f"No input is named {name!r}: there are {', '.join(self._places)}.")
        return self._places[name]
