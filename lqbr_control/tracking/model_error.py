"""How wrong the model may be: the bounds that tell its error from an outside force.

All effort r that the model does not explain obeys  M a + c + g + drag = u + r.  At each joint, r
counts as model error while it lies within the sum of these intervals:

    friction     +- (unknown + modelled friction + unknown damping |v|)
    link masses  +- mass_error (each link's weight + |M a + c|)
    payload      [least, most mass] J' (gravity - J a),  and +- for a centre beside the tool
    rotors       -[least, most inertia] a
    motor        +- gain error |u|

A payload only ever pulls down and a rotor only resists acceleration, so a table or a collision
leaves the bounds much sooner than a load does.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.kernels.recurrence import Recurrence
from lqbr_control.kernels.signals import limited
from lqbr_control.models.robot import Robot, per_joint
from lqbr_control.models.tree import Placement, Tree
from lqbr_control.models.uncertainty import Uncertainty

# The defaults of `safety`. On a weak joint, each is cut to a fraction of the effort limit.
OUTSIDE_FORCE = 30.0  # N
OUTSIDE_FORCE_FRACTION = 0.08
UNKNOWN_PAYLOAD = 2.5  # kg
UNKNOWN_PAYLOAD_FRACTION = 0.4
# More fractions of the effort limit: what a joint may add while it fails to follow its reference,
# and its unknown friction, which on a joint that takes part in a swing stands for all its errors.
PRESSING_FRACTION = 0.2
FRICTION_FRACTION = 0.03
SWINGING_FRICTION_FRACTION = 0.3
FRICTION_SPEED = 2.0  # rad/s at which unknown damping is as large as unknown friction
TOOL_RADIUS = 0.1  # m from the tool's frame, within which a load hangs or a force acts
# A rotor may be lighter or heavier than modelled by these fractions. Since most URDFs leave rotors
# out, it may be heavier again by the inertia that the effort limit accelerates at this rate.
LIGHTER_ROTOR = 0.8
HEAVIER_ROTOR = 2.0
ROTOR_ACCELERATION = 50.0  # rad/s^2
UNLIMITED = 1e12  # N m, finite so that it can be multiplied by zero


class FilteredMotion(NamedTuple):
    """The monitor's low-passed signals that the bounds depend on. Each is (nq,)."""

    acceleration: ca.SX
    inertial: ca.SX  # M a + c, of the links
    applied: ca.SX  # u


class Bounds(NamedTuple):
    """How much effort the model may fail to explain. Each is (nq,), in N m or N."""

    lower: ca.SX  # of the model's error
    upper: ca.SX
    outside: ca.SX  # the limit on effort beyond those
    friction: ca.SX  # the largest that there may be
    unit_weight: ca.SX  # the effort of 1 kg at the tool
    max_unit_weight: ca.SX  # the largest size of that effort, if its centre is beside the tool


def tool_frames(robot: Robot, goal_frame: str) -> list[str]:
    """For each end of the tree, where loads hang: the link that the user names, or the furthest."""
    tree, named = robot.tree, (robot.corrections.payload_frame, goal_frame)

    def rank(frame: str) -> tuple[bool, float]:
        return frame in named, float(ca.norm_2(tree.frames[frame][1].position))

    ends = set(range(len(tree.bodies))) - {body.parent for body in tree.bodies}
    return [
        max((frame for frame, (body, _) in tree.frames.items() if body == end), key=rank)
        for end in sorted(ends)
    ]


def model_error_bounds(
    kernel: Recurrence, robot: Robot, goal_frame: str, motion: FilteredMotion
) -> Bounds:
    """The intervals above, summed. `model_error_inputs` fills the inputs that this declares."""
    dynamics, nq, gravity = robot.dynamics, robot.nq, ca.DM(robot.gravity)
    parameters, placements = dynamics.parameters, robot.tree.placements(dynamics.q)
    friction = kernel.input("unknown_friction", nq) + parameters["friction"]
    link_efforts = _link_weights(robot.tree, placements, gravity) + ca.fabs(motion.inertial)
    symmetric = friction + kernel.input("unknown_damping", nq) * ca.fabs(dynamics.v)
    symmetric += kernel.input("mass_error") * link_efforts
    symmetric += kernel.input("gain_error") * ca.fabs(motion.applied)
    lower, upper = -symmetric, symmetric

    # The true payload, less the modelled one, lies between these masses.
    modelled_mass = parameters["payload_mass"] if robot.corrections.payload_frame else 0
    min_mass = -modelled_mass
    max_mass = ca.fmax(kernel.input("heaviest_payload") - modelled_mass, 0)
    max_payload_effort = kernel.input("max_payload_effort", nq)
    lever = ca.SX.zeros(nq)
    for tool in tool_frames(robot, goal_frame):
        linear, angular = _jacobians(robot.tree, placements, tool)
        effort_per_kg = linear.T @ (gravity - linear @ motion.acceleration)
        extremes = min_mass * effort_per_kg, limited(max_mass * effort_per_kg, max_payload_effort)
        effort_per_kg_m = _norms(ca.skew(gravity) @ angular)  # of a centre beside the tool
        off_centre = ca.fmax(max_mass, modelled_mass) * TOOL_RADIUS * effort_per_kg_m
        off_centre = limited(off_centre, max_payload_effort / 4)
        lower = lower + ca.fmin(*extremes) - off_centre
        upper = upper + ca.fmax(*extremes) + off_centre
        lever = ca.fmax(lever, _norms(linear) + TOOL_RADIUS * _norms(angular))

    lighter = LIGHTER_ROTOR * parameters["rotor_inertia"] * motion.acceleration
    heavier = -kernel.input("unknown_rotor", nq) * motion.acceleration
    lower, upper = lower + ca.fmin(lighter, heavier), upper + ca.fmax(lighter, heavier)
    outside = ca.fmin(kernel.input("outside_force") * lever, kernel.input("max_outside", nq))
    return Bounds(lower, upper, outside, friction, *unit_weights(robot, goal_frame))


def unit_weights(robot: Robot, goal_frame: str) -> tuple[ca.SX, ca.SX]:
    """The effort (nq,) of 1 kg at the tool, and its largest size if its centre is beside it."""
    placements, gravity = robot.tree.placements(robot.dynamics.q), ca.DM(robot.gravity)
    at_tool, spread = ca.SX.zeros(robot.nq), ca.SX.zeros(robot.nq)
    for tool in tool_frames(robot, goal_frame):
        linear, angular = _jacobians(robot.tree, placements, tool)
        at_tool += linear.T @ gravity
        spread += TOOL_RADIUS * _norms(ca.skew(gravity) @ angular)
    return at_tool, ca.fabs(at_tool) + spread


def model_error_inputs(
    robot: Robot, config: Config, effort_limit: np.ndarray
) -> dict[str, np.ndarray | float]:
    """The kernel's inputs, from the `safety` settings, widened by the uncertain ranges."""
    safety, parameters, driven = config.safety, robot.dynamics.parameters, robot.actuated
    uncertainty = Uncertainty(robot, config.uncertain)
    lowest, highest = parameters.views(uncertainty.lowest), parameters.views(uncertainty.highest)
    width = parameters.views(uncertainty.highest - uncertainty.lowest)
    # A motor's rating says how large its errors are, however far `limits.effort` tightens it. A
    # passive joint has none, and is not watched.
    rating = np.full(robot.nq, UNLIMITED)
    rated = np.where(np.isfinite(robot.effort_limit), robot.effort_limit, effort_limit)
    rating[driven] = np.minimum(rated, UNLIMITED)

    friction = rating * np.where(robot.unguarded, SWINGING_FRICTION_FRACTION, FRICTION_FRACTION)
    if safety.unknown_friction:
        names = robot.actuated_names
        friction[driven] = per_joint("safety.unknown_friction", safety.unknown_friction, names)
    force = per_joint("safety.outside_force", safety.outside_force or OUTSIDE_FORCE, ["the tool"])
    unknown_payload = per_joint(
        "safety.unknown_payload", safety.unknown_payload or UNKNOWN_PAYLOAD, ["the tool"]
    )
    declared_payload = highest.payload_mass.item() if robot.corrections.payload_frame else 0.0
    # What the user states is believed in full, and not cut to a fraction of a weak joint's rating.
    states_payload = safety.unknown_payload or config.uncertain.payload_mass
    states_force = safety.outside_force
    rotor = HEAVIER_ROTOR * robot.rotor_inertia + rating / ROTOR_ACCELERATION
    link_mass_range = width.link_mass.max() if robot.corrections.links else 0.0
    return {
        "unknown_friction": friction + width.friction,
        "unknown_damping": friction / FRICTION_SPEED + width.damping,
        "mass_error": safety.mass_error + link_mass_range,
        "gain_error": (width.actuator_gain / lowest.actuator_gain).max(),
        "heaviest_payload": declared_payload + unknown_payload,
        "max_payload_effort": rating * (1.0 if states_payload else UNKNOWN_PAYLOAD_FRACTION),
        "max_pressing": np.inf if states_payload or states_force else PRESSING_FRACTION * rating,
        "unknown_rotor": rotor + width.rotor_inertia,
        "outside_force": force,
        "max_outside": np.inf if states_force else OUTSIDE_FORCE_FRACTION * rating,
    }


def _jacobians(tree: Tree, placements: list[Placement], frame: str) -> tuple[ca.SX, ca.SX]:
    """The Jacobians of a link's linear and angular velocity in the base, each (3, nq)."""
    index, offset = tree.frames[frame]
    point = (placements[index] @ offset).position
    linear, angular = ca.SX(3, len(tree.bodies)), ca.SX(3, len(tree.bodies))
    while index >= 0:
        body, axis = tree.bodies[index], placements[index].rotation[:, 2]
        if body.slides:
            linear[:, body.coordinate] = axis
        else:
            linear[:, body.coordinate] = ca.cross(axis, point - placements[index].position)
            angular[:, body.coordinate] = axis
        index = body.parent
    return linear, angular


def _link_weights(tree: Tree, placements: list[Placement], gravity: ca.DM) -> ca.SX:
    """The sum of the sizes of each link's gravity effort: errors need not cancel as weights do."""
    weights = ca.SX.zeros(len(tree.bodies))
    for index, (body, placement) in enumerate(zip(tree.bodies, placements, strict=True)):
        mass = body.inertia.mass
        moment = placement.rotation @ body.inertia.moment + mass * placement.position
        while index >= 0:
            joint, frame = tree.bodies[index], placements[index]
            axis = frame.rotation[:, 2]
            turning = ca.dot(ca.cross(gravity, axis), moment - mass * frame.position)
            effort = mass * ca.dot(axis, gravity) if joint.slides else turning
            weights[joint.coordinate] += ca.fabs(effort)
            index = joint.parent
    return weights


def _norms(columns: ca.SX) -> ca.SX:
    return ca.sqrt(ca.sum1(columns**2)).T
