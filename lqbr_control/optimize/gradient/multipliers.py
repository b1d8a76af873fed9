"""Lagrange multipliers of path constraints, one for each trajectory, knot and row."""

from typing import NamedTuple

import numpy as np

from lqbr_control.optimize.augmented_lagrangian import drop_unreachable, update_shifts
from lqbr_control.optimize.gradient.objective import Objective


class ConstraintAudit(NamedTuple):
    """How a policy fares against the constraints."""

    cost: float  # without penalties
    violations: np.ndarray  # (rows,): the maximum over all knots and trajectories
    movement: float  # the largest change of a shift


def audit_constraints(objective: Objective, step: float) -> ConstraintAudit:
    """Measure the policy, and move the shifts the fraction `step` to their next estimate."""
    on_input = objective.loop.on_input
    cost, violations, movement = 0.0, np.zeros(len(on_input)), 0.0
    for batch in objective.audits():
        used = batch.probabilities != 0
        cost += batch.costs[used] @ batch.probabilities[used]
        for measured in (batch.residuals, batch.violations):
            measured[..., ~used] = 0.0
            drop_unreachable(measured, on_input)
        violations = np.maximum(violations, abs(batch.violations).max(axis=(0, 2)))
        residuals = np.nan_to_num(batch.residuals, posinf=0.0, neginf=0.0)
        change = update_shifts(objective.shifts[batch.number], residuals, step)
        movement = max(movement, abs(change).max())
    return ConstraintAudit(float(cost), violations, float(movement))
