"""A kernel that Python calls like a function."""

from collections.abc import Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.kernels.kernel import Kernel
from lqbr_control.kernels.ports import rows


class CompiledFunction:
    """Maps vectors to arrays on one lane.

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
