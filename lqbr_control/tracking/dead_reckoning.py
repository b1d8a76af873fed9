"""Carries on a joint's state from the model and the commands, without its readings."""

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.models.integrators import constant_acceleration
from lqbr_control.models.robot import Robot


def reckoned_state(kernel: Recurrence, estimate: ca.SX, reckoned: ca.SX, dt: ca.SX) -> ca.SX:
    """The estimate (q, v), with each `reckoned` joint carried on from the last tick instead."""
    nq = reckoned.numel()
    q, v = ca.vertsplit(kernel.state("reckoned_state", 2 * nq), nq)
    a = kernel.state("reckoned_acceleration", nq)
    ahead = ca.vertcat(*constant_acceleration(q, v, a, dt))
    return ca.if_else(ca.vertcat(reckoned, reckoned), ahead, estimate)


def reckon_ahead(kernel: Recurrence, state: ca.SX, acceleration: ca.SX) -> None:
    """Keep the state (q, v) and the acceleration, for `reckoned_state` at the next tick."""
    kernel.advance("reckoned_state", state)
    kernel.advance("reckoned_acceleration", acceleration)


def blind_acceleration(
    robot: Robot, blind: ca.SX, excess_effort: ca.SX, seen_acceleration: ca.SX
) -> ca.SX:
    """The acceleration (nq,) by which to carry on the joints whose readings are lost.

    Among the blind joints, M a = `excess_effort`, which is the effort (nu,) beyond what would hold
    the robot still. Any other joint keeps the acceleration that it was seen to have.
    """
    dynamics = robot.dynamics
    mass = dynamics.mass_matrix(dynamics.q) * (blind @ blind.T) + ca.diag(1 - blind)
    effort = dynamics.applied_effort(excess_effort)
    right_side = ca.densify(ca.if_else(blind, effort, seen_acceleration))
    return ca.ldl_solve(right_side, *ca.ldl(mass))
