"""The kernels of an iteration over several models, one model a lane.

A symmetric matrix is stored as its lower triangle. V is (Vx, Vxx). Q is split into the part that
the models pool, [Qu, Qux, Quu] by rows, and the rest, (Qx, Qxx).
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.costs.cost import Cost, expansion, total
from lqbr_control.kernels.kernel import Kernel
from lqbr_control.kernels.ports import Port, lanes, shared
from lqbr_control.kernels.products import Products
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.trajectory.graphs import Graphs, limited_step


class RobustKernels(NamedTuple):
    stage: int
    end: int
    linearize: int
    end_value: int
    expand: int
    evaluate: int


class RobustGraphs:
    def __init__(self, plant: Plant, cost: Cost, single: Graphs) -> None:
        nx, nu = plant.nx, plant.nu

        def kernel(
            name: str, inputs: list[Port], outputs: list[ca.SX], products: Products | None = None
        ) -> int:
            ports = list(map(lanes, ca.cse([ca.densify(output) for output in outputs])))
            return Kernel(f"robust {name}", inputs, ports, single.width, products).address

        x, u, model = lanes(plant.x), lanes(plant.u), lanes(plant.parameters.symbol)
        common = [x, shared(cost.reference.symbol), model, shared(cost.weights.symbol)]
        share, policy, stepped = limited_step(plant, cost, single.gain_columns)
        state, effort, gains, _ = policy

        slope, bend = expansion(cost.stage, ca.vertcat(plant.x, plant.u))
        linearizing, expanding, evaluating = Products(), Products(), Products()
        derivatives = [plant.reduced_jacobian(linearizing), slope, ca.tril(bend)]
        packed, record, (J, slope, bend) = _stored(derivatives)
        value, Vx, Vxx = _quadratic(nx)
        Vx, Vxx = (
            plant.state_map.T @ Vx,
            ca.tril2symm(ca.tril(plant.state_map.T @ Vxx @ plant.state_map)),
        )
        curvature = expanding(lanes(J.T), expanding(lanes(Vxx), J))
        slope, bend = slope + J.T @ Vx, bend + ca.tril(curvature)
        q = [ca.horzcat(slope[nx:], bend[nx:, :]), _packed(slope[:nx], bend[:nx, :nx])]

        pooled, (rest, Qx, Qxx) = ca.SX.sym("pooled", nu, 1 + nx + nu), _quadratic(nx)
        Qu, Qux, Quu = pooled[:, 0], pooled[:, 1 : 1 + nx], _symmetric(pooled[:, 1 + nx :])
        # No model is at its own minimum, so the short forms of V do not apply.
        K = gains[:, 1 : 1 + nx]
        du = effort + gains[:, 0] + K @ plant.difference(plant.x, state) - plant.u
        Z = Qux + evaluating(lanes(Quu), K)
        curvature = evaluating(shared(K.T), Z) + evaluating(shared(K.T), Qux).T
        evaluated = _packed(Qx + K.T @ Qu + Z.T @ du, Qxx + curvature)

        self.record_size, self.value_size = packed.numel(), value.numel()
        new_policy = [x, u, *map(shared, (state, effort, gains)), lanes(pooled), lanes(rest)]
        self.kernels = RobustKernels(
            kernel("rollout", [*common, *map(shared, (share, *policy))], stepped),
            kernel("end cost", common, [total(cost.end)]),
            kernel("derivatives", [*common, u], [packed], linearizing),
            kernel("end derivatives", common, [_packed(*expansion(cost.end, plant.x))]),
            kernel("sweep", [lanes(value), lanes(record), model], q, expanding),
            kernel("value", new_policy, [evaluated], evaluating),
        )


def _stored(matrices: list[ca.SX]) -> tuple[ca.SX, ca.SX, list[ca.SX]]:
    """The entries that vary, symbols for them, and the matrices in those symbols."""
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


def _symmetric(matrix: ca.SX) -> ca.SX:
    return ca.tril2symm(ca.tril(matrix))


def _quadratic(size: int) -> tuple[ca.SX, ca.SX, ca.SX]:
    gradient, lower = ca.SX.sym("gradient", size), ca.SX.sym("hessian", ca.Sparsity.lower(size))
    return _packed(gradient, lower), gradient, ca.tril2symm(lower)


def _packed(gradient: ca.SX, hessian: ca.SX) -> ca.SX:
    return ca.vertcat(gradient, ca.vec(ca.tril(ca.densify(hessian)).nz[:]))
