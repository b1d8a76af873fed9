"""Multipliers, one for each trajectory, knot and row. costs/constraints.py has the terms."""

from typing import NamedTuple

import numpy as np

from lqbr_control.optimize.gradient.objective import Objective

PENALTY_GROWTH, MAX_PENALTY = 10.0, 1e10
ENOUGH_PROGRESS = 0.25  # a row whose violation shrinks less than this has stalled


class Violation(NamedTuple):
    name: str
    amount: float  # in the constraint's own unit; 0 if all hold


class Audit(NamedTuple):
    cost: float  # without penalties
    violations: np.ndarray  # each row's worst
    movement: float  # the most that an update moves a shift: 0 at a constrained optimum


def audit(objective: Objective, update: bool) -> Audit:
    """Measure the present policy, and if asked, move the multipliers to their next estimate."""
    on_input, first = objective.loop.on_input, objective.problem.plant.nu + 1
    rows = len(on_input)
    cost, worst, movement = 0.0, np.zeros(rows), 0.0
    for index, shares, _, out in objective.audits():
        used = shares != 0
        cost += objective.own_costs(out)[used] @ shares[used]
        measured = out[:, first:].reshape(len(out), 2, rows, -1)
        measured[..., ~used] = 0.0
        # The last knot has no input, and no policy can move the first state.
        measured[-1][:, on_input] = measured[0][:, ~on_input] = 0.0
        worst = np.maximum(worst, abs(measured[:, 1]).max(axis=(0, 2)))
        movement = max(movement, abs(measured[:, 0] - objective.shifts[index]).max())
        if update:
            objective.shifts[index] = np.nan_to_num(measured[:, 0], posinf=0.0, neginf=0.0)
    return Audit(float(cost), worst, float(movement))


def penalty_places(objective: Objective) -> np.ndarray:
    """Where each row's penalty is in `objective.weights`."""
    loop = objective.loop
    spans = [loop.cost.weights.span(f"{constraint.key}_penalty") for constraint in loop.constraints]
    return np.array([i for span in spans for i in range(span.start, span.stop)], int)


def stiffen(objective: Objective, stalled: np.ndarray) -> None:
    """Raise these rows' penalties, and keep their multipliers."""
    places = penalty_places(objective)
    factors = np.where(stalled & (objective.weights[places] < MAX_PENALTY), PENALTY_GROWTH, 1.0)
    objective.weights[places] *= factors
    objective.shifts /= factors[:, None]
