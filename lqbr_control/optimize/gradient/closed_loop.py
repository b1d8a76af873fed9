"""A plant, a cost and a policy structure joined into one loop, as expressions.

The loop's state is s = (x, memory), and the policy's action is a = (u before limits, next memory).
"""

from dataclasses import replace
from functools import cached_property

import casadi as ca
import numpy as np

from lqbr_control.costs.constraints import add_constraints
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.inputs import Inputs
from lqbr_control.kernels.ports import Port, lanes, shared
from lqbr_control.optimize.gradient.problem import Problem
from lqbr_control.policies.policy import Structure

FIRST_PENALTY = 10.0


def column(*parts: ca.SX) -> ca.SX:
    """A dense stack that may be empty."""
    return ca.densify(ca.vertcat(ca.SX(0, 1), *parts))


class ClosedLoop:
    """The expressions of one step of a problem's plant under a structure's control."""

    def __init__(self, problem: Problem, structure: Structure) -> None:
        self.plant = plant = problem.plant
        self.structure = structure
        self.state = column(plant.x, structure.memory)
        self.tuned = structure.block[np.flatnonzero(structure.tunable).tolist(), 0]

        # Every trajectory has its own multipliers, but all have the same reference. So `cost`
        # begins with an empty reference, which comes to hold the constraints' shifts alone.
        self.unpenalized_cost = problem.cost
        self.cost = replace(problem.cost.copy(), reference=Inputs())
        self.constraints = tuple(problem.constraints)
        rows = add_constraints(self.cost, plant, self.constraints, FIRST_PENALTY)
        self.residual, self.names, self.on_input = rows
        self.shift = self.cost.reference.symbol

        deviations = problem.deviations().ravel()
        noisy = np.flatnonzero(deviations).tolist()
        self.draws = ca.SX.sym("draws", len(noisy))
        noise = ca.SX.zeros(2 * plant.nx)
        if noisy:
            noise[noisy] = self.cost.weights.add("noise", deviations[noisy]) * self.draws
        self.disturbance, self._sensor_noise = noise[: plant.nx], noise[plant.nx :]

        self.limit = self.cost.weights.add("input_limit", plant.input_limit)
        self._check()
        self.action = self.measured(column(structure.control, structure.next_memory))
        command = self.action[: plant.nu]
        self.control = ca.fmin(ca.fmax(command, -self.limit), self.limit)
        # The diagonal of d(u, next memory) / d action: 0 for a saturated input, and otherwise 1.
        self.unsaturated = column(
            ca.fabs(command) <= self.limit, ca.SX.ones(structure.memory.numel())
        )

    @cached_property
    def ports(self) -> list[Port]:
        """The inputs with which every kernel of a knot begins."""
        regional = self.structure.distance is not None
        return [
            lanes(self.state),
            (lanes if regional else shared)(self.structure.block),
            lanes(self.plant.parameters.symbol),
            shared(self.cost.weights.symbol),
            shared(self.unpenalized_cost.reference.symbol),
            lanes(self.draws),
            lanes(self.shift),
        ]

    @cached_property
    def tape(self) -> ca.SX:
        """What the plant's step computes and its derivative reuses, such as the factors of M."""
        return column(
            *(symbol.nz[:] for symbol, _ in self.plant.stop_gradient.pairs if symbol.nnz())
        )

    def measured(self, expression: ca.SX) -> ca.SX:
        """The expression as the policy sees it, with sensor noise added to x."""
        return ca.substitute(expression, self.plant.x, self.plant.x + self._sensor_noise)

    def closed(self, expressions: list[ca.SX]) -> list[ca.SX]:
        """The expressions with the policy's limited control in place of u."""
        return ca.cse(ca.substitute(expressions, [self.plant.u], [self.control]))

    def _check(self) -> None:
        plant, structure = self.plant, self.structure
        sizes = structure.control.numel(), structure.next_memory.numel(), len(structure.tunable)
        wanted = plant.nu, structure.memory.numel(), structure.block.numel()
        if sizes != wanted:
            raise ProblemError(
                f"The control, next_memory and tunable of {structure.name} have sizes {sizes}: "
                f"give them sizes {wanted}."
            )
        known = [port.column for port in self.ports]
        terms = [term.value for term in (*self.cost.stage, *self.cost.end)]
        policy = [structure.control, structure.next_memory]
        if structure.distance is not None:
            policy.append(structure.distance)
        for what, inputs, outputs in (
            ("cost or a constraint", [*known, plant.u], terms),
            ("policy structure", known, policy),
        ):
            free = ca.Function("check", inputs, outputs, {"allow_free": True}).get_free()
            if free:
                raise ProblemError(
                    f"The {what} uses {', '.join(free[:4])}, which the problem does not have: "
                    "build it from the same plant."
                )
