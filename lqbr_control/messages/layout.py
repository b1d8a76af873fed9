"""Flat arrays of numbers with a name for each field, which is how all messages are sent."""

import itertools
from types import SimpleNamespace
from typing import Any

import numpy as np


class Layout:
    """Says which columns of a flat array hold each field.

    Fields lie one after another, in the order in which their sizes are given.
    """

    def __init__(self, **sizes: int) -> None:
        self.sizes, self.size = sizes, sum(sizes.values())
        ends = itertools.accumulate(sizes.values())
        self.columns = {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
        }

    def group(self, name: str, first: str, last: str) -> None:
        """Give one more name to all the fields from `first` to `last`."""
        self.columns[name] = slice(self.columns[first].start, self.columns[last].stop)

    def views(self, rows: np.ndarray) -> SimpleNamespace:
        """A view of each field and group, for one row (size,) or for a stack (count, size)."""
        return SimpleNamespace(**{name: rows[..., span] for name, span in self.columns.items()})

    def split(self, vector: Any) -> SimpleNamespace:
        """The same for a CasADi column."""
        return SimpleNamespace(**{name: vector[span] for name, span in self.columns.items()})

    def in_order(self, **fields: Any) -> list[Any]:
        """These values in the order of the layout, ready to be concatenated."""
        return [fields[name] for name in self.sizes if name in fields]


class Message:
    """A message between the nodes. `numbers` is what is sent, and `fields` has views of it."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.columns = layout, layout.columns
        self.numbers = np.zeros(layout.size)
        self.fields = layout.views(self.numbers)

    def field(self, first: str, last: str | None = None) -> np.ndarray:
        """A view of one field, or of all from `first` to `last`."""
        return self.numbers[self.columns[first].start : self.columns[last or first].stop]

    def load(self, numbers: np.ndarray) -> bool:
        """Copy these numbers in, unless they are malformed. Return whether they were taken."""
        valid = len(numbers) == len(self.numbers) and self._is_valid(numbers)
        if valid:
            self.numbers[:] = numbers
        return valid

    def _is_valid(self, numbers: np.ndarray) -> bool:
        return bool(np.isfinite(numbers).all())


class Scalar:
    """A message's field of one number, as an attribute of the given type."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, message: Message, owner: type) -> Any:
        return self._kind(message.numbers.item(message.columns[self._name].start))

    def __set__(self, message: Message, value: float) -> None:
        message.numbers[message.columns[self._name].start] = value
