"""Reads a URDF and reduces it to what dynamics need."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pinocchio as pin

from lqbr_control.description import xacro_expansion
from lqbr_control.description.urdf_rules import (
    MOMENTS,
    MOVABLE,
    check_robot,
    link_inertia,
    link_name,
)
from lqbr_control.description.xml_tree import MAX_BYTES, number, numbers, read_xml, to_text, words
from lqbr_control.errors import ModelError
from lqbr_control.reading import read_limited


@dataclass(frozen=True)
class Joint:
    """A movable joint as the URDF states it. A missing effort or speed limit is infinite."""

    name: str
    kind: str  # revolute, continuous or prismatic
    child: str  # the link that it moves
    lower: float
    upper: float
    soft_lower: float  # of <safety_controller>, or else the same as `lower`
    soft_upper: float
    velocity_limit: float
    effort_limit: float
    damping: float
    friction: float
    mimics: str | None  # the joint that it follows


def read_file(path: str | Path, xacro_arguments: Sequence[str] = ()) -> bytes:
    """The file's URDF, expanded if it holds xacro, whatever the file is called."""
    text = read_limited(path, "URDF", MAX_BYTES, ModelError)
    try:
        is_xacro = bool(xacro_arguments) or xacro_expansion.has_macros(read_xml(text))
    except ModelError as error:
        raise ModelError(f"Cannot read {path}. {error}") from None
    return xacro_expansion.expand(Path(path), xacro_arguments) if is_xacro else text


def parse(text: str | bytes) -> ET.Element:
    """Return the checked <robot> element."""
    robot = read_xml(text)
    if robot.tag != "robot":
        raise ModelError(f"A URDF starts with <robot>, but this file starts with <{robot.tag}>.")
    if xacro_expansion.has_macros(robot):
        raise ModelError("This URDF still holds xacro: expand it, or name its file in robot.urdf.")
    world = robot.find("link[@name='world']")
    if world is None and robot.find("joint/parent[@link='world']") is not None:
        robot.insert(0, ET.Element("link", name="world"))  # simulators supply it, so files omit it
    check_robot(robot)
    return robot


def movable_joints(robot: ET.Element) -> dict[str, Joint]:
    """The joints that are not fixed, by name, in the file's order."""
    joints = (_joint(e) for e in robot.findall("joint") if e.get("type") in MOVABLE)
    return {joint.name: joint for joint in joints}


def joints_above(robot: ET.Element) -> dict[str, list[str]]:
    """For each link, the movable joints between the root and it, in that order."""
    parent_joints = {link_name(joint, "child"): joint for joint in robot.findall("joint")}
    above: dict[str, list[str]] = {}
    for link in robot.findall("link"):
        name = link.attrib["name"]
        chain = above[name] = []
        while (joint := parent_joints.get(name)) is not None:
            if joint.get("type") in MOVABLE:
                chain.insert(0, joint.attrib["name"])
            name = link_name(joint, "parent")
    return above


def reduced(robot: ET.Element, locked: Mapping[str, float]) -> str:
    """A URDF of inertias and joints alone, with the `locked` joints fixed at those positions.

    Every number is written anew, so that Pinocchio and MuJoCo read the same robot.
    """
    result = ET.Element("robot", name=robot.get("name") or "robot")
    for source in robot.findall("link"):
        link = ET.SubElement(result, "link", name=source.attrib["name"])
        if source.find("inertial") is not None:
            _add_inertial(link, source)
    for source in robot.findall("joint"):
        name, kind = source.attrib["name"], source.attrib["type"]
        joint = ET.SubElement(result, "joint", name=name, type="fixed" if name in locked else kind)
        for role in ("parent", "child"):
            ET.SubElement(joint, role, link=link_name(source, role))
        xyz, rpy = _origin(source, "origin")
        if locked.get(name):
            motion = _axis(source) * locked[name]
            rotation = pin.rpy.rpyToMatrix(rpy)
            if kind == "prismatic":
                xyz += rotation @ motion
            else:
                rpy = pin.rpy.matrixToRpy(rotation @ pin.exp3(motion))
        ET.SubElement(joint, "origin", xyz=words(xyz), rpy=words(rpy))
        if joint.get("type") != "fixed":
            ET.SubElement(joint, "axis", xyz=words(_axis(source)))
            # The parsers insist on limits; the real ones are in `movable_joints`.
            ET.SubElement(joint, "limit", effort="1", velocity="1")
    return to_text(result)


def _add_inertial(link: ET.Element, source: ET.Element) -> None:
    mass, inertia = link_inertia(source)
    xyz, rpy = _origin(source, "inertial/origin")
    min_moment = np.linalg.eigvalsh(inertia).min()
    # MuJoCo takes neither a moment rounded below zero, nor a singular inertia that is turned.
    if min_moment < 0 or (min_moment < 1e-13 and np.triu(inertia, 1).any()):
        inertia += (1e-12 - min_moment) * np.eye(3)
    inertial = ET.SubElement(link, "inertial")
    ET.SubElement(inertial, "origin", xyz=words(xyz), rpy=words(rpy))
    ET.SubElement(inertial, "mass", value=repr(mass))
    moments = words(inertia[np.triu_indices(3)]).split()
    ET.SubElement(inertial, "inertia", dict(zip(MOMENTS, moments, strict=True)))


def _origin(owner: ET.Element, tag: str) -> tuple[np.ndarray, np.ndarray]:
    return numbers(owner, tag, "xyz", [0, 0, 0]), numbers(owner, tag, "rpy", [0, 0, 0])


def _axis(joint: ET.Element) -> np.ndarray:
    axis = numbers(joint, "axis", "xyz", [1, 0, 0])
    if np.linalg.norm(axis) < 1e-9:
        raise ModelError(f"Joint {joint.get('name')!r} has a zero <axis>: give it a direction.")
    return axis / np.linalg.norm(axis)


def _soft_range(joint: ET.Element, lower: float, upper: float) -> tuple[float, float]:
    """The part of the range that <safety_controller> allows.

    A missing soft limit is 0. As in ros2_control, soft limits that leave no room count as none.
    """
    soft_lower = max(lower, number(joint, "safety_controller", "soft_lower_limit", 0, math.inf))
    soft_upper = min(upper, number(joint, "safety_controller", "soft_upper_limit", 0, math.inf))
    return (soft_lower, soft_upper) if soft_lower < soft_upper else (lower, upper)


def _joint(element: ET.Element) -> Joint:
    def limit(key: str) -> float:
        # The format's default for one missing bound is 0.
        return number(element, "limit", key, 0, math.inf)

    kind = element.attrib["type"]
    mimic = element.find("mimic")
    stops = (-math.inf, math.inf) if kind == "continuous" else (limit("lower"), limit("upper"))
    soft_lower, soft_upper = stops if kind == "continuous" else _soft_range(element, *stops)
    return Joint(
        name=element.attrib["name"],
        kind=kind,
        child=link_name(element, "child"),
        lower=stops[0],
        upper=stops[1],
        soft_lower=soft_lower,
        soft_upper=soft_upper,
        # Exporters write 0 for an unknown limit, and Gazebo -1 for none.
        velocity_limit=max(limit("velocity"), 0) or math.inf,
        effort_limit=max(limit("effort"), 0) or math.inf,
        damping=number(element, "dynamics", "damping", 0),
        friction=number(element, "dynamics", "friction", 0),
        mimics=None if mimic is None else mimic.get("joint", "?"),
    )
