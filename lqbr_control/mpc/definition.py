"""An optimal control problem, as the cost terms and the constraints define it piece by piece.

    minimize    sum_k dt/2 sum_i r_i(x_k, u_k)' W_i r_i(x_k, u_k)  +  the end cost
    subject to  x_k+1 = f(x_k, u_k),   lower_j <= c_j(x_k, u_k) <= upper_j

Expressions are compiled once. Weights, references and bounds are run-time inputs of that code,
so each is declared together with the rule that gives its value.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.config.config import Config
from lqbr_control.costs.constraints import Constraint
from lqbr_control.costs.cost import Cost, Squares
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot
from lqbr_control.models.wrappers import with_input_memory

Bounds = tuple[np.ndarray, np.ndarray]  # lower and upper, one number per row of a constraint


class ReferencePoint(NamedTuple):
    """The symbols of the reference motion at one knot, each of shape (nq,)."""

    position: ca.SX
    velocity: ca.SX
    acceleration: ca.SX


@dataclass(frozen=True)
class PathConstraint:
    """A constraint at every knot, with the rules by which the settings tune it."""

    constraint: Constraint
    # The augmented Lagrangian's weight on the squared violation.
    penalty: Callable[[Config], ArrayLike]
    # Bounds that follow the live settings. Without this, those in `constraint` stay.
    live_bounds: Callable[[Config], Bounds] | None = None
    # From the true lower and upper bounds, the narrower ones that a plan aims for.
    tighten: Callable[[np.ndarray, np.ndarray], Bounds] | None = None
    # Whether only a planned path can meet it, so that MPC refuses it with a stationary policy.
    needs_path: bool = True

    def bounds(self, config: Config) -> Bounds:
        if self.live_bounds is None:
            return self.constraint.lower, self.constraint.upper
        return self.live_bounds(config)

    def planning_bounds(self, config: Config) -> Bounds:
        bounds = self.bounds(config)
        return bounds if self.tighten is None else self.tighten(*bounds)


class ProblemDefinition:
    """A plant, with the cost and the constraints that have been added so far.

    `robot.dynamics.q`, `.v` and `.u` are the symbols of a knot's positions, velocities and
    efforts. `config` decides the problem's structure: whatever is read from it directly is fixed.
    """

    def __init__(
        self, robot: Robot, config: Config, plant: Plant, initial_effort: ArrayLike = 0.0
    ) -> None:
        self.robot = robot
        self.config = config
        self.plant = plant
        self.cost = Cost()
        self.constraints: list[PathConstraint] = []
        self.point = ReferencePoint(*(ca.SX.sym(name, robot.nq) for name in ReferencePoint._fields))
        self.references = ca.SX(0, 1)  # the value of each of `cost.reference`, in terms of `point`
        self._weight_rules: dict[str, Callable[[Config], ArrayLike]] = {}
        self._initial_effort = initial_effort
        self._remembers_effort = False

    def weight(self, name: str, rule: Callable[[Config], ArrayLike]) -> ca.SX:
        """Return the symbol of a number or array that `rule` reads from the live settings."""
        self._weight_rules[name] = rule
        return self.cost.weights.add(name, rule(self.config))

    def reference(self, name: str, value: ca.SX) -> ca.SX:
        """Return the symbol of a target that each knot gets from `value`, which is in `point`."""
        self.references = ca.vertcat(self.references, ca.vec(value.T))  # row by row
        shape = value.numel() if value.is_column() else value.shape
        return self.cost.reference.add(name, np.zeros(shape))

    def add_cost(self, residual: ca.SX, weight: ca.SX) -> None:
        """Charge dt residual' weight residual / 2 at each knot. The weight is scalar or per row."""
        self.cost.stage.append(Squares(residual, self.plant.dt * weight))

    def add_constraint(self, constraint: PathConstraint) -> None:
        self.constraints.append(constraint)

    def remember_effort(self) -> None:
        """Append the previous knot's efforts to the state of `plant`."""
        if not self._remembers_effort:
            self.plant = with_input_memory(self.plant, self._initial_effort)
            self._remembers_effort = True

    def weight_values(self, config: Config) -> np.ndarray:
        """Return the vector of `cost.weights` under these live settings."""
        values = {name: rule(config) for name, rule in self._weight_rules.items()}
        return self.cost.weights.values(**values)

    def exact_constraints(self) -> list[Constraint]:
        """Return the constraints with their true bounds, for a solver that converges on them."""
        exact = []
        for entry in self.constraints:
            lower, upper = entry.bounds(self.config)
            exact.append(replace(entry.constraint, lower=lower, upper=upper))
        return exact
