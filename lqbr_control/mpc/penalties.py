"""Holds a problem's constraints in receding horizon, as an augmented Lagrangian.

Each row c of a constraint costs dt rho r^2 / 2 at each knot, where rho is its penalty, r is how far
c + s lies outside the planning bounds, and the shift s is the Lagrange multiplier over rho. MPC
makes one multiplier update per plan:

    s <- RETENTION (s + step (r - s))
"""

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.mpc.constraints import USABLE_FRACTION
from lqbr_control.mpc.definition import Bounds, PathConstraint, ProblemDefinition
from lqbr_control.optimize.augmented_lagrangian import Violation
from lqbr_control.optimize.trajectory.multipliers import KnotMultipliers

# The multipliers leak, so that a constraint that cannot be met does not wind them up for ever.
RETENTION = 0.999  # per plan
NO_VIOLATION = Violation("", 0.0)


class ConstraintPenalties:
    """The penalty terms of a problem's constraints, which it adds to that problem's cost.

    A path has one row (x, u) per knot, and `shifts` one row per knot with a column for each of
    `names`.
    """

    def __init__(self, definition: ProblemDefinition) -> None:
        self._entries = definition.constraints
        self._inputs = definition.cost.weights
        structure = definition.config.policy.structure
        if structure != "time_varying" and any(entry.needs_path for entry in self._entries):
            raise ConfigError(
                f"A {structure} policy follows its reference and plans no path: use time_varying "
                "for obstacles, constraints.effort_rate and any constraint but the joint limits."
            )
        constraints = [entry.constraint for entry in self._entries]
        self._multipliers = KnotMultipliers(definition.plant, definition.cost, constraints)
        self.names = self._multipliers.names
        self._widened: np.ndarray | None = None  # the weights that `widen_joint_bounds` last saw

    def assign(self, weights: np.ndarray, config: Config) -> None:
        """Write the planning bounds and the penalties into a vector of the cost's weights."""
        for entry in self._entries:
            self._assign_bounds(weights, entry, entry.planning_bounds(config))
            penalty = {f"{entry.constraint.key}_penalty": entry.penalty(config)}
            self._inputs.assign(weights, **penalty)

    def widen_joint_bounds(
        self, weights: np.ndarray, positions: np.ndarray, velocities: np.ndarray
    ) -> None:
        """Make room in `weights` for the reference's positions and velocities, each (knots, nq).

        The reference starts wherever the robot is, and a bound that excluded it would jerk the
        robot. A trajectory may run at the velocity limit itself, and a joint that was held to the
        planning margin would fall ever further behind. The widening lasts only until the next call.
        """
        if self._widened is not weights:  # These are a new tuning's, so their bounds are intact.
            self._widened = weights
            self._views = views = self._inputs.views(weights)
            self._tuned_lower = views.position_limit_lower.copy()
            self._tuned_upper = views.position_limit_upper.copy()
            self._tuned_speed = views.velocity_limit_upper.copy()
        views = self._views
        np.minimum(self._tuned_lower, positions.min(axis=0), out=views.position_limit_lower)
        np.maximum(self._tuned_upper, positions.max(axis=0), out=views.position_limit_upper)
        # The margin goes above the reference, as room to catch up, but never above the true limit.
        speed = np.minimum(np.abs(velocities).max(axis=0), self._tuned_speed) / USABLE_FRACTION
        np.maximum(self._tuned_speed, speed, out=views.velocity_limit_upper)
        np.negative(views.velocity_limit_upper, out=views.velocity_limit_lower)

    def update_multipliers(
        self,
        path: np.ndarray,
        shifts: np.ndarray,
        parameters: np.ndarray,
        weights: np.ndarray,
        step: float,
    ) -> None:
        """Update `shifts` in place. A step of 0 clears them, which leaves plain penalties."""
        self._multipliers.update(path, shifts, np.append(parameters, weights), step)
        shifts *= RETENTION if step else 0.0

    def worst_violation(
        self, path: np.ndarray, parameters: np.ndarray, weights: np.ndarray, config: Config
    ) -> Violation:
        """Measure the path against the true bounds, without the planning margins."""
        weights = weights.copy()
        for entry in self._entries:
            self._assign_bounds(weights, entry, entry.bounds(config))
        amounts = self._multipliers.violations(path, np.append(parameters, weights))
        return Violation.worst(self.names, amounts) if amounts.any() else NO_VIOLATION

    def _assign_bounds(self, weights: np.ndarray, entry: PathConstraint, bounds: Bounds) -> None:
        key = entry.constraint.key
        lower, upper = bounds
        self._inputs.assign(weights, **{f"{key}_lower": lower, f"{key}_upper": upper})
