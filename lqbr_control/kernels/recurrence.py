"""A kernel that runs once a tick, with named inputs and outputs, and states that carry over."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs

Record = TypeVar("Record", bound=tuple)  # a NamedTuple of scalars


class Recurrence:
    """The expressions of (next states, outputs) = f(states, inputs), gathered by name."""

    def __init__(self) -> None:
        self.inputs = Inputs()
        self.states = Inputs()
        self.next_states: dict[str, ca.SX] = {}
        self.outputs: dict[str, ca.SX] = {}

    def input(self, name: str, *shape: int) -> ca.SX:
        """Declare an input, which is zero until it is written, and return its symbols."""
        return self.inputs.add(name, np.zeros(shape))

    def state(self, name: str, size: int = 1, start: float = 0.0) -> ca.SX:
        """Declare a state, and return its value from the last tick. `advance` gives the next."""
        return self.states.add(name, np.full(size, start))

    def advance(self, name: str, value: ca.SX) -> ca.SX:
        """Set the value that a state takes for the next tick, and return it."""
        self.next_states[name] = value
        return value

    def output(self, name: str, value: ca.SX) -> ca.SX:
        """Declare an output, and return its value."""
        self.outputs[name] = value
        return value

    def output_record(self, record: tuple) -> None:
        """Declare a NamedTuple of scalar expressions as outputs that `reader` reads in one call."""
        scalars = ca.vertcat(*record)
        if scalars.numel() != len(record):
            raise TypeError(f"Each field of {type(record).__name__} must be one scalar.")
        self.output(type(record).__name__, scalars)


class CompiledRecurrence:
    """A `Recurrence` as machine code, with the buffers that it reads and writes.

    Write into `inputs`, call `run`, read `outputs`, and `commit` to move on to the next tick. Until
    then, `run` may be repeated with other inputs. Each of `inputs`, `states` and `outputs` has an
    array for each name. The expressions may hold further `symbols`, which are replaced by `values`.
    """

    def __init__(
        self, name: str, recurrence: Recurrence, symbols: Sequence[ca.SX], values: Sequence[ca.SX]
    ) -> None:
        inputs, states = recurrence.inputs, recurrence.states
        output_layout = Inputs()
        for output, expression in recurrence.outputs.items():
            output_layout.add(output, np.zeros(expression.numel()))
        results = [
            ca.vertcat(*(recurrence.next_states[state] for state in states)),
            ca.vertcat(*recurrence.outputs.values()),
        ]
        results = ca.cse(ca.substitute(results, list(symbols), list(values)))
        function = CompiledFunction(name, [inputs.symbol, states.symbol], results)
        input_buffer, self._states = function.inputs
        self._next_states, output_buffer = function.outputs
        input_buffer[:] = inputs.values()
        self._initial_states = states.values()
        self.inputs = inputs.views(input_buffer)
        self.states = states.views(self._states)
        self.outputs = output_layout.views(output_buffer)
        self.run = function.run
        self.reset()

    def reader(self, kind: type[Record]) -> Callable[[], Record]:
        """A function that returns the last run's `output_record` of this type, as Python floats."""
        numbers = getattr(self.outputs, kind.__name__).tolist
        new = tuple.__new__  # which skips the NamedTuple's own constructor, written in Python
        return lambda: new(kind, numbers())

    def commit(self) -> None:
        self._states[:] = self._next_states

    def reset(self) -> None:
        self._states[:] = self._initial_states
