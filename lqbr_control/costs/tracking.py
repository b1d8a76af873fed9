"""The standard cost of a robot: quadratic in the errors of its joints, efforts and one frame."""

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.cost import Cost, Squares
from lqbr_control.models.plant import Plant
from lqbr_control.models.robot import Robot


def tracking_cost(
    robot: Robot,
    plant: Plant,
    *,
    position: ArrayLike = 1.0,
    velocity: ArrayLike = 0.1,
    effort: ArrayLike = 0.001,
    frame: str | None = None,
    frame_position: float = 1.0,
    frame_orientation: float | None = None,
) -> Cost:
    """Each stage costs dt/2 times the weighted squared errors; the end costs e' end_state e / 2.

    The arguments are the defaults of the run-time weights of the same names. There are also
    `end_state` (2 nq, 2 nq), `end_frame_position` and `end_frame_orientation`, zero by default.
    The references are `position`, `velocity`, `effort`, `frame_position` and `frame_rotation`.
    """
    nq, dynamics = robot.nq, robot.dynamics
    cost = Cost()
    add_weight, add_reference = cost.weights.add, cost.reference.add
    goal = ca.vertcat(
        add_reference("position", robot.home), add_reference("velocity", np.zeros(nq))
    )
    error = dynamics.state_error(goal)
    state_weight = ca.vertcat(
        add_weight("position", np.broadcast_to(position, nq)),
        add_weight("velocity", np.broadcast_to(velocity, nq)),
    )
    effort_error = dynamics.u - add_reference("effort", np.zeros(robot.nu))
    cost.stage += [
        Squares(error, plant.dt * state_weight),
        Squares(effort_error, plant.dt * add_weight("effort", np.broadcast_to(effort, robot.nu))),
    ]
    cost.end.append(Squares(error, add_weight("end_state", np.zeros((2 * nq, 2 * nq)))))
    if frame is None:
        return cost

    def add_frame_term(name: str, residual: ca.SX, default: float) -> None:
        cost.stage.append(Squares(residual, plant.dt * add_weight(name, default)))
        cost.end.append(Squares(residual, add_weight(f"end_{name}", 0.0)))

    pose = robot.tree.pose(robot.checked_frame(frame), dynamics.q)
    target = add_reference("frame_position", np.zeros(3))
    add_frame_term("frame_position", pose.position - target, frame_position)
    if frame_orientation is not None:
        error = rotation_error(pose.rotation, add_reference("frame_rotation", np.eye(3)))
        add_frame_term("frame_orientation", error, frame_orientation)
    return cost


def rotation_error(rotation: ca.SX, target: ca.SX) -> ca.SX:
    """Nine residuals whose norm is 2 sin(angle / 2): near the angle, and smooth everywhere."""
    return ca.vec(rotation - target) / np.sqrt(2)
