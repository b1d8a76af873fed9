"""Checks of the URDF: what loads, but is unlikely to be true of the machine."""

import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from lqbr_control.description import transmissions, urdf
from lqbr_control.description.urdf_rules import link_inertia
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.checks.finding import Finding, names

LARGEST_GYRATION = 2.0  # m
HUGE_EFFORT, HUGE_RANGE = 1000.0, 1000.0
ABSURD_ACCELERATION = 1e4  # rad/s^2


def check_description(robot: Robot) -> Iterator[Finding]:
    element = urdf.parse(robot.source)
    yield from _inertias(robot, element)
    yield from _friction(robot)
    yield from _limits(robot, urdf.movable_joints(element))
    yield from _drives(robot, element)


def _inertias(robot: Robot, element: ET.Element) -> Iterator[Finding]:
    faults = defaultdict(list)
    above = urdf.joints_above(element)
    for link in element.findall("link[inertial]"):
        moves = set(above[link.attrib["name"]]) & set(robot.joint_names)
        if moves and (fault := _inertia_fault(*link_inertia(link))):
            faults[fault].append(link.attrib["name"])
    for fault, links in faults.items():
        yield Finding("warning", "inertia", f"The inertia of {names(links)} {fault}.")
    if not faults:
        yield Finding("ok", "inertia", "Every moving link's inertia is physically possible.")


def _inertia_fault(mass: float, inertia: np.ndarray) -> str:
    least, middle, most = np.linalg.eigvalsh(inertia)
    if most < 1e-7 and mass < 0.01:  # a frame's token inertial
        return ""
    if most == 0:
        return "is zero, though there is mass: give the body's own"
    if least + middle < 0.99 * most:
        return "has a moment above the sum of the other two, which no body has: correct it"
    if most > mass * LARGEST_GYRATION**2 or (least == most == 1 and mass < 10):
        return "is far too large for the mass: replace the placeholder, or convert it to kg m^2"
    return ""


def _friction(robot: Robot) -> Iterator[Finding]:
    friction, inertia = robot.friction, np.diag(robot.mass_matrix(robot.home))
    # Over a plan's step, damping resists a change of speed as this much inertia would.
    abrupt = friction > ABSURD_ACCELERATION * (inertia + 0.01 * robot.damping)
    sticky = np.flatnonzero(
        abrupt[robot.actuated] | (friction[robot.actuated] > robot.effort_limit / 2)
    )
    if which := [robot.actuated_names[index] for index in sticky]:
        yield Finding(
            "warning",
            "friction",
            f"The friction of {names(which)} is huge beside the effort limit or the inertia, and "
            "may not let the robot settle: correct robot.friction, or set robot.rotor_inertia.",
        )


def _limits(robot: Robot, joints: dict[str, urdf.Joint]) -> Iterator[Finding]:
    def warn(which: list[str], message: str) -> Iterator[Finding]:
        if which:
            yield Finding("warning", "limits", message.format(names(which)))

    def where(mask: np.ndarray, among: list[str] = robot.joint_names) -> list[str]:
        return [among[index] for index in np.flatnonzero(mask)]

    driven, effort = robot.actuated_names, robot.effort_limit
    stated = np.array([joints[name].effort_limit for name in driven])
    inertia = np.diag(robot.mass_matrix(robot.home))[robot.actuated]
    alike = robot.nu >= 4 and len({*effort}) == 1 and len({*robot.velocity_limit}) == 1
    huge = (effort >= HUGE_EFFORT) & (effort > 200 * inertia)
    absurd = effort > ABSURD_ACCELERATION * inertia.max()
    yield from warn(
        where((effort == stated) & np.isfinite(effort) & (huge | absurd | alike), driven),
        "The effort limit of {} looks like a placeholder, and would protect nothing: put the "
        "motor's own in the URDF or in robot.effort_limit.",
    )
    yield from warn(
        where(np.isinf(stated) & np.isfinite(effort), driven),
        "The URDF has no effort limit for {}: make sure that robot.effort_limit is true.",
    )
    yield from warn(
        where(effort > stated, driven), "robot.effort_limit is above the URDF's limit for {}."
    )
    yield from warn(
        where(np.isinf(robot.velocity_limit[robot.actuated]), driven),
        "Nothing limits the speed of {}: set robot.velocity_limit.",
    )
    yield from warn(
        where(~robot.wraps & (robot.upper - robot.lower > HUGE_RANGE)),
        "The range of {} looks like a placeholder: give the true one, or make it continuous.",
    )
    yield from warn(
        [name for name in robot.joint_names if joints[name].lower == joints[name].upper],
        "The URDF has no range for {}: make sure that robot.lower and robot.upper are true.",
    )


def _drives(robot: Robot, element: ET.Element) -> Iterator[Finding]:
    joints, above = urdf.movable_joints(element), urdf.joints_above(element)
    tag, declared = transmissions.declared_drives(element)
    driven = robot.actuated_names
    if {*declared} & {*driven} and (extra := [name for name in driven if name not in declared]):
        message = f"robot.actuated has {names(extra)}, which {tag} does not drive."
        yield Finding("warning", "drive", message)
    if lacking := [
        name for name in transmissions.without_effort_interface(element) if name in driven
    ]:
        message = f"<ros2_control> has no effort command interface for {names(lacking)}: add one."
        yield Finding("warning", "drive", message)
    carrying = {up for name in robot.joint_names for up in above[joints[name].child]}
    if mimics := [name for name in joints if name in carrying and joints[name].mimics]:
        message = f"The model does not couple the mimic {names(mimics)}, so its torques are wrong."
        yield Finding("error", "drive", message)
