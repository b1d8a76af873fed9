"""What a URDF says or suggests about each joint's role: driven, passive, or part of a gripper."""

import math
import re
import xml.etree.ElementTree as ET
from collections.abc import Sequence

from lqbr_control.description import urdf
from lqbr_control.description.xml_tree import number

GRIPPER = re.compile("grip|finger|thumb|knuckle|jaw|claw", re.IGNORECASE)


def declared_drives(robot: ET.Element) -> tuple[str, list[str]]:
    """The tag that names the driven joints, and those joints in its order."""
    commanded = robot.findall("ros2_control/joint[command_interface]")
    # Differential transmissions have tags such as <flexJoint>.
    geared = [e for e in robot.findall("transmission/*") if e.tag.lower().endswith("joint")]
    tag, elements = ("<ros2_control>", commanded) if commanded else ("<transmission>", geared)
    return tag, list(dict.fromkeys(element.get("name", "") for element in elements))


def declared_modes(robot: ET.Element, driven: Sequence[str]) -> tuple[str, list[str]]:
    """The tag that names the interfaces, and the modes that all these joints offer, best first.

    Joints that the tag does not name are left out of that.
    """
    offered: dict[str, set[str]] = {}
    tag, _ = declared_drives(robot)
    if tag == "<ros2_control>":
        for joint in robot.findall("ros2_control/joint[command_interface]"):
            names = {interface.get("name", "") for interface in joint.findall("command_interface")}
            offered.setdefault(joint.get("name", ""), set()).update(names)
    else:
        for transmission in robot.findall("transmission"):
            # Such as hardware_interface/EffortJointInterface, under the joint or its actuator.
            text = " ".join(e.text or "" for e in transmission.iter("hardwareInterface")).lower()
            for joint in transmission.findall("joint"):
                names = set(re.findall("(effort|position|velocity)jointinterface", text))
                offered.setdefault(joint.get("name", ""), set()).update(names)
    of_joints = [offered[name] for name in driven if offered.get(name)]
    shared = set.intersection(*of_joints) if of_joints else set()
    has_gains = {"kp", "kd"} <= shared or {"stiffness", "damping"} <= shared
    modes: list[str] = [mode for mode in ("effort", "position", "velocity") if mode in shared]
    return tag, ["impedance", *modes] if has_gains and len(modes) == 3 else modes


def zero_effort_joints(robot: ET.Element) -> list[str]:
    """Joints whose effort limit is 0, which means either that they are passive, or "unknown"."""
    return [
        joint.attrib["name"]
        for joint in robot.findall("joint")
        if number(joint, "limit", "effort", default=1, max_magnitude=math.inf) == 0
    ]


def rotor_inertias(robot: ET.Element) -> dict[str, float]:
    """Each motor's inertia as its joint feels it, where a transmission has Drake's tags."""
    inertias = {}
    for transmission in robot.findall("transmission[joint]"):
        stated = {
            e.tag: number(e, ".", "value", 0)
            for e in transmission.findall("actuator/*")
            if e.tag in ("drake:gear_ratio", "drake:rotor_inertia")
        }
        ratio = stated.get("drake:gear_ratio", 1)
        rotor = stated.get("drake:rotor_inertia", 0)
        inertias[transmission.findall("joint")[0].get("name", "")] = ratio**2 * rotor
    return inertias


def gripper_joints(robot: ET.Element) -> set[str]:
    """Joints at the end of an arm that are named like fingers, or that only move their mimics."""
    joints = urdf.movable_joints(robot)
    above_link = urdf.joints_above(robot)
    ancestors = {name: above_link[joint.child][:-1] for name, joint in joints.items()}
    mimicked = {joint.mimics for joint in joints.values()}
    independent = [name for name, joint in joints.items() if not joint.mimics]
    carry_independent = {ancestor for name in independent for ancestor in ancestors[name]}
    move_only_mimics = mimicked - carry_independent

    def begins_gripper(name: str) -> bool:
        on_arm = any(not GRIPPER.search(ancestor) for ancestor in ancestors[name])
        return on_arm and (bool(GRIPPER.search(name)) or name in move_only_mimics)

    roots = set(filter(begins_gripper, joints))
    return {name for name in joints if name in roots or roots.intersection(ancestors[name])}
