"""The augmented Lagrangian method, which every optimizer and the MPC use for path constraints.

At each knot, a row c of a constraint adds dt rho r^2 / 2 to the cost (see costs/constraints.py).
The residual r is how far c + shift lies outside its bounds, and the shift is the multiplier divided
by the penalty rho. A round descends on that cost and then updates

    shift <- r,    rho <- 10 rho  for each row whose violation has stalled.

Arrays of shifts and residuals have the knots on their first axis and the rows on their second.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lqbr_control.costs.constraints import Constraint
from lqbr_control.costs.cost import Cost
from lqbr_control.status import Status

PENALTY_GROWTH = 10.0
MAX_PENALTY = 1e10
ENOUGH_PROGRESS = 0.25  # A row has stalled unless a round cuts its violation to this fraction.


class Violation(NamedTuple):
    """The constraint row that is broken the most."""

    name: str
    amount: float  # in the constraint's own unit; 0 if all hold

    @classmethod
    def worst(cls, names: Sequence[str], amounts: np.ndarray) -> "Violation":
        return cls(names[int(amounts.argmax())], float(amounts.max()))


class MultiplierUpdate(NamedTuple):
    """What one update of the multipliers found."""

    violations: np.ndarray  # (rows,): the maximum over all knots and trajectories
    movement: float  # the largest change of a shift, which is 0 at a constrained optimum


class Subproblem(Protocol):
    """An optimizer's side of the method."""

    def descend(self) -> Status:
        """Lower the cost, penalties included, for one round."""

    def update_multipliers(self) -> MultiplierUpdate: ...

    def raise_penalties(self, stalled: np.ndarray) -> None:
        """`stalled` has one boolean for each row."""

    def out_of_iterations(self) -> bool: ...


def minimize_constrained(subproblem: Subproblem, tolerance: float, max_rounds: int) -> Status:
    """Make rounds until descent has ended and no shift moves by more than `tolerance`."""
    previous_violations: np.ndarray | float = np.inf
    for _ in range(max_rounds):
        status = subproblem.descend()
        if status is Status.NOT_FINITE:
            return status
        violations, movement = subproblem.update_multipliers()
        if movement <= tolerance and status in (Status.CONVERGED, Status.NO_PROGRESS):
            return status
        if status is Status.OUT_OF_TIME:
            return status
        if subproblem.out_of_iterations():
            return Status.MAX_ITERATIONS
        acceptable = np.maximum(tolerance, ENOUGH_PROGRESS * previous_violations)
        subproblem.raise_penalties(violations > acceptable)
        previous_violations = violations
    return Status.NO_PROGRESS


def drop_unreachable(residuals: np.ndarray, on_input: np.ndarray) -> None:
    """Zero what no policy can change: the first knot's state rows, and the last knot's inputs."""
    residuals[0, ~on_input] = 0.0
    residuals[-1, on_input] = 0.0


def update_shifts(shifts: np.ndarray, residuals: np.ndarray, step: float = 1.0) -> np.ndarray:
    """Move the shifts the fraction `step` of the way to the residuals, and return the change."""
    change = step * (residuals - shifts)
    shifts += change
    return change


class Penalties:
    """Each constraint row's penalty rho, as it lies in an optimizer's vector of weights."""

    def __init__(self, cost: Cost, constraints: Sequence[Constraint], weights: np.ndarray) -> None:
        spans = [cost.weights.span(f"{constraint.key}_penalty") for constraint in constraints]
        self._places = np.array([i for span in spans for i in range(span.start, span.stop)], int)
        self._weights = weights

    @property
    def values(self) -> np.ndarray:
        return self._weights[self._places]

    @values.setter
    def values(self, penalties: np.ndarray | float) -> None:
        self._weights[self._places] = penalties

    def grow(self, stalled: np.ndarray) -> np.ndarray:
        """Raise these rows' penalties. Divide the shifts by the result, to keep the multipliers."""
        factors = np.where(stalled & (self.values < MAX_PENALTY), PENALTY_GROWTH, 1.0)
        self._weights[self._places] *= factors
        return factors
