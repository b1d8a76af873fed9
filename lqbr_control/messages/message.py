"""The base of the messages that are sent at every tick: one flat array, with named fields."""

from typing import Any

import numpy as np

from lqbr_control.kernels.layout import Layout


class Message:
    """A message between the nodes. `numbers` is what is sent, and `fields` has views of it."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.numbers = np.zeros(layout.size)
        self.fields = layout.views(self.numbers)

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
        return self._kind(message.numbers.item(message.layout.columns[self._name].start))

    def __set__(self, message: Message, value: float) -> None:
        message.numbers[message.layout.columns[self._name].start] = value
