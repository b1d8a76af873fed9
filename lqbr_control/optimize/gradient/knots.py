"""The kernels of one knot. Each takes `ClosedLoop.ports`, and then what its docstring lists.

The last knot is a stage with the end cost and no successor, so that one loop covers both.
"""

from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.costs.cost import expansion, total
from lqbr_control.kernels.kernel import Kernel
from lqbr_control.kernels.ports import Port, lanes, rows, shared
from lqbr_control.optimize.gradient.closed_loop import ClosedLoop, column


class Pattern(NamedTuple):
    """Where the sparse parts of an `Expansion` belong."""

    columns: np.ndarray  # (actions, most): the parameter of each entry of `by_parameter`
    bends: np.ndarray  # (count, 2): the place in (s, p) x p of each entry of `bends`


class Expansion(NamedTuple):
    """A knot to second order in s and in a change da that is added to the policy's action."""

    jacobian: ca.SX  # d s+ / d(s, da)
    curvature: ca.SX  # of weight L + costate' s+, in (s, da)
    by_parameter: ca.SX  # the nonzeros of da / dp, packed to the left
    bends: ca.SX  # the nonzeros of Qa . d2a / d(s, p) dp; none for Gauss-Newton
    pattern: Pattern


class Knot:
    def __init__(self, loop: ClosedLoop, last: bool) -> None:
        self._loop, self._last = loop, last
        self._terms = loop.cost.end if last else loop.cost.stage
        self._point = ca.vertcat(loop.plant.x, loop.plant.u)
        self.costate = ca.SX.sym("costate", loop.state.numel())
        self.weight = ca.SX.sym("weight")
        self._second_order: dict[bool, tuple[int, Pattern]] = {}

    @cached_property
    def step(self) -> int:
        """-> next state, cost, tape."""
        loop, plant = self._loop, self._loop.plant
        if self._last:
            return self._compile("step", [], [ca.SX(0, 1), total(self._terms), ca.SX(0, 1)])
        following = column(plant.next_state + loop.disturbance, loop.action[plant.nu :, 0])
        outputs = [following, total(self._terms), plant.stop_gradient.restore(loop.tape)]
        return self._compile("step", [], outputs)

    @cached_property
    def adjoint(self) -> int:
        """Tape, Vs+, weight, Vp+ -> Vs, Vp. The last two may share a buffer."""
        loop = self._loop
        by_state, by_action = self._slopes
        both = ca.vertcat(loop.state, loop.tuned)
        pulled, n = ca.jtimes(loop.action, both, by_action, True), loop.state.numel()
        later = ca.SX.sym("later", loop.tuned.numel())
        outputs = [by_state + pulled[:n, 0], later + pulled[n:, 0]]
        return self._compile("adjoint", [*self._backward_ports, lanes(later)], outputs)

    @cached_property
    def audit(self) -> int:
        """-> u, the cost without penalties, the constraints' residuals and violations."""
        loop, own = self._loop, self._loop.own_cost
        violation = ca.substitute(loop.residual, loop.shift, ca.SX.zeros(loop.shift.numel()))
        cost = total(own.end if self._last else own.stage)
        return self._compile("audit", [], [column(loop.plant.u, cost, loop.residual, violation)])

    @cached_property
    def distance(self) -> int:
        """-> one region's distance; the block is shared here. 0 if there are no regions."""
        loop = self._loop
        if loop.structure.distance is None:
            return 0
        ports = [loop.ports[0], shared(loop.structure.block), *loop.ports[2:]]
        return Kernel("regions", ports, [lanes(loop.measured(loop.structure.distance))]).address

    def second_order(self, exact: bool) -> tuple[int, Pattern]:
        """Tape, Vs+, weight -> the expressions of an `Expansion`, a record a lane."""
        if exact not in self._second_order:
            *outputs, pattern = self.expansion(exact)
            ports = [rows(output) for output in self._loop.closed(outputs)]
            kernel = Kernel("second order", [*self._loop.ports, *self._backward_ports], ports)
            self._second_order[exact] = kernel.address, pattern
        return self._second_order[exact]

    def expansion(self, exact: bool) -> Expansion:
        loop, plant = self._loop, self._loop.plant
        n, m, nx, nu = loop.state.numel(), loop.action.numel(), plant.nx, plant.nu
        # d(u, next memory) and d(x, u), each over d(s, da).
        acted = ca.diag(loop.slope) @ ca.horzcat(ca.jacobian(loop.action, loop.state), ca.SX.eye(m))
        moved = ca.vertcat(ca.SX.eye(n + m)[:nx, :], acted[:nu, :])
        if exact:
            value = self.weight * total(self._terms)
            if not self._last:
                value += ca.dot(self.costate[:nx], plant.next_state)
            bend = ca.hessian(value, self._point)[0]
        else:
            bend = self.weight * expansion(self._terms, self._point)[1]
        curvature = moved.T @ bend @ moved
        if self._last:
            nothing, pattern = ca.SX(0, 1), Pattern(np.zeros((m, 0), int), np.zeros((0, 2), int))
            return Expansion(nothing, curvature, nothing, nothing, pattern)

        jacobian = ca.vertcat(plant.state_map @ (plant.reduced_jacobian() @ moved), acted[nu:, :])
        bends = ca.SX(n + loop.tuned.numel(), loop.tuned.numel())
        if exact:
            pull, both = ca.SX.sym("pull", m), ca.vertcat(loop.state, loop.tuned)
            policy = ca.sparsify(ca.hessian(ca.dot(pull, loop.action), both)[0])
            policy = ca.substitute(policy, pull, self._slopes[1])
            curvature += ca.diagcat(policy[:n, :n], ca.SX(m, m))
            bends = policy[:, n:]
        packed, columns = _packed(ca.jacobian(loop.action, loop.tuned))
        places = np.array(bends.sparsity().get_triplet(), int).T.copy()
        return Expansion(
            jacobian, curvature, packed, column(*bends.nonzeros()), Pattern(columns, places)
        )

    @cached_property
    def _slopes(self) -> tuple[ca.SX, ca.SX]:
        """Qs with the action held, and Qa."""
        loop, plant = self._loop, self._loop.plant
        nx, order = plant.nx, loop.structure.memory.numel()
        slope, remembered = self.weight * expansion(self._terms, self._point)[0], ca.SX(order, 1)
        if not self._last:
            slope += ca.jtimes(
                plant.adjoint_step, self._point, plant.state_map.T @ self.costate[:nx], True
            )
            remembered = self.costate[nx:, 0]
        by_action = loop.slope * column(slope[nx:], remembered)
        return column(slope[:nx], ca.SX(order, 1)), by_action

    @property
    def _backward_ports(self) -> list[Port]:
        return [lanes(self._loop.tape), lanes(self.costate), lanes(self.weight)]

    def _compile(self, name: str, inputs: list[Port], outputs: list[ca.SX]) -> int:
        ports = [lanes(ca.densify(output)) for output in self._loop.closed(outputs)]
        return Kernel(f"closed-loop {name}", [*self._loop.ports, *inputs], ports).address


def _packed(matrix: ca.SX) -> tuple[ca.SX, np.ndarray]:
    """Each row's nonzeros, padded with zeros to the longest row, and their columns."""
    entries = [matrix[row, :] for row in range(matrix.size1())]
    columns = np.zeros((len(entries), max(entry.nnz() for entry in entries)), int)
    packed = ca.SX.zeros(*columns.shape)
    for row, entry in enumerate(entries):
        if entry.nnz():
            columns[row, : entry.nnz()] = entry.sparsity().get_col()
            packed[row, : entry.nnz()] = ca.horzcat(*entry.nonzeros())
    return packed, columns
