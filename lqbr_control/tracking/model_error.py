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

# The defaults, and the shares of an effort limit to which they are cut on a weak joint.
OUTSIDE_FORCE, OUTSIDE_SHARE = 30.0, 0.08  # N
UNKNOWN_PAYLOAD, PAYLOAD_SHARE = 2.5, 0.4  # kg
PRESSING_SHARE = 0.2  # that a joint may add while it fails to follow its reference
FRICTION_SHARE, FRICTION_SHARE_WHEN_SWINGING = 0.03, 0.3
FRICTION_SPEED = 2.0  # rad/s at which unknown damping is as large as unknown friction
TOOL_RADIUS = 0.1  # m from the tool's frame, within which a load hangs or a force acts
# Rotors may be this much lighter or heavier than modelled, as shares; and heavier again by what
# the effort limit accelerates at this rate [rad/s^2], since most URDFs leave them out.
LIGHTER_ROTOR, HEAVIER_ROTOR, ROTOR_ACCELERATION = 0.8, 2.0, 50.0


class Filtered(NamedTuple):
    """Low-passed signals, a row a joint."""

    acceleration: ca.SX
    inertial: ca.SX  # M a + c, of the links
    applied: ca.SX  # u


class Bounds(NamedTuple):
    """A row a joint, in N m or N."""

    lower: ca.SX  # of the model's error
    upper: ca.SX
    outside: ca.SX  # the limit on effort beyond those
    friction: ca.SX  # the most that there may be
    unit_weight: ca.SX  # the effort of 1 kg at the tool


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


def model_error_bounds(kernel: Recurrence, robot: Robot, frame: str, motion: Filtered) -> Bounds:
    """`allowances` gives the inputs that this adds to the kernel."""
    d, nq, gravity = robot.dynamics, robot.nq, ca.DM(robot.gravity)
    placements = robot.tree.placements(d.q)
    friction = kernel.input("unknown_friction", nq) + d.parameters["friction"]
    masses = _link_weights(robot.tree, placements, gravity) + ca.fabs(motion.inertial)
    either_way = friction + kernel.input("unknown_damping", nq) * ca.fabs(d.v)
    either_way += kernel.input("mass_error") * masses
    either_way += kernel.input("gain_error") * ca.fabs(motion.applied)

    modelled = d.parameters["payload_mass"] if robot.corrections.payload_frame else 0
    lightest, heaviest = -modelled, ca.fmax(kernel.input("heaviest_payload") - modelled, 0)
    most_payload = kernel.input("most_payload_effort", nq)
    lower, upper, lever, unit_weight = -either_way, either_way, ca.SX.zeros(nq), ca.SX.zeros(nq)
    for tool in tool_frames(robot, frame):
        linear, angular = _jacobians(robot.tree, placements, tool)
        pull = linear.T @ (gravity - linear @ motion.acceleration)
        tilt = _norms(ca.skew(gravity) @ angular)
        beside = limited(ca.fmax(heaviest, modelled) * TOOL_RADIUS * tilt, most_payload / 4)
        ends = lightest * pull, limited(heaviest * pull, most_payload)
        lower, upper = lower + ca.fmin(*ends) - beside, upper + ca.fmax(*ends) + beside
        lever = ca.fmax(lever, _norms(linear) + TOOL_RADIUS * _norms(angular))
        unit_weight += linear.T @ gravity

    lighter = LIGHTER_ROTOR * d.parameters["rotor_inertia"] * motion.acceleration
    heavier = -kernel.input("unknown_rotor", nq) * motion.acceleration
    lower, upper = lower + ca.fmin(lighter, heavier), upper + ca.fmax(lighter, heavier)
    outside = ca.fmin(kernel.input("outside_force") * lever, kernel.input("most_outside", nq))
    return Bounds(lower, upper, outside, friction, unit_weight)


def allowances(
    robot: Robot, settings: Config, effort_limit: np.ndarray
) -> dict[str, np.ndarray | float]:
    """The kernel's inputs, from the `safety` settings, widened by the uncertain ranges."""
    own, parameters, driven = settings.safety, robot.dynamics.parameters, robot.actuated
    uncertainty = Uncertainty(robot, settings.uncertain)
    lowest, highest = map(parameters.views, (uncertainty.lowest, uncertainty.highest))
    width = parameters.views(uncertainty.highest - uncertainty.lowest)
    # A motor's size says how large its errors are, however far `limits.effort` tightens it.
    size = np.full(robot.nq, 1e12)  # a passive joint is not watched
    size[driven] = np.minimum(
        np.where(np.isfinite(robot.effort_limit), robot.effort_limit, effort_limit), 1e12
    )
    friction = size * np.where(robot.unguarded, FRICTION_SHARE_WHEN_SWINGING, FRICTION_SHARE)
    if own.unknown_friction:
        names = robot.actuated_names
        friction[driven] = per_joint("safety.unknown_friction", own.unknown_friction, names)
    force = per_joint("safety.outside_force", own.outside_force or OUTSIDE_FORCE, ["the tool"])
    payload = per_joint("safety.unknown_payload", own.unknown_payload or UNKNOWN_PAYLOAD, ["it"])
    declared = highest.payload_mass.item() if robot.corrections.payload_frame else 0.0
    stated_payload = own.unknown_payload or settings.uncertain.payload_mass
    rotor = HEAVIER_ROTOR * robot.rotor_inertia + size / ROTOR_ACCELERATION
    return {
        "unknown_friction": friction + width.friction,
        "unknown_damping": friction / FRICTION_SPEED + width.damping,
        "mass_error": own.mass_error + (width.link_mass.max() if robot.corrections.links else 0.0),
        "gain_error": (width.actuator_gain / lowest.actuator_gain).max(),
        "heaviest_payload": declared + payload,
        "most_payload_effort": size * (1.0 if stated_payload else PAYLOAD_SHARE),
        "most_pressing": np.inf if stated_payload or own.outside_force else PRESSING_SHARE * size,
        "unknown_rotor": rotor + width.rotor_inertia,
        "outside_force": force,
        "most_outside": np.inf if own.outside_force else OUTSIDE_SHARE * size,
    }


def _jacobians(tree: Tree, placements: list[Placement], frame: str) -> tuple[ca.SX, ca.SX]:
    """Of a link's linear and angular velocity in the base, each (3, nq)."""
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
