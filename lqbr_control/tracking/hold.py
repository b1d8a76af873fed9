"""The safe state: stop the robot, carry its load, and give way to whatever it presses on.

    effort = g(q) + load - M (w^2 (q - anchor) + 2 w v)

A load and a contact look the same at rest, so the hold tries which it is. It lets `load` leak away
and the anchor follow the joint. A contact's force then fades, and the joint hardly moves. A real
load makes the joint sink: after a few milliradians the leak stops, and an integrator takes the
load up again. The trial is repeated whenever an outside force changes, so a hand can push the robot
away, while a weight cannot.

Feedback acts only through readings that are trusted. A joint without them is braked by dead
reckoning, and then keeps the effort that was holding it.
"""

from typing import NamedTuple

import casadi as ca

from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import clip, limited, low_pass
from lqbr_control.models.plant import difference
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.guards import affordable_bandwidth, driven_inertia
from lqbr_control.tracking.monitor import Observations

LEAK_BANDWIDTH, LOAD_BANDWIDTH = 5.0, 10.0  # rad/s: of the trial, and of measuring the load
SLIP_BANDWIDTH = 30.0  # rad/s
INTEGRAL_SHARE = 0.2  # of w; stable with up to ten times the modelled inertia
DEADBAND = 0.001  # rad or m, in which the integrator rests, or it would hunt against friction
LONGEST_PULL = 0.05  # rad or m: the anchor is dragged along beyond this, so nothing springs back
BRAKING_TIME = 0.2  # s before the first trial
# How far a joint may sink in a trial [rad or m]: under model error, and under an outside force.
SINK, GIVE_WAY = 0.003, 0.025
# The change of an outside force, as a share, that starts a new trial. Lifting a load raises the
# force too, by its friction, so a rise while moving against it must be larger.
CHANGE, RISE_AGAINST = 0.2, 0.5
# A standing effort is moved off the edge of static friction by the larger of these shares of the
# modelled and of the unknown friction.
FRICTION_MARGIN, UNKNOWN_FRICTION_MARGIN = 0.5, 0.12


class Guidance(NamedTuple):
    """What the controller asks of the hold. Arrays have a row a joint."""

    engaged: ca.SX  # whether the hold commands the robot
    guided: ca.SX  # whether its anchor follows `reference`, in which case it tries nothing
    reference: ca.SX  # (2 nq,)
    spring: ca.SX  # 0 to damp only
    bandwidth: ca.SX  # the most w
    blind: ca.SX
    room: tuple[ca.SX, ca.SX]


class HoldEfforts(NamedTuple):
    """Each (nu,), with any gravity that the drive adds."""

    feedback: ca.SX
    standing: ca.SX  # what would keep the robot still without feedback
    weight: ca.SX  # g(q) of the configured model


def reckoned_state(kernel: Recurrence, estimate: ca.SX, blind: ca.SX, dt: ca.SX) -> ca.SX:
    """The estimate (q, v), with each blind joint carried on from the last tick."""
    nq = blind.numel()
    q, v = ca.vertsplit(kernel.state("reckoned_state", 2 * nq), nq)
    a = kernel.state("reckoned_acceleration", nq)
    ahead = ca.vertcat(q + dt * (v + dt / 2 * a), v + dt * a)
    return ca.if_else(ca.vertcat(blind, blind), ahead, estimate)


def reckon(
    kernel: Recurrence, robot: Robot, seen: Observations, excess: ca.SX, blind: ca.SX
) -> None:
    """M a = `excess`, among the blind joints alone. Any other goes on as it was seen to."""
    d = robot.dynamics
    mass = d.mass_matrix(d.q) * (blind @ blind.T) + ca.diag(1 - blind)
    effort = d.selection @ (d.parameters["actuator_gain"] * excess)
    known = ca.densify(ca.if_else(blind, effort, seen.motion.acceleration))
    kernel.advance("reckoned_state", d.x)
    kernel.advance("reckoned_acceleration", ca.ldl_solve(known, *ca.ldl(mass)))


def measure_load(
    kernel: Recurrence, robot: Robot, seen: Observations, bounded: ca.SX, watched: ca.SX, dt: ca.SX
) -> ca.SX:
    """The effort that holds the robot, beyond the configured model's gravity: (nu,).

    Adaptation's model would not do as the base, since a contact can pass for a payload in it. If
    `bounded`, outside effort is left out.
    """
    d, S, zero = robot.dynamics, robot.dynamics.selection, ca.SX.zeros(robot.nq)
    holding = d.tree.inverse_dynamics(d.q, zero, zero, robot.gravity)
    holding -= seen.unexplained - bounded * seen.outside
    load = S.T @ holding / d.parameters["actuator_gain"] - _configured_weight(robot)
    # While a joint speeds up, an error in its inertia would pass for a load.
    inertial = seen.motion.inertial + d.parameters["rotor_inertia"] * seen.motion.acceleration
    # Smoothed, since the noise in r cancels only under a filter that stays the same.
    inertial = low_pass(kernel.state("smooth_inertial", robot.nq), inertial, 2 * LOAD_BANDWIDTH, dt)
    kernel.advance("smooth_inertial", inertial)
    bandwidth = S.T @ (watched * LOAD_BANDWIDTH / (1 + (2 * inertial / seen.bounds.friction) ** 2))
    measured = kernel.state("measured_load", robot.nu)
    learned = ca.if_else(S.T @ watched, low_pass(measured, load, bandwidth, dt), measured)
    return kernel.advance("measured_load", learned)


def hold(
    kernel: Recurrence,
    robot: Robot,
    asked: Guidance,
    seen: Observations,
    measured_load: ca.SX,
    direction: ca.SX,
    dt: ca.SX,
) -> HoldEfforts:
    """`direction` is the way that each joint is slipping."""
    d, nq, rows = robot.dynamics, robot.nq, robot.actuated.tolist()
    inputs, blind, q = kernel.inputs, asked.blind[rows], d.q[rows]
    sighted = asked.engaged * (1 - blind)
    continuing = sighted * kernel.state("holding", robot.nu)
    kernel.advance("holding", sighted)

    # A new anchor lies where the joint will have stopped, so that it does not pull back.
    stop = d.q + limited(d.v / asked.bandwidth, LONGEST_PULL)
    anchor = ca.if_else(continuing, kernel.state("anchor", robot.nu), stop[rows])
    anchor = clip(anchor, asked.room[0][rows], asked.room[1][rows])
    anchor = ca.if_else(asked.guided, asked.reference[:nq][rows], anchor)
    offset = (1 - blind) * limited(difference(q, anchor, robot.wraps[rows]), LONGEST_PULL)
    velocity = (d.v - asked.guided * asked.reference[nq:])[rows]

    # No joint's feedback goes through the motor of one on the other side of the blind ones.
    alike = blind @ blind.T + (1 - blind) @ (1 - blind).T
    inertia = driven_inertia(d, d.mass_matrix(d.q)) * alike
    rate = inputs["effort_rate"]
    w = affordable_bandwidth(asked.bandwidth, rate, inertia @ velocity, inertia @ offset)
    # Stiffer where a light joint's own damping would make it crawl.
    stiffness = asked.spring * (w**2 * inertia + ca.diag(d.parameters["damping"][rows] * w / 2))

    margin = _friction_margin(robot, inputs["unknown_friction"])[rows]
    trying = (
        _trial(kernel, robot, seen, direction, continuing, dt) * (1 - asked.guided) * (1 - blind)
    )
    load = ca.if_else(continuing, kernel.state("load", robot.nu), measured_load)
    # Without a spring there is nothing to integrate, so a load returns to what it was.
    first_load = ca.if_else(continuing, kernel.state("first_load", robot.nu), measured_load)
    error = offset - limited(offset, DEADBAND)
    # Under a load beyond the bounds the spring is at its longest, so the damping is taken up too.
    sinking = (seen.outside[rows] * velocity > 0) * (2 * w * inertia @ velocity)
    integrated = load - dt * w * (INTEGRAL_SHARE * stiffness @ error + sinking)
    restored = ca.if_else(
        asked.spring,
        integrated,
        low_pass(load, first_load - margin * direction[rows], LOAD_BANDWIDTH, dt),
    )
    load = ca.if_else(trying, low_pass(load, 0, LEAK_BANDWIDTH, dt), restored)
    kernel.advance("load", limited(load, 2 * inputs["effort_limit"]))
    bounded = clip(first_load, -seen.bounds.upper[rows], -seen.bounds.lower[rows])
    kernel.advance("first_load", bounded)
    kernel.advance("anchor", q - ca.if_else(trying, low_pass(offset, 0, w, dt), offset))

    # Only a slip shows where the band of static friction lies, so that is when the middle is noted.
    carried, slipping = kernel.state("carried", robot.nu), ca.fabs(direction[rows])
    middle = measured_load - margin * ca.sign(direction[rows])
    noted = low_pass(carried, middle, SLIP_BANDWIDTH * slipping, dt)
    noted = measured_load + limited(noted - measured_load, 2 * margin)
    carried = kernel.advance("carried", ca.if_else(blind, carried, noted))
    weight = _configured_weight(robot)
    feedback = -stiffness @ offset - 2 * w * inertia @ velocity
    # A joint that has stood through its trial needs nothing beyond its weight.
    leaking = trying * (ca.fabs(load) > seen.bounds.friction[rows] / 4)
    kernel.output("leaking", ca.mmax(leaking + (1 - kernel.next_states["tried"])))
    return HoldEfforts(
        feedback=weight + ca.if_else(blind, carried, load) + feedback,
        standing=weight + ca.if_else(trying, 0, carried),
        weight=weight,
    )


def _trial(
    kernel: Recurrence,
    robot: Robot,
    seen: Observations,
    direction: ca.SX,
    continuing: ca.SX,
    dt: ca.SX,
) -> ca.SX:
    """Which driven joints are trying whether their load is real."""
    rows, nu = robot.actuated.tolist(), robot.nu
    q, r, outside = robot.dynamics.q[rows], seen.unexplained[rows], seen.outside[rows] != 0
    age = ca.mmax(continuing) * (kernel.state("hold_age") + dt)
    tried = kernel.advance("tried", kernel.advance("hold_age", age) > BRAKING_TIME)
    first = tried * (1 - kernel.state("tried")) * (1 - kernel.input("load_is_known"))

    mark = continuing * kernel.state("tried_effort", nu)
    was_outside = continuing * kernel.state("tried_outside", nu)
    lifting = (ca.fabs(r) > ca.fabs(mark)) * (direction[rows] * r < 0)
    share = ca.if_else(lifting, RISE_AGAINST, CHANGE)
    changed = ca.fabs(r - mark) > ca.fmax(share * ca.fabs(mark), seen.bounds.friction[rows])
    again = ca.fmax(first, ca.mmax(changed * ca.fmax(outside, was_outside)))
    kernel.advance("tried_effort", ca.if_else(again, r, mark))
    kernel.advance("tried_outside", ca.if_else(again, outside, was_outside))

    start = kernel.advance("tried_from", ca.if_else(again, q, kernel.state("tried_from", nu)))
    sunk = ca.fabs(difference(q, start, robot.wraps[rows])) > ca.if_else(outside, GIVE_WAY, SINK)
    trying = ca.fmax(again, continuing * kernel.state("trying", nu)) * (1 - sunk)
    return kernel.advance("trying", trying)


def _friction_margin(robot: Robot, unknown_friction: ca.SX) -> ca.SX:
    """A joint that slips takes its load and its friction. Left with both, it would slip on.

    The modelled friction is part of the measured load only near rest, where the model's fades.
    """
    d = robot.dynamics
    modelled = FRICTION_MARGIN * d.parameters["friction"]
    missed = 1 - ca.fabs(d.v) / ca.sqrt(d.v**2 + robot.friction_velocity**2)
    unknown = UNKNOWN_FRICTION_MARGIN * unknown_friction * ca.DM(~robot.unguarded)
    return modelled * missed + ca.fmax(unknown - modelled, 0)


def _configured_weight(robot: Robot) -> ca.SX:
    d = robot.dynamics
    gain = d.parameters.values()[d.parameters.span("actuator_gain")]
    return d.selection.T @ d.gravity(d.q) / gain
