"""The kernels of one iteration: roll out, linearize, and sweep back one knot at a time.

A quadratic model is stored as [gradient, lower triangle of the Hessian], over (x, u) for Q and the
cost, and over x for V. Gains are stored as [a, K], for du = a + K dx. With the gradient as one
more column, the same vector instructions carry it.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.costs.cost import Cost, expansion, total
from lqbr_control.kernels.kernel import Kernel, padded
from lqbr_control.kernels.ports import Port, lanes, rows, shared
from lqbr_control.kernels.products import Products
from lqbr_control.kernels.target import host
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.trajectory.tiles import Tiled, lower_tiles, widened
from lqbr_control.policies.time_varying import affine_control


class RolloutKernels(NamedTuple):
    stage: int
    end: int


class SweepKernels(NamedTuple):
    linearize: int
    end: int
    expand: int
    minimize: int
    minimize_bounded: int


class Graphs:
    """Compiles every kernel for one plant and cost; the horizon is free."""

    def __init__(self, plant: Plant, cost: Cost, width: int | None = None) -> None:
        self._plant, self._cost = plant, cost
        self.width = width or host().lanes
        self.gain_columns = padded(1 + plant.nx, self.width)
        self.q_columns = padded(1 + plant.nx + plant.nu, self.width)
        self.narrow, self.wide = self._rollout(1), self._rollout(self.width)

        times = Products()
        jacobian = ca.horzcat(ca.SX(plant.nx, 1), plant.reduced_jacobian(times))
        stage = _quadratic(*expansion(cost.stage, ca.vertcat(plant.x, plant.u)))
        end = widened(_quadratic(*expansion(cost.end, plant.x)), self.width)
        model = ca.vertcat(jacobian, stage)
        record = Tiled.fitting(model, self.width)
        packed = ca.cse(record.pack(model))
        self.record_size = packed.numel()
        point = [rows(plant.x), rows(plant.u), rows(cost.reference.symbol)]
        self.sweep = SweepKernels(
            Kernel(
                "derivatives", [*point, *self._settings], [rows(packed)], self.width, times
            ).address,
            Kernel("end derivatives", [*point[::2], *self._settings], [rows(end)], 1).address,
            self._expand(record, jacobian).address,
            self._minimize(bounded=False).address,
            self._minimize(bounded=True).address,
        )

    @property
    def _settings(self) -> list[Port]:
        return [shared(self._plant.parameters.symbol), shared(self._cost.weights.symbol)]

    def _rollout(self, width: int) -> RolloutKernels:
        """One step of the policy, each lane with its own share of the feedforward step."""
        plant, cost = self._plant, self._cost
        share, block, outputs = limited_step(plant, cost, self.gain_columns)
        common = [lanes(plant.x), shared(cost.reference.symbol), *self._settings]
        policy = [lanes(share), *map(shared, block)]
        return RolloutKernels(
            Kernel("rollout", [*common, *policy], list(map(lanes, outputs)), width).address,
            Kernel("end cost", common, [lanes(ca.densify(total(cost.end)))], width).address,
        )

    def _expand(self, record: Tiled, jacobian: ca.SX) -> Kernel:
        """Q = L + F' V F, where F = lift J and J is the core's Jacobian."""
        plant, nx = self._plant, self._plant.nx
        value = ca.SX.sym("value", nx, self.gain_columns)
        first = ca.SX.sym("first")  # the tile [1, 0, ...], which selects the gradient's column
        hessian = plant.state_map.T @ ca.tril2symm(ca.tril(value[:, 1 : 1 + nx])) @ plant.state_map
        times = Products()
        product = times(shared(ca.tril2symm(ca.tril(hessian))), record.tiles[:nx, :])
        product[:, 0] += plant.state_map.T @ value[:, 0] * first
        q = record.tiles[nx:, :] + times(shared(record.scalars_of(jacobian)[:, 1:].T), product)
        inputs = [shared(value), *record.ports, lanes(first), shared(plant.parameters.symbol)]
        return Kernel("sweep", inputs, [lanes(lower_tiles(q, self.width))], self.width, times)

    def _minimize(self, bounded: bool) -> Kernel:
        """[a, K] = -inv(Quu) [Qu, Qux] and V = [Qx, Qxx] + Qux' [a, K].

        If `bounded`, an input with free = 0 takes the step `fixed` and no feedback; the short form
        of V holds all the same. The first lane of the report holds the predicted decrease, the
        least pivot, and the model's slope in each input after the step.
        """
        nx, nu = self._plant.nx, self._plant.nu
        q = Tiled.dense(nx + nu, self.q_columns, self.width)
        damping, first, bounds = ca.SX.sym("mu"), ca.SX.sym("first"), ca.SX.sym("bounds", 2, nu)
        free, fixed = (
            (bounds[0, :].T, bounds[1, :].T) if bounded else (ca.SX.ones(nu), ca.SX(nu, 1))
        )
        quu = ca.tril(q.scalars[nx:, 1 + nx : 1 + nx + nu])
        quu = ca.tril2symm(quu + damping * ca.diag(ca.fabs(ca.diag(quu))))  # free of units
        x_tiles = self.gain_columns // self.width
        target = -q.tiles[nx:, :x_tiles]
        target[:, 0] -= quu @ fixed * first
        masked = ca.tril2symm(ca.tril(quu * (free @ free.T))) + ca.diag(1 - free)
        pivots, upper, order = ca.ldl(masked, False)
        gains = ca.ldl_solve(ca.densify(ca.diag(free) @ target), pivots, upper, order)
        gains[:, 0] += fixed * first
        times = Products()
        value = q.tiles[:nx, :x_tiles] + times(shared(q.scalars[nx:, 1 : 1 + nx].T), gains)
        qu = q.tiles[nx:, 0]
        slope = qu + quu @ gains[:, 0] if bounded else ca.SX(nu, 1)
        report = ca.vertcat(-ca.dot(gains[:, 0], qu + slope) / 2, ca.mmin(pivots), slope)
        inputs = [*q.ports, lanes(first), shared(damping), shared(bounds)]
        outputs = [lanes(gains), lanes(lower_tiles(value, self.width)), lanes(report)]
        return Kernel("gains", inputs, outputs, self.width, times)


def limited_step(plant: Plant, cost: Cost, columns: int) -> tuple[ca.SX, list[ca.SX], list[ca.SX]]:
    """The symbols share and (state, effort, gains, limit), and from them (u, x+, stage cost)."""
    share, limit = ca.SX.sym("share"), ca.SX.sym("limit", plant.nu)
    state, effort = ca.SX.sym("state", plant.nx), ca.SX.sym("effort", plant.nu)
    gains = ca.SX.sym("gains", plant.nu, columns)
    u = affine_control(plant, state, effort + share * gains[:, 0], gains[:, 1 : 1 + plant.nx])
    u = ca.fmin(ca.fmax(u, -limit), limit)
    outputs = ca.cse([u, *ca.substitute([plant.next_state, total(cost.stage)], [plant.u], [u])])
    return share, [state, effort, gains, limit], outputs


def _quadratic(gradient: ca.SX, hessian: ca.SX) -> ca.SX:
    return ca.horzcat(gradient, ca.tril(hessian))
