"""Checks of the URDF: what loads, but is unlikely to be true of the machine."""

import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np

from lqbr_control.description import transmissions, urdf
from lqbr_control.description.urdf_rules import link_inertia
from lqbr_control.drives import DRIVES
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.checks.finding import Finding, quoted

TOKEN_MASS = 0.01  # kg: URDFs give a link that is only a frame less than this
TOKEN_INERTIA = 1e-7  # kg m^2, likewise
MAX_GYRATION_RADIUS = 2.0  # m
HUGE_EFFORT = 1000.0  # N m or N
HUGE_RANGE = 1000.0  # rad or m
HIGH_ACCELERATION = 200.0  # rad/s^2: a huge effort limit is plausible if it gives less than this
ABSURD_ACCELERATION = 1e4  # rad/s^2
TYPICAL_STEP = 0.01  # s between a plan's knots


def check_description(robot: Robot) -> Iterator[Finding]:
    element = urdf.parse(robot.source)
    yield from _inertias(robot, element)
    yield from _friction(robot)
    yield from _limits(robot, urdf.movable_joints(element))
    yield from _drives(robot, element)


def _inertias(robot: Robot, element: ET.Element) -> Iterator[Finding]:
    links_by_fault = defaultdict(list)
    above = urdf.joints_above(element)
    for link in element.findall("link[inertial]"):
        name = link.attrib["name"]
        moves = set(above[name]) & set(robot.joint_names)
        if moves and (fault := _inertia_fault(*link_inertia(link))):
            links_by_fault[fault].append(name)
    for fault, links in links_by_fault.items():
        yield Finding("warning", "inertia", f"The inertia of {quoted(links)} {fault}.")
    if not links_by_fault:
        yield Finding("ok", "inertia", "Every moving link's inertia is physically possible.")


def _inertia_fault(mass: float, inertia: np.ndarray) -> str:
    """Return what is wrong with a link's inertia, as the end of a sentence, or else nothing."""
    smallest, middle, largest = np.linalg.eigvalsh(inertia)
    if largest < TOKEN_INERTIA and mass < TOKEN_MASS:
        return ""
    if largest == 0:
        return "is zero, although the link has mass: put in its true inertia"
    if smallest + middle < 0.99 * largest:
        return "has a moment above the sum of the other two, which no body has: correct it"
    is_identity = smallest == largest == 1 and mass < 10  # the usual placeholder
    if is_identity or largest > mass * MAX_GYRATION_RADIUS**2:
        return "is far too large for the mass: replace the placeholder, or convert it to kg m^2"
    return ""


def _friction(robot: Robot) -> Iterator[Finding]:
    # Over one step of a plan, damping resists a change of speed as added inertia would.
    inertia = np.diag(robot.mass_matrix(robot.home)) + TYPICAL_STEP * robot.damping
    friction = robot.friction[robot.actuated]
    stops_abruptly = friction > ABSURD_ACCELERATION * inertia[robot.actuated]
    sticks = friction > robot.effort_limit / 2
    yield from _warn(
        "friction",
        list(compress(robot.actuated_names, stops_abruptly | sticks)),
        "The friction of {} is huge compared with the effort limit or the inertia, and may keep "
        "the robot from settling: correct robot.friction, or set robot.rotor_inertia.",
    )


def _limits(robot: Robot, joints: dict[str, urdf.Joint]) -> Iterator[Finding]:
    driven, effort = robot.actuated_names, robot.effort_limit
    in_urdf = np.array([joints[name].effort_limit for name in driven])
    yield from _warn(
        "limits",
        list(compress(driven, (effort == in_urdf) & _looks_like_placeholder(robot))),
        "The effort limit of {} looks like a placeholder, and would protect nothing: put the "
        "motor's true limit in the URDF or in robot.effort_limit.",
    )
    yield from _warn(
        "limits",
        list(compress(driven, np.isinf(in_urdf) & np.isfinite(effort))),
        "The URDF has no effort limit for {}: make sure that robot.effort_limit is true.",
    )
    yield from _warn(
        "limits",
        list(compress(driven, effort > in_urdf)),
        "robot.effort_limit is above the URDF's limit for {}.",
    )
    yield from _warn(
        "limits",
        list(compress(driven, np.isinf(robot.velocity_limit[robot.actuated]))),
        "Nothing limits the speed of {}: set robot.velocity_limit.",
    )
    yield from _warn(
        "limits",
        list(compress(robot.joint_names, ~robot.wraps & (robot.upper - robot.lower > HUGE_RANGE))),
        "The range of {} looks like a placeholder: give the true one, or make it continuous.",
    )
    yield from _warn(
        "limits",
        [name for name in robot.joint_names if joints[name].lower == joints[name].upper],
        "The URDF has no range for {}: make sure that robot.lower and robot.upper are true.",
    )


def _looks_like_placeholder(robot: Robot) -> np.ndarray:
    """Return whether each effort limit is too large, or too uniform, to be a real motor's."""
    effort = robot.effort_limit
    inertia = np.diag(robot.mass_matrix(robot.home))[robot.actuated]
    huge = (effort >= HUGE_EFFORT) & (effort > HIGH_ACCELERATION * inertia)
    absurd = effort > ABSURD_ACCELERATION * inertia.max()
    all_alike = robot.nu >= 4 and len(set(effort)) == 1 and len(set(robot.velocity_limit)) == 1
    return np.isfinite(effort) & (huge | absurd | all_alike)


def _drives(robot: Robot, element: ET.Element) -> Iterator[Finding]:
    driven = robot.actuated_names
    tag, declared = transmissions.declared_drives(element)
    if set(declared) & set(driven):
        yield from _warn(
            "drive",
            [name for name in driven if name not in declared],
            f"robot.actuated has {{}}, which {tag} does not drive.",
        )
    if tag == "<ros2_control>":
        mode = next(name for name, drive in DRIVES.items() if drive is robot.drive)
        offers = {name: transmissions.declared_modes(element, [name])[1] for name in declared}
        yield from _warn(
            "drive",
            [name for name in driven if mode not in offers.get(name, [mode])],
            f"<ros2_control> has no {mode} command interface for {{}}: add one, or change "
            "drive.mode.",
        )
    joints, above = urdf.movable_joints(element), urdf.joints_above(element)
    carrying = {carrier for name in robot.joint_names for carrier in above[joints[name].child]}
    if mimics := [name for name in joints if name in carrying and joints[name].mimics]:
        message = f"The model does not couple the mimic {quoted(mimics)}, so its torques are wrong."
        yield Finding("error", "drive", message)


def _warn(topic: str, joints: list[str], message: str) -> Iterator[Finding]:
    """Yield a warning if there are any such joints. Their names replace {} in the message."""
    if joints:
        yield Finding("warning", topic, message.format(quoted(joints)))
