"""Carries on the state of a joint whose readings are lost, from the model and the commands."""

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.models.integrators import constant_acceleration
from lqbr_control.models.robot import Robot


def reckoned_state(kernel: Recurrence, estimate: ca.SX, blind: ca.SX, dt: ca.SX) -> ca.SX:
    """The estimate (q, v), with each `blind` joint carried on from the last tick instead."""
    nq = blind.numel()
    q, v = ca.vertsplit(kernel.state("reckoned_state", 2 * nq), nq)
    a = kernel.state("reckoned_acceleration", nq)
    ahead = ca.vertcat(*constant_acceleration(q, v, a, dt))
    return ca.if_else(ca.vertcat(blind, blind), ahead, estimate)


def reckon_ahead(
    kernel: Recurrence, robot: Robot, blind: ca.SX, excess_effort: ca.SX, seen_acceleration: ca.SX
) -> None:
    """Keep the state and the acceleration for the next tick.

    Among the blind joints, M a = `excess_effort`, which is the effort (nu,) beyond what would hold
    the robot still. Any other joint keeps the acceleration that it was seen to have.
    """
    dynamics = robot.dynamics
    mass = dynamics.mass_matrix(dynamics.q) * (blind @ blind.T) + ca.diag(1 - blind)
    effort = dynamics.applied_effort(excess_effort)
    right_side = ca.densify(ca.if_else(blind, effort, seen_acceleration))
    kernel.advance("reckoned_state", dynamics.x)
    kernel.advance("reckoned_acceleration", ca.ldl_solve(right_side, *ca.ldl(mass)))
