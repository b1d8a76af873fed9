"""A plant and its stage cost linearized about a point, with the loop open or closed by a policy.

Each linearizer is built once and then evaluated at any point, for any model and weights. The cost's
Hessian is that of Gauss-Newton, which is exact where the cost's residuals vanish, as at a goal.
Use a linearizer from one thread at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.cost import Cost, expansion
from lqbr_control.errors import ProblemError
from lqbr_control.models.plant import Plant
from lqbr_control.policies.policy import Structure


class Linearization(NamedTuple):
    """x+ = A x + B u at a stage cost of (x'Qx + 2 x'Nu + u'Ru) / 2, in the order of `lqbr`."""

    A: np.ndarray  # (nx, nx)
    B: np.ndarray  # (nx, nu)
    Q: np.ndarray  # (nx, nx)
    R: np.ndarray  # (nu, nu)
    N: np.ndarray  # (nx, nu)


class LoopLinearization(NamedTuple):
    """s+ = A s at a stage cost of s'Qs / 2, where s is the plant's state and then the memory."""

    A: np.ndarray
    Q: np.ndarray


class Linearizer:
    """Linearizes a plant, and the stage terms that the cost holds when this is built.

    If `continuous`, the result is the limit for a short step: dx/dt = A x + B u, and a cost rate.
    """

    def __init__(self, plant: Plant, cost: Cost | None = None, continuous: bool = False) -> None:
        cost = cost or Cost()
        nx = plant.nx
        point = ca.vertcat(plant.x, plant.u)
        _, hessian = expansion(cost.stage, point)
        if continuous:
            jacobian = ca.jacobian(plant.rate(plant.next_state), point)
            hessian = plant.rate(hessian)
        else:
            jacobian = plant.jacobian()
        A, B = jacobian[:, :nx], jacobian[:, nx:]
        Q, R, N = hessian[:nx, :nx], hessian[nx:, nx:], hessian[:nx, nx:]
        self._evaluate = _Evaluator([plant.x, plant.u, *_settings(plant, cost)], [A, B, Q, R, N])

    def __call__(
        self,
        state: ArrayLike,
        effort: ArrayLike,
        parameters: ArrayLike,
        weights: ArrayLike = (),
        reference: ArrayLike = (),
    ) -> Linearization:
        """`weights` and `reference` are the cost's flat vectors. The caller owns the result."""
        return Linearization(*self._evaluate(state, effort, parameters, weights, reference))


class LoopLinearizer:
    """Linearizes a plant under a policy's control, with the policy's memory at zero.

    If `saturating`, an input that the policy drives past the plant's limit gives no feedback.
    """

    def __init__(
        self, plant: Plant, structure: Structure, cost: Cost | None = None, saturating: bool = False
    ) -> None:
        cost = cost or Cost()
        control = structure.control
        if saturating:
            control = ca.fmin(ca.fmax(control, -plant.input_limit), plant.input_limit)
        loop_state = ca.vertcat(plant.x, structure.memory)
        chain = ca.jacobian(ca.vertcat(plant.x, control), loop_state)  # d(x, u) / ds
        _, hessian = expansion(cost.stage, ca.vertcat(plant.x, plant.u))
        A = ca.vertcat(plant.jacobian() @ chain, ca.jacobian(structure.next_memory, loop_state))
        matrices = ca.substitute([A, chain.T @ hessian @ chain], [plant.u], [control])
        matrices = ca.substitute(
            matrices, [structure.memory], [ca.SX.zeros(structure.memory.shape)]
        )
        self._evaluate = _Evaluator([plant.x, structure.block, *_settings(plant, cost)], matrices)

    def __call__(
        self,
        state: ArrayLike,
        block: ArrayLike,
        parameters: ArrayLike,
        weights: ArrayLike = (),
        reference: ArrayLike = (),
    ) -> LoopLinearization:
        return LoopLinearization(*self._evaluate(state, block, parameters, weights, reference))


def _settings(plant: Plant, cost: Cost) -> list[ca.SX]:
    return [plant.parameters.symbol, cost.weights.symbol, cost.reference.symbol]


class _Evaluator:
    """Runs CasADi's interpreter on fixed buffers, which needs no compiling and no conversions."""

    def __init__(self, inputs: Sequence[ca.SX], outputs: Sequence[ca.SX]) -> None:
        # CasADi stores a matrix by columns, so its transpose fills a NumPy array by rows.
        transposed = [ca.densify(output.T) for output in outputs]
        function = ca.Function("linearize", list(inputs), transposed, {"allow_free": True})
        if function.has_free():
            raise ProblemError(
                "The cost or the policy was made for another plant: build it from this one."
            )
        self._inputs = [np.zeros(symbol.numel()) for symbol in inputs]
        self._outputs = [np.zeros(output.shape) for output in outputs]
        self._buffer, self._run = function.buffer()
        for index, array in enumerate(self._inputs):
            self._buffer.set_arg(index, array.data)
        for index, array in enumerate(self._outputs):
            self._buffer.set_res(index, array.data)

    def __call__(self, *values: ArrayLike) -> list[np.ndarray]:
        for array, value in zip(self._inputs, values, strict=True):
            array[:] = value
        self._run()
        return [array.copy() for array in self._outputs]
