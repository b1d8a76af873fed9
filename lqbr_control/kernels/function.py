"""Kernels that Python calls like functions."""

from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.kernels.kernel import Kernel, padded
from lqbr_control.kernels.ports import rows, shared


class CompiledFunction:
    """A compiled function from vectors to arrays, evaluated at one point per call.

    A hot loop can write into `inputs`, call `run` and read `outputs`, which copies nothing.
    """

    def __init__(self, name: str, inputs: Sequence[ca.SX], outputs: Sequence[ca.SX]) -> None:
        self.inputs = [_buffer(symbol) for symbol in inputs]
        self.outputs = [_buffer(expression) for expression in outputs]
        self.kernel = Kernel(name, list(map(rows, inputs)), list(map(rows, outputs)), width=1)
        self.run = self.kernel.bind(*self.inputs, *self.outputs)

    def __call__(self, *values: ArrayLike) -> list[np.ndarray]:
        for buffer, value in zip(self.inputs, values, strict=True):
            buffer[:] = np.reshape(value, buffer.shape)
        self.run()
        return [output.copy() for output in self.outputs]


def _buffer(expression: ca.SX) -> np.ndarray:
    return np.zeros(expression.shape[0] if expression.is_column() else expression.shape)


class BatchFunction:
    """A compiled function of each row of an array, and of settings that all rows share.

    Each lane of the CPU's vectors takes one row.
    """

    def __init__(self, name: str, row: ca.SX, settings: ca.SX, output: ca.SX) -> None:
        self._kernel = Kernel(name, [rows(row), shared(settings)], [rows(ca.cse(output))])
        self._settings = np.zeros(settings.numel())
        self._rows = np.zeros((0, row.numel()))
        self._results = np.zeros((0, output.numel()))
        self._calls: list[Callable[[], None]] = []

    def __call__(self, values: np.ndarray, settings: np.ndarray) -> np.ndarray:
        """Return one row of results per row of `values`. The next call overwrites them."""
        count, width = len(values), self._kernel.width
        if count > len(self._rows):
            self._rows = np.zeros((padded(count, width), self._rows.shape[1]))
            self._results = np.zeros((len(self._rows), self._results.shape[1]))
            batches = [slice(first, first + width) for first in range(0, count, width)]
            bind = self._kernel.bind
            self._calls = [bind(self._rows[b], self._settings, self._results[b]) for b in batches]
        self._rows[:count] = values
        self._settings[:] = settings
        for run in self._calls[: padded(count, width) // width]:
            run()
        return self._results[:count]
