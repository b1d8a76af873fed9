"""A kernel that runs once a tick, with named inputs and outputs, and states that carry over."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from lqbr_control.kernels.function import CompiledFunction
from lqbr_control.kernels.inputs import Inputs


class Recurrence:
    """Gathers the expressions of (next states, outputs) = f(states, inputs)."""

    def __init__(self) -> None:
        self.inputs, self.states = Inputs(), Inputs()
        self.next_states: dict[str, ca.SX] = {}
        self.outputs: dict[str, ca.SX] = {}

    def input(self, name: str, *shape: int) -> ca.SX:
        return self.inputs.add(name, np.zeros(shape))

    def state(self, name: str, size: int = 1, start: float = 0.0) -> ca.SX:
        """Its value from the last tick. `advance` must give the next."""
        return self.states.add(name, np.full(size, start))

    def advance(self, name: str, value: ca.SX) -> ca.SX:
        self.next_states[name] = value
        return value

    def output(self, name: str, value: ca.SX) -> ca.SX:
        self.outputs[name] = value
        return value


class CompiledRecurrence:
    """Write into `inputs`, call `run`, read `outputs`, and `commit` to move on to the next tick.

    Until then, `run` may be repeated with other inputs. Each of `inputs`, `states` and `outputs`
    has an array for each name. `symbols` that are not the recurrence's own take `values`.
    """

    def __init__(
        self, name: str, recurrence: Recurrence, symbols: Sequence[ca.SX], values: Sequence[ca.SX]
    ) -> None:
        inputs, states, outputs = recurrence.inputs, recurrence.states, Inputs()
        for output, expression in recurrence.outputs.items():
            outputs.add(output, np.zeros(expression.numel()))
        results = [
            ca.vertcat(*(recurrence.next_states[state] for state in states)),
            ca.vertcat(*recurrence.outputs.values()),
        ]
        results = ca.cse(ca.substitute(results, list(symbols), list(values)))
        function = CompiledFunction(name, [inputs.symbol, states.symbol], results)
        (given, self._states), (self._next, computed) = function.inputs, function.outputs
        given[:], self._start = inputs.values(), states.values()
        self.inputs, self.outputs = inputs.views(given), outputs.views(computed)
        self.states, self.run = states.views(self._states), function.run
        self.reset()

    def commit(self) -> None:
        self._states[:] = self._next

    def reset(self) -> None:
        self._states[:] = self._start
