"""Measures the load: the effort that holds the robot still, beyond the configured model's gravity.

The adapted model would not do as the base, since a contact can pass for a payload in it.
"""

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import limited, low_pass
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.monitor import Observations

LOAD_BANDWIDTH = 10.0  # rad/s
SLIP_BANDWIDTH = 30.0  # rad/s at which the load is noted while a joint slips
# A standing effort is moved off the edge of static friction by the larger of these two fractions,
# of the modelled friction and of the bound on unknown friction.
MODELLED_FRICTION_MARGIN = 0.5
UNKNOWN_FRICTION_MARGIN = 0.12


def configured_weight(robot: Robot) -> ca.SX:
    """g(q) of the model as it was configured, in terms of the drive's effort: (nu,)."""
    return robot.dynamics.with_parameters(robot.dynamics.holding_effort(robot.dynamics.q))


def measure_load(
    kernel: Recurrence, robot: Robot, seen: Observations, bounded: ca.SX, watched: ca.SX, dt: ca.SX
) -> ca.SX:
    """The load (nu,), low-passed. If `bounded`, outside effort is left out of it."""
    dynamics = robot.dynamics
    to_driven, parameters = dynamics.selection.T, dynamics.parameters
    holding = dynamics.gravity_torque(dynamics.q)
    holding -= seen.unexplained - bounded * seen.outside
    load = to_driven @ holding / parameters["actuator_gain"] - configured_weight(robot)

    # While a joint speeds up, an error in its inertia would pass for a load, so the filter slows.
    # That is smoothed first, since the noise in r cancels only under a filter that stays the same.
    inertial = seen.motion.inertial + parameters["rotor_inertia"] * seen.motion.acceleration
    inertial = low_pass(kernel.state("smooth_inertial", robot.nq), inertial, 2 * LOAD_BANDWIDTH, dt)
    kernel.advance("smooth_inertial", inertial)
    bandwidth = watched * LOAD_BANDWIDTH / (1 + (2 * inertial / seen.bounds.friction) ** 2)
    previous = kernel.state("measured_load", robot.nu)
    filtered = low_pass(previous, load, to_driven @ bandwidth, dt)
    return kernel.advance("measured_load", ca.if_else(to_driven @ watched, filtered, previous))


def friction_margin(robot: Robot, unknown_friction: ca.SX) -> ca.SX:
    """How much of a slipping joint's measured load is friction, at the least: (nq,).

    The modelled friction is part of the measured load only near rest, where the model's fades.
    """
    v = robot.dynamics.v
    modelled = MODELLED_FRICTION_MARGIN * robot.dynamics.parameters["friction"]
    faded = 1 - ca.fabs(v) / ca.sqrt(v**2 + robot.friction_velocity**2)
    unknown = UNKNOWN_FRICTION_MARGIN * unknown_friction * ca.DM(~robot.unguarded)
    return modelled * faded + ca.fmax(unknown - modelled, 0)


def carried_load(
    kernel: Recurrence, measured_load: ca.SX, margin: ca.SX, slip: ca.SX, blind: ca.SX, dt: ca.SX
) -> ca.SX:
    """The load to leave on a joint that gets no feedback. Every vector is (nu,).

    A joint that slips takes its load and its friction, and left with both it would slip on. So this
    aims inside the band of static friction. Only a slip shows where that band lies.
    """
    previous = kernel.state("carried", measured_load.numel())
    inside_band = measured_load - margin * ca.sign(slip)
    noted = low_pass(previous, inside_band, SLIP_BANDWIDTH * ca.fabs(slip), dt)
    noted = measured_load + limited(noted - measured_load, 2 * margin)
    return kernel.advance("carried", ca.if_else(blind, previous, noted))
