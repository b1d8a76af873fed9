"""The kernels of one knot. Each takes `ClosedLoop.ports`, and then any inputs that it lists.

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


class SparsityPattern(NamedTuple):
    """Where the sparse parts of a `KnotExpansion` belong."""

    columns: np.ndarray  # (actions, c): the parameter of each entry of `action_jacobian`
    policy_hessian: np.ndarray  # (nonzeros, 2): each one's place in (s, p) x p


class KnotExpansion(NamedTuple):
    """A knot's second-order expansion in s and in a change da to the policy's action."""

    jacobian: ca.SX  # d s+ / d(s, da)
    hessian: ca.SX  # of weight L + costate' s+, in (s, da)
    action_jacobian: ca.SX  # the nonzeros of da / dp, packed to the left
    policy_hessian: ca.SX  # the nonzeros of Qa . d2a / d(s, p) dp; none for Gauss-Newton
    pattern: SparsityPattern


class Knot:
    """A stage of the closed loop, or its `last` knot. Each kernel is compiled when first used."""

    def __init__(self, loop: ClosedLoop, last: bool) -> None:
        self._loop, self._last = loop, last
        self._terms = loop.cost.end if last else loop.cost.stage
        self._point = ca.vertcat(loop.plant.x, loop.plant.u)
        self.costate = ca.SX.sym("costate", loop.state.numel())
        self.weight = ca.SX.sym("weight")
        self._second_order: dict[bool, tuple[int, SparsityPattern]] = {}

    @cached_property
    def step(self) -> int:
        """Writes the next state, the cost and the tape."""
        loop, plant = self._loop, self._loop.plant
        if self._last:
            return self._compile("step", [], [ca.SX(0, 1), total(self._terms), ca.SX(0, 1)])
        following = column(plant.next_state + loop.disturbance, loop.action[plant.nu :, 0])
        outputs = [following, total(self._terms), plant.stop_gradient.restore(loop.tape)]
        return self._compile("step", [], outputs)

    @cached_property
    def adjoint(self) -> int:
        """From the tape, Vs+, the weight and Vp+, writes Vs and Vp. Vp may overwrite Vp+."""
        loop = self._loop
        Qs, Qa = self._gradients
        n = loop.state.numel()
        through_action = ca.jtimes(loop.action, ca.vertcat(loop.state, loop.tuned), Qa, True)
        later = ca.SX.sym("later", loop.tuned.numel())
        outputs = [Qs + through_action[:n, 0], later + through_action[n:, 0]]
        return self._compile("adjoint", [*self._backward_ports, lanes(later)], outputs)

    @cached_property
    def audit(self) -> int:
        """Writes u, the cost without penalties, and the constraints' residuals and violations."""
        loop, unpenalized = self._loop, self._loop.unpenalized_cost
        violation = ca.substitute(loop.residual, loop.shift, ca.SX.zeros(loop.shift.numel()))
        cost = total(unpenalized.end if self._last else unpenalized.stage)
        return self._compile("audit", [], [column(loop.plant.u, cost, loop.residual, violation)])

    @cached_property
    def distance(self) -> int:
        """Writes the distance to one block, the same for all lanes. This is 0 without regions."""
        loop = self._loop
        if loop.structure.distance is None:
            return 0
        state, _, *settings = loop.ports
        ports = [state, shared(loop.structure.block), *settings]
        return Kernel("regions", ports, [lanes(loop.measured(loop.structure.distance))]).address

    def second_order(self, exact: bool) -> tuple[int, SparsityPattern]:
        """From the tape, Vs+ and the weight, writes a `KnotExpansion` for each lane."""
        if exact not in self._second_order:
            *outputs, pattern = self.expansion(exact)
            ports = [rows(output) for output in self._loop.closed(outputs)]
            kernel = Kernel("second order", [*self._loop.ports, *self._backward_ports], ports)
            self._second_order[exact] = kernel.address, pattern
        return self._second_order[exact]

    def expansion(self, exact: bool) -> KnotExpansion:
        loop, plant = self._loop, self._loop.plant
        n, m = loop.state.numel(), loop.action.numel()
        nx, nu = plant.nx, plant.nu
        # These are d(u, next memory) and d(x, u), each with respect to (s, da).
        action_chain = ca.horzcat(ca.jacobian(loop.action, loop.state), ca.SX.eye(m))
        action_chain = ca.diag(loop.unsaturated) @ action_chain
        chain = ca.vertcat(ca.SX.eye(n + m)[:nx, :], action_chain[:nu, :])
        if exact:
            hamiltonian = self.weight * total(self._terms)
            if not self._last:
                hamiltonian += ca.dot(self.costate[:nx], plant.next_state)
            open_loop_hessian, _ = ca.hessian(hamiltonian, self._point)
        else:
            _, stage_hessian = expansion(self._terms, self._point)
            open_loop_hessian = self.weight * stage_hessian
        hessian = chain.T @ open_loop_hessian @ chain
        if self._last:
            nothing = ca.SX(0, 1)
            pattern = SparsityPattern(np.zeros((m, 0), int), np.zeros((0, 2), int))
            return KnotExpansion(nothing, hessian, nothing, nothing, pattern)

        plant_rows = plant.state_map @ (plant.reduced_jacobian() @ chain)
        jacobian = ca.vertcat(plant_rows, action_chain[nu:, :])
        policy_hessian = ca.SX(n + loop.tuned.numel(), loop.tuned.numel())
        if exact:
            # A symbol stands in for Qa, so that Qa itself is not differentiated.
            _, Qa = self._gradients
            held = ca.SX.sym("Qa", m)
            weighted, _ = ca.hessian(ca.dot(held, loop.action), ca.vertcat(loop.state, loop.tuned))
            weighted = ca.substitute(ca.sparsify(weighted), held, Qa)
            hessian += ca.diagcat(weighted[:n, :n], ca.SX(m, m))
            policy_hessian = weighted[:, n:]
        action_jacobian, columns = _packed(ca.jacobian(loop.action, loop.tuned))
        places = np.array(policy_hessian.sparsity().get_triplet(), int).T.copy()
        nonzeros = column(*policy_hessian.nonzeros())
        return KnotExpansion(
            jacobian, hessian, action_jacobian, nonzeros, SparsityPattern(columns, places)
        )

    @cached_property
    def _gradients(self) -> tuple[ca.SX, ca.SX]:
        """Qs with the action held, and Qa."""
        loop, plant = self._loop, self._loop.plant
        nx, order = plant.nx, loop.structure.memory.numel()
        stage_gradient, _ = expansion(self._terms, self._point)
        gradient = self.weight * stage_gradient  # in (x, u)
        memory_costate = ca.SX(order, 1)
        if not self._last:
            reduced_costate = plant.state_map.T @ self.costate[:nx]
            gradient += ca.jtimes(plant.adjoint_step, self._point, reduced_costate, True)
            memory_costate = self.costate[nx:, 0]
        Qs = column(gradient[:nx], ca.SX(order, 1))
        Qa = loop.unsaturated * column(gradient[nx:], memory_costate)
        return Qs, Qa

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
