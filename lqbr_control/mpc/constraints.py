"""The constraints that the settings name, and their multipliers along the horizon."""

from typing import Any

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.costs import constraints
from lqbr_control.costs.cost import Cost
from lqbr_control.errors import ConfigError
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot
from lqbr_control.optimize.trajectory.multipliers import KnotMultipliers

# The optimizer stays this far inside the limits, so that the controller's guard seldom acts.
POSITION_MARGIN, VELOCITY_SHARE, RATE_SHARE = 0.01, 0.95, 0.95
MAX_OBSTACLES = 32
RETENTION = 0.999  # a plan, so that a constraint that cannot be met winds nothing up for ever


class Constraints:
    """Adds its terms to the cost."""

    def __init__(self, robot: Robot, settings: Config, plant: Plant, cost: Cost) -> None:
        self._cost = cost
        self._weights: np.ndarray | None = None  # that `make_room` last changed
        self._obstacles, self._limits_rate = obstacles(robot, settings), plant.nx > 2 * robot.nq
        if (self._obstacles or self._limits_rate) and settings.policy.structure != "time_varying":
            raise ConfigError(
                f"A {settings.policy.structure} policy follows its reference and plans no path: "
                "use time_varying for obstacles and constraints.effort_rate."
            )
        every = [*constraints.joint_limits(robot), *self._obstacles]
        if self._limits_rate:
            every.append(constraints.effort_rate_limits(plant, 1.0))
        self._multipliers = KnotMultipliers(plant, cost, every)
        self.names = self._multipliers.names

    def weights(self, settings: Config, limits: Limits) -> dict[str, Any]:
        own, obstacle = settings.cost, settings.constraints.weight
        weights = self._bounds(limits, 1.0) | {
            f"{c.key}_penalty": obstacle for c in self._obstacles
        }
        weights["position_limit_penalty"] = own.limit * max(own.position)
        weights["velocity_limit_penalty"] = own.limit * max(own.velocity)
        if self._limits_rate:  # as for a step in effort over one knot
            weights["effort_rate_bound_penalty"] = (
                10 * own.limit * max(own.effort) * settings.mpc.dt**2
            )
        return weights

    def _bounds(self, limits: Limits, margin: float) -> dict[str, Any]:
        inset = margin * np.minimum(POSITION_MARGIN, (limits.upper - limits.lower) / 50)
        speed = limits.velocity * VELOCITY_SHARE**margin
        bounds = {
            "position_limit_lower": limits.lower + inset,
            "position_limit_upper": limits.upper - inset,
            "velocity_limit_lower": -speed,
            "velocity_limit_upper": speed,
        }
        if self._limits_rate:
            rate = limits.effort_rate * RATE_SHARE**margin
            bounds |= {"effort_rate_bound_lower": -rate, "effort_rate_bound_upper": rate}
        return bounds

    def make_room(self, weights: np.ndarray, positions: np.ndarray) -> None:
        """Widen the position bounds to take in these references, a row a knot.

        The reference starts wherever the robot is. A bound inside it would jerk the robot.
        """
        if self._weights is not weights:  # they are a new tuning's
            self._weights, views = weights, self._cost.weights.views(weights)
            self._lower, self._upper = views.position_limit_lower, views.position_limit_upper
            self._range = self._lower.copy(), self._upper.copy()
        np.minimum(self._range[0], positions.min(axis=0), out=self._lower)
        np.maximum(self._range[1], positions.max(axis=0), out=self._upper)

    def update(self, path: np.ndarray, shifts: np.ndarray, shared: np.ndarray, step: float) -> None:
        self._multipliers.update(path, shifts, shared, step)
        shifts *= RETENTION if step else 0.0

    def worst(
        self, path: np.ndarray, parameters: np.ndarray, weights: np.ndarray, limits: Limits
    ) -> tuple[str, float]:
        """The largest violation of the limits themselves, in its own unit; ("", 0) if none."""
        weights = weights.copy()
        self._cost.weights.assign(weights, **self._bounds(limits, 0.0))
        amounts = self._multipliers.violations(path, np.append(parameters, weights))
        return (self.names[amounts.argmax()], amounts.max().item()) if amounts.any() else ("", 0.0)


def obstacles(robot: Robot, settings: Config) -> list[constraints.Constraint]:
    own, frame = settings.constraints, settings.goal.frame
    if len(own.spheres) % 4 or len(own.half_spaces) % 6:
        raise ConfigError(
            "constraints.spheres takes four numbers for each, and constraints.half_spaces six."
        )
    spheres, planes = np.reshape(own.spheres, (-1, 4)), np.reshape(own.half_spaces, (-1, 2, 3))
    if not (np.isfinite(spheres).all() and np.isfinite(planes).all()):
        raise ConfigError("constraints.spheres and constraints.half_spaces take finite numbers.")
    if (count := len(spheres) + len(planes)) > MAX_OBSTACLES:
        raise ConfigError(f"{count} obstacles are over the limit of {MAX_OBSTACLES}: merge some.")
    if count and not frame:
        raise ConfigError("An obstacle needs goal.frame: name the link that is to avoid it.")
    return [
        *(
            constraints.outside_sphere(robot, frame, row[:3], row[3], f"sphere{index + 1}")
            for index, row in enumerate(spheres)
        ),
        *(
            constraints.outside_half_space(robot, frame, point, normal, f"half_space{index + 1}")
            for index, (point, normal) in enumerate(planes)
        ),
    ]
