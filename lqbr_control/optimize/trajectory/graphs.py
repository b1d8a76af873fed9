"""The kernels of one iLQR iteration: roll out, linearize, and sweep back one knot at a time.

A quadratic model is stored as [gradient, lower triangle of the Hessian], over (x, u) for Q and the
cost, and over x for V. Gains are stored as [a, K], for du = a + K dx. With the gradient as one
more column, the same vector instructions carry it.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.costs.cost import Cost, expansion, total
from lqbr_control.kernels.kernel import Kernel, padded
from lqbr_control.kernels.ports import lanes, rows, shared
from lqbr_control.kernels.products import Products
from lqbr_control.kernels.target import host
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.trajectory.schedule import Schedule
from lqbr_control.optimize.trajectory.tiles import Tiled, lower_tiles, widened
from lqbr_control.policies.time_varying import affine_control

# The rows of the `bounds` that a minimizing kernel reads.
IS_FREE = 0  # 1 for a free input, and 0 for one that is clamped at a limit
CLAMPED_STEP = 1  # the step that takes a clamped input to its limit
# The rows of the `report` that it writes.
PREDICTED_DECREASE = 0
MIN_PIVOT = 1  # of Quu's factorization: positive if Quu is positive definite
FIRST_GRADIENT = 2  # Each input's gradient after the step has a row, from here on.


class RolloutKernels(NamedTuple):
    """The addresses of the kernels that step the policy, and that price the last state."""

    stage: int
    end: int


class SweepKernels(NamedTuple):
    """The addresses of the backward pass's kernels."""

    linearize: int
    end: int
    expand: int
    minimize: int
    minimize_bounded: int


class PolicyStep(NamedTuple):
    """One step of u = clip(effort + step_length a + K (x - state)), as symbols and expressions."""

    step_length: ca.SX
    state: ca.SX
    effort: ca.SX
    gains: ca.SX  # [a, K, padding]
    limit: ca.SX
    outputs: list[ca.SX]  # u, the next state and the stage's cost


class Graphs:
    """The compiled kernels for one plant and cost. They serve any horizon."""

    def __init__(self, plant: Plant, cost: Cost, width: int | None = None) -> None:
        self.plant, self.cost = plant, cost
        self.width = width or host().lanes
        self.gain_columns = padded(1 + plant.nx, self.width)
        self.q_columns = padded(1 + plant.nx + plant.nu, self.width)
        self.schedule = Schedule(plant)
        self.knot_inputs = ca.vertcat(cost.reference.symbol, self.schedule.symbol)
        self._parameters = shared(self.schedule.constant_parameters)
        self._settings = [self._parameters, shared(cost.weights.symbol)]
        self.narrow = self._rollout(1)
        self.wide = self._rollout(self.width)

        # A zero column lines the Jacobian up with the cost's [gradient, Hessian] below it.
        products = Products()
        jacobian = ca.horzcat(ca.SX(plant.nx, 1), plant.reduced_jacobian(products))
        stage = _quadratic(*expansion(cost.stage, ca.vertcat(plant.x, plant.u)))
        derivatives = ca.vertcat(jacobian, stage)
        stored = Tiled.fitting(derivatives, self.width)
        packed = ca.cse(stored.pack(derivatives))
        self.derivatives_size = packed.numel()
        inputs = [rows(plant.x), rows(plant.u), rows(self.knot_inputs), *self._settings]
        self.sweep = SweepKernels(
            linearize=Kernel("derivatives", inputs, [rows(packed)], self.width, products).address,
            end=self._end_value().address,
            expand=self._expand(stored, jacobian).address,
            minimize=self._minimize(bounded=False).address,
            minimize_bounded=self._minimize(bounded=True).address,
        )

    def policy_step(self) -> PolicyStep:
        plant = self.plant
        step_length = ca.SX.sym("step_length")
        state = ca.SX.sym("state", plant.nx)
        effort = ca.SX.sym("effort", plant.nu)
        gains = ca.SX.sym("gains", plant.nu, self.gain_columns)
        limit = ca.SX.sym("limit", plant.nu)
        a, K = gains[:, 0], gains[:, 1 : 1 + plant.nx]
        u = affine_control(plant, state, effort + step_length * a, K)
        u = ca.fmin(ca.fmax(u, -limit), limit)
        closed = ca.substitute([plant.next_state, total(self.cost.stage)], [plant.u], [u])
        return PolicyStep(step_length, state, effort, gains, limit, ca.cse([u, *closed]))

    def _rollout(self, width: int) -> RolloutKernels:
        """Each lane has a step length of its own."""
        step = self.policy_step()
        point = [lanes(self.plant.x), shared(self.knot_inputs), *self._settings]
        block = map(shared, (step.state, step.effort, step.gains, step.limit))
        inputs = [*point, lanes(step.step_length), *block]
        end_cost = ca.densify(total(self.cost.end))
        return RolloutKernels(
            stage=Kernel("rollout", inputs, list(map(lanes, step.outputs)), width).address,
            end=Kernel("end cost", point, [lanes(end_cost)], width).address,
        )

    def _end_value(self) -> Kernel:
        value = widened(_quadratic(*expansion(self.cost.end, self.plant.x)), self.width)
        inputs = [rows(self.plant.x), rows(self.knot_inputs), *self._settings]
        return Kernel("end derivatives", inputs, [rows(value)], 1)

    def _expand(self, stored: Tiled, jacobian: ca.SX) -> Kernel:
        """Q = L + F' V F, where F = S J for the plant's state map S and reduced Jacobian J."""
        nx, state_map = self.plant.nx, self.plant.state_map
        value = ca.SX.sym("value", nx, self.gain_columns)
        first_lane = ca.SX.sym("first")  # the tile [1, 0, ...], which selects the gradient's column
        Vx, Vxx = value[:, 0], symmetric(value[:, 1 : 1 + nx])
        products = Products()
        VF = products(shared(symmetric(state_map.T @ Vxx @ state_map)), stored.tiles[:nx, :])
        VF[:, 0] += state_map.T @ Vx * first_lane
        q = stored.tiles[nx:, :] + products(shared(stored.scalars_of(jacobian)[:, 1:].T), VF)
        inputs = [
            shared(value),
            *stored.ports,
            lanes(first_lane),
            shared(self.knot_inputs),
            self._parameters,
        ]
        return Kernel("sweep", inputs, [lanes(lower_tiles(q, self.width))], self.width, products)

    def _minimize(self, bounded: bool) -> Kernel:
        """[a, K] = -inv(Quu) [Qu, Qux] and [Vx, Vxx] = [Qx, Qxx] + Qux' [a, K].

        If `bounded`, a clamped input takes its given step and has no feedback. The same short form
        of V still holds, because the clamped rows of K are zero.
        """
        nx, nu = self.plant.nx, self.plant.nu
        q = Tiled.dense(nx + nu, self.q_columns, self.width)
        damping = ca.SX.sym("mu")
        first_lane = ca.SX.sym("first")
        bounds = ca.SX.sym("bounds", 2, nu)
        if bounded:
            free, clamped_step = bounds[IS_FREE, :].T, bounds[CLAMPED_STEP, :].T
        else:
            free, clamped_step = ca.SX.ones(nu), ca.SX(nu, 1)
        Quu = ca.tril(q.scalars[nx:, 1 + nx : 1 + nx + nu])
        # Damping in proportion to the diagonal does not depend on the inputs' units.
        Quu = ca.tril2symm(Quu + damping * ca.diag(ca.fabs(ca.diag(Quu))))
        state_tiles = self.gain_columns // self.width
        right_side = -q.tiles[nx:, :state_tiles]
        right_side[:, 0] -= Quu @ clamped_step * first_lane
        masked = symmetric(Quu * (free @ free.T)) + ca.diag(1 - free)
        pivots, upper, order = ca.ldl(masked, False)
        gains = ca.ldl_solve(ca.densify(ca.diag(free) @ right_side), pivots, upper, order)
        gains[:, 0] += clamped_step * first_lane

        products = Products()
        Qu, Qux, a = q.tiles[nx:, 0], q.scalars[nx:, 1 : 1 + nx], gains[:, 0]
        value = q.tiles[:nx, :state_tiles] + products(shared(Qux.T), gains)
        gradient_after = Qu + Quu @ a if bounded else ca.SX(nu, 1)
        report = ca.vertcat(-ca.dot(a, Qu + gradient_after) / 2, ca.mmin(pivots), gradient_after)
        inputs = [*q.ports, lanes(first_lane), shared(damping), shared(bounds)]
        outputs = [lanes(gains), lanes(lower_tiles(value, self.width)), lanes(report)]
        return Kernel("gains", inputs, outputs, self.width, products)


def symmetric(matrix: ca.SX) -> ca.SX:
    """The lower triangle, mirrored. The upper one is then never computed."""
    return ca.tril2symm(ca.tril(matrix))


def _quadratic(gradient: ca.SX, hessian: ca.SX) -> ca.SX:
    return ca.horzcat(gradient, ca.tril(hessian))
