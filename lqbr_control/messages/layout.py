"""A message between the nodes: one flat array of numbers, with a name for each stretch of it."""

import itertools
from typing import Any

import numpy as np


class Message:
    """`numbers` is what is sent. A subclass keeps views of it, which `field` gives by name."""

    def __init__(self, **sizes: int) -> None:
        ends = itertools.accumulate(sizes.values())
        self.columns = {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
        }
        self.numbers = np.zeros(sum(sizes.values()))

    def field(self, first: str, last: str | None = None) -> np.ndarray:
        """A view of one field, or of all from `first` to `last`."""
        return self.numbers[self.columns[first].start : self.columns[last or first].stop]

    def load(self, numbers: np.ndarray) -> bool:
        """Become this message, unless it is malformed."""
        if valid := len(numbers) == len(self.numbers) and self._is_valid(numbers):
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
