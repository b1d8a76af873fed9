"""Named run-time inputs of kernels: changing a value compiles nothing."""

from collections.abc import Iterator
from types import SimpleNamespace

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError


class Inputs:
    """One flat vector of symbols, with a name and a default for each stretch of it."""

    def __init__(self) -> None:
        self.symbol = ca.SX(0, 1)
        self._defaults = np.zeros(0)
        self._places: dict[str, tuple[slice, tuple[int, ...]]] = {}

    def __len__(self) -> int:
        return self._defaults.size

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __getitem__(self, name: str) -> ca.SX:
        """The symbols of that name: a column, or a matrix if the default is one."""
        where, shape = self._place(name)
        symbols = self.symbol[where.start : where.stop, 0]
        return ca.reshape(symbols, shape[1], shape[0]).T if len(shape) == 2 else symbols

    def add(self, name: str, default: ArrayLike) -> ca.SX:
        if name in self._places:
            raise ProblemError(f"There is already an input named {name!r}: choose another name.")
        values = np.asarray(default, dtype=float)
        self._places[name] = slice(len(self), len(self) + values.size), values.shape
        self._defaults = np.append(self._defaults, values)
        self.symbol = ca.vertcat(self.symbol, ca.SX.sym(name, values.size))
        return self[name]

    def copy(self) -> "Inputs":
        """The same symbols, to which more can be added without touching the original."""
        twin = Inputs()
        twin.symbol, twin._defaults, twin._places = self.symbol, self._defaults, dict(self._places)
        return twin

    def span(self, name: str) -> slice:
        return self._place(name)[0]

    def values(self, **changes: ArrayLike) -> np.ndarray:
        """A new flat vector of the defaults, with these changes."""
        values = self._defaults.copy()
        self.assign(values, **changes)
        return values

    def views(self, values: np.ndarray) -> SimpleNamespace:
        """Each name's stretch of a flat vector, for loops that cannot afford to look names up."""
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
