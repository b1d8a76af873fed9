"""What a URDF says or suggests about each joint's part: driven, passive, or part of a gripper."""

import re
import xml.etree.ElementTree as ET

from lqbr_control.description import urdf
from lqbr_control.description.xml_tree import numbers

GRIPPER = re.compile("grip|finger|thumb|knuckle|jaw|claw", re.IGNORECASE)


def declared_drives(robot: ET.Element) -> tuple[str, list[str]]:
    """The tag that names the driven joints, and those joints in its order."""
    commanded = robot.findall("ros2_control/joint[command_interface]")
    # Differential transmissions have tags such as <flexJoint>.
    geared = [e for e in robot.findall("transmission/*") if e.tag.lower().endswith("joint")]
    tag, elements = ("<ros2_control>", commanded) if commanded else ("<transmission>", geared)
    return tag, list(dict.fromkeys(element.get("name", "") for element in elements))


def without_effort_interface(robot: ET.Element) -> list[str]:
    """Joints that <ros2_control> commands, but not in effort."""
    return [
        joint.get("name", "")
        for joint in robot.findall("ros2_control/joint[command_interface]")
        if joint.find("command_interface[@name='effort']") is None
    ]


def zero_effort_joints(robot: ET.Element) -> list[str]:
    return [
        joint.attrib["name"]
        for joint in robot.findall("joint")
        if numbers(joint, "limit", "effort", [1], float("inf"))[0] == 0
    ]


def rotor_inertias(robot: ET.Element) -> dict[str, float]:
    """Each motor's inertia as its joint feels it, where a transmission has Drake's tags."""
    inertias = {}
    for transmission in robot.findall("transmission[joint]"):
        stated = {
            e.tag: float(numbers(e, ".", "value", [0])[0])
            for e in transmission.findall("actuator/*")
            if e.tag in ("drake:gear_ratio", "drake:rotor_inertia")
        }
        ratio, rotor = stated.get("drake:gear_ratio", 1), stated.get("drake:rotor_inertia", 0)
        inertias[transmission.findall("joint")[0].get("name", "")] = ratio**2 * rotor
    return inertias


def gripper_joints(robot: ET.Element) -> set[str]:
    """Joints at the end of an arm that are named like fingers, or that only move their mimics."""
    joints, above = urdf.movable_joints(robot), urdf.joints_above(robot)
    chains = {name: above[joint.child] for name, joint in joints.items()}
    leaders = {joint.mimics for joint in joints.values()}
    carriers = {up for name in joints if not joints[name].mimics for up in chains[name][:-1]}

    def begins_gripper(name: str) -> bool:
        on_arm = any(not GRIPPER.search(up) for up in chains[name][:-1])
        return on_arm and (bool(GRIPPER.search(name)) or name in leaders - carriers)

    first = set(filter(begins_gripper, joints))
    return {name for name in joints if first.intersection(chains[name])}
