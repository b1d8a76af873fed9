"""Path constraints, as augmented-Lagrangian terms of a cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.cost import Cost, Squares
from lqbr_control.errors import ProblemError
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot, per_joint


@dataclass(frozen=True)
class Constraint:
    """The requirement lower <= value <= upper at every knot. A bound may be infinite."""

    key: str  # begins the names of its run-time inputs
    names: tuple[str, ...]  # one for each row of `value`, for reports
    value: ca.SX
    lower: np.ndarray
    upper: np.ndarray


def joint_limits(robot: Robot) -> list[Constraint]:
    """The robot's position limits and its velocity limits."""
    dynamics, speed = robot.dynamics, robot.velocity_limit
    positions = tuple(f"{name} position" for name in robot.joint_names)
    velocities = tuple(f"{name} velocity" for name in robot.joint_names)
    return [
        Constraint("position_limit", positions, dynamics.q, robot.soft_lower, robot.soft_upper),
        Constraint("velocity_limit", velocities, dynamics.v, -speed, speed),
    ]


def effort_limits(plant: Plant, limit: ArrayLike) -> Constraint:
    """|u| <= limit by the policy's own choice; the plant's `input_limit` clips it regardless."""
    return _symmetric("effort", plant, plant.u, limit)


def effort_rate_limits(plant: Plant, limit: ArrayLike) -> Constraint:
    """|u - previous u| / dt <= limit, on a plant from `with_input_memory`."""
    names = [f"{name}.previous" for name in plant.input_names]
    if not set(names) <= set(plant.state_names):
        raise ProblemError("An effort rate needs the last input: use with_input_memory(plant).")
    previous = plant.x[[plant.state_names.index(name) for name in names]]
    return _symmetric("effort rate", plant, (plant.u - previous) / plant.dt, limit)


def outside_sphere(
    robot: Robot, frame: str, centre: ArrayLike | ca.SX, radius: float, key: str = "sphere"
) -> Constraint:
    """The frame's origin stays `radius` metres or more from `centre`, in the base link's frame.

    For a sphere that moves, pass a run-time input such as cost.weights.add("centre", [0, 0, 1]).
    """
    if not 0 < radius < np.inf:
        raise ProblemError(f"The radius of {key} must be above 0 m: got {radius!r}.")
    place = centre if isinstance(centre, ca.SX) else per_joint("centre", centre, "xyz")
    offset = _origin(robot, frame) - place
    # The nanometre keeps the gradient finite at the centre.
    return _at_least(key, frame, ca.sqrt(ca.sumsqr(offset) + 1e-18), radius)


def outside_half_space(
    robot: Robot, frame: str, point: ArrayLike, normal: ArrayLike, key: str = "half_space"
) -> Constraint:
    """The frame's origin stays on the side of the plane through `point` that `normal` points to."""
    direction = per_joint("normal", normal, "xyz")
    if not 0 < np.linalg.norm(direction) < np.inf:
        raise ProblemError(f"The normal of {key} has no direction: give a finite, nonzero vector.")
    direction /= np.linalg.norm(direction)
    height = ca.dot(ca.SX(direction), _origin(robot, frame))
    return _at_least(key, frame, height, direction @ per_joint("point", point, "xyz"))


def _origin(robot: Robot, frame: str) -> ca.SX:
    return robot.tree.pose(robot.checked_frame(frame), robot.dynamics.q).position


def _at_least(key: str, frame: str, value: ca.SX, minimum: float) -> Constraint:
    names = (f"{frame} outside {key}",)
    return Constraint(key, names, ca.densify(value), np.array([minimum]), np.array([np.inf]))


def _symmetric(quantity: str, plant: Plant, value: ca.SX, limit: ArrayLike) -> Constraint:
    bound = per_joint(f"The {quantity} limit", limit, plant.input_names)
    if not (bound > 0).all():
        raise ProblemError(f"The {quantity} limit must be above 0: got {bound.tolist()}.")
    names = tuple(f"{name} {quantity}" for name in plant.input_names)
    return Constraint(f"{quantity.replace(' ', '_')}_bound", names, value, -bound, bound)


class ConstraintRows(NamedTuple):
    """The rows of several constraints, one after another."""

    residual: ca.SX
    names: list[str]
    on_input: np.ndarray  # bool: whether the row depends on u, which the last knot lacks


def add_constraints(
    cost: Cost, plant: Plant, constraints: Sequence[Constraint], penalty: float
) -> ConstraintRows:
    """Add each constraint's augmented Lagrangian term to the cost, with this first penalty."""
    residuals = [_add_term(cost, plant, constraint, penalty) for constraint in constraints]
    return ConstraintRows(
        ca.densify(ca.vertcat(ca.SX(0, 1), *residuals)),
        [name for constraint in constraints for name in constraint.names],
        np.array([ca.depends_on(c.value, plant.u) for c in constraints for _ in c.names], bool),
    )


def _add_term(cost: Cost, plant: Plant, constraint: Constraint, penalty: float) -> ca.SX:
    """Add dt rho |r|^2 / 2, and return r: how far value + shift lies outside the bounds.

    The shift is the multiplier divided by the penalty rho. This adds the weights KEY_lower,
    KEY_upper and KEY_penalty, and the reference KEY_shift.
    """
    key = constraint.key
    lower = cost.weights.add(f"{key}_lower", constraint.lower)
    upper = cost.weights.add(f"{key}_upper", constraint.upper)
    shifted = constraint.value + cost.reference.add(f"{key}_shift", np.zeros(len(constraint.names)))
    residual = ca.fmax(shifted - upper, 0) + ca.fmin(shifted - lower, 0)
    rho = cost.weights.add(f"{key}_penalty", np.full(len(constraint.names), penalty))
    term = Squares(residual, plant.dt * rho)
    cost.stage.append(term)
    if not ca.depends_on(constraint.value, plant.u):
        cost.end.append(term)
    return residual
