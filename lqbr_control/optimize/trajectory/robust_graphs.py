"""The kernels of an iLQR iteration over several models, with one model in each lane.

A symmetric matrix is stored as its lower triangle, and V as (Vx, Vxx). Q is split into the inputs'
rows [Qu, Qux, Quu], which are averaged over the models, and the states' part (Qx, Qxx).
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.costs.cost import expansion, total
from lqbr_control.kernels.kernel import Kernel
from lqbr_control.kernels.ports import Port, lanes, shared
from lqbr_control.kernels.products import Products
from lqbr_control.optimize.trajectory.graphs import Graphs, PolicyStep, symmetric


class RobustKernels(NamedTuple):
    """The addresses of the kernels for an ensemble."""

    stage: int
    end: int
    linearize: int
    end_value: int
    expand: int
    evaluate: int


class RobustGraphs:
    """The compiled kernels for an ensemble of the plant and cost of `single`."""

    def __init__(self, single: Graphs) -> None:
        self._plant, self.width = single.plant, single.width
        plant, cost = single.plant, single.cost
        self._model = [shared(single.knot_inputs), lanes(single.schedule.constant_parameters)]
        point = [lanes(plant.x), *self._model, shared(cost.weights.symbol)]
        step = single.policy_step()
        policy = map(shared, (step.step_length, step.state, step.effort, step.gains, step.limit))

        products = Products()
        gradient, hessian = expansion(cost.stage, ca.vertcat(plant.x, plant.u))
        derivatives = [plant.reduced_jacobian(products), gradient, ca.tril(hessian)]
        entries, symbols, stored = _stored(derivatives)
        end_value = _packed(*expansion(cost.end, plant.x))
        self.derivatives_size = entries.numel()
        self.value_size = end_value.numel()
        self.kernels = RobustKernels(
            stage=self._compile("rollout", [*point, *policy], step.outputs),
            end=self._compile("end cost", point, [total(cost.end)]),
            linearize=self._compile("derivatives", [*point, lanes(plant.u)], [entries], products),
            end_value=self._compile("end derivatives", point, [end_value]),
            expand=self._expand(symbols, *stored),
            evaluate=self._evaluate(step),
        )

    def _expand(self, symbols: ca.SX, J: ca.SX, stage_gradient: ca.SX, stage_hessian: ca.SX) -> int:
        """Q = L + F' V F, where F = S J for the plant's state map S and reduced Jacobian J."""
        nx, state_map = self._plant.nx, self._plant.state_map
        value, Vx, Vxx = _quadratic_symbols(nx)
        Vx, Vxx = state_map.T @ Vx, symmetric(state_map.T @ Vxx @ state_map)
        products = Products()
        gradient = stage_gradient + J.T @ Vx
        hessian = stage_hessian + ca.tril(products(lanes(J.T), products(lanes(Vxx), J)))
        q_input = ca.horzcat(gradient[nx:], hessian[nx:, :])
        q_state = _packed(gradient[:nx], hessian[:nx, :nx])
        inputs = [lanes(value), lanes(symbols), *self._model]
        return self._compile("sweep", inputs, [q_input, q_state], products)

    def _evaluate(self, step: PolicyStep) -> int:
        """A model's V under the new policy, which changes its input by du + K dx.

            Z = Qux + Quu K,    Vx = Qx + K' Qu + Z' du,    Vxx = Qxx + K' Z + Qux' K

        No model is at its own minimum, so iLQR's short forms of V do not apply.
        """
        plant, nx, nu = self._plant, self._plant.nx, self._plant.nu
        q_input = ca.SX.sym("q_input", nu, 1 + nx + nu)
        q_state, Qx, Qxx = _quadratic_symbols(nx)
        Qu, Qux, Quu = q_input[:, 0], q_input[:, 1 : 1 + nx], symmetric(q_input[:, 1 + nx :])
        a, K = step.gains[:, 0], step.gains[:, 1 : 1 + nx]
        du = step.effort + a + K @ plant.difference(plant.x, step.state) - plant.u
        products = Products()
        Z = Qux + products(lanes(Quu), K)
        Vxx = Qxx + (products(shared(K.T), Z) + products(shared(K.T), Qux).T)
        Vx = Qx + K.T @ Qu + Z.T @ du
        block = map(shared, (step.state, step.effort, step.gains))
        inputs = [lanes(plant.x), lanes(plant.u), *block, lanes(q_input), lanes(q_state)]
        return self._compile("value", inputs, [_packed(Vx, Vxx)], products)

    def _compile(
        self, name: str, inputs: list[Port], outputs: list[ca.SX], products: Products | None = None
    ) -> int:
        ports = list(map(lanes, ca.cse([ca.densify(output) for output in outputs])))
        return Kernel(f"robust {name}", inputs, ports, self.width, products).address


def _stored(matrices: list[ca.SX]) -> tuple[ca.SX, ca.SX, list[ca.SX]]:
    """The entries that vary, a symbol for each, and the matrices written in those symbols."""
    entries: list[ca.SX] = []
    symbols: list[ca.SX] = []
    rebuilt = [ca.SX(matrix) for matrix in matrices]
    for matrix in rebuilt:
        for index in range(matrix.nnz()):
            if not matrix.nz[index].is_constant():
                entries.append(matrix.nz[index])
                symbols.append(ca.SX.sym("entry"))
                matrix.nz[index] = symbols[-1]
    return ca.vertcat(*entries), ca.vertcat(*symbols), rebuilt


def _quadratic_symbols(size: int) -> tuple[ca.SX, ca.SX, ca.SX]:
    """A quadratic model as it is stored, and its gradient and Hessian."""
    gradient = ca.SX.sym("gradient", size)
    lower = ca.SX.sym("hessian", ca.Sparsity.lower(size))
    return _packed(gradient, lower), gradient, ca.tril2symm(lower)


def _packed(gradient: ca.SX, hessian: ca.SX) -> ca.SX:
    return ca.vertcat(gradient, ca.vec(ca.tril(ca.densify(hessian)).nz[:]))
