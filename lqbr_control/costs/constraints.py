"""Path constraints, as augmented-Lagrangian terms of a cost."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from lqbr_control.costs.cost import Cost, Squares
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot


@dataclass(frozen=True)
class Constraint:
    """lower <= value <= upper at every knot. A bound may be infinite."""

    key: str  # prefixes the run-time inputs
    names: tuple[str, ...]  # one a row, for reports
    value: ca.SX
    lower: np.ndarray
    upper: np.ndarray


def joint_limits(robot: Robot) -> list[Constraint]:
    dynamics, speed = robot.dynamics, robot.velocity_limit
    positions = tuple(f"{name} position" for name in robot.joint_names)
    velocities = tuple(f"{name} velocity" for name in robot.joint_names)
    return [
        Constraint("position_limit", positions, dynamics.q, robot.lower, robot.upper),
        Constraint("velocity_limit", velocities, dynamics.v, -speed, speed),
    ]


def add_constraint(cost: Cost, plant: Plant, constraint: Constraint, penalty: float) -> ca.SX:
    """Add dt rho |r|^2 / 2, and return r: how far value + shift lies outside the bounds.

    The shift is the multiplier over rho, so the multiplier update is shift = r. The weights gain
    KEY_lower, KEY_upper and KEY_penalty, and each knot's reference gains KEY_shift.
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
