"""Reads a URDF and reduces it to what dynamics need, naming whatever is wrong with it."""

import copy
import math
import xml.etree.ElementTree as ET
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pinocchio as pin

from lqbr_control.errors import ModelError

MAX_BYTES = 20_000_000
MOVABLE = ("revolute", "continuous", "prismatic")


@dataclass(frozen=True)
class Joint:
    """A movable joint as the URDF states it. A limit that it lacks is infinite."""

    name: str
    kind: str
    child: str
    lower: float
    upper: float
    velocity_limit: float
    effort_limit: float
    damping: float
    friction: float
    mimics: bool


def read_file(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"Cannot read the URDF {path}: {error.strerror}.") from None


def parse(text: str | bytes) -> ET.Element:
    """Return the checked <robot> element."""
    if len(text) > MAX_BYTES:
        raise ModelError(f"The URDF is over the limit of {MAX_BYTES // 10**6} MB.")
    try:
        robot = ET.fromstring(text.lstrip())
    except (ET.ParseError, ValueError, LookupError) as error:
        raise ModelError(f"The URDF is not well-formed XML: {error}.") from None
    if robot.tag != "robot":
        raise ModelError(f"A URDF starts with <robot>, but this file starts with <{robot.tag}>.")
    if any("xacro}" in element.tag for element in robot.iter()):
        raise ModelError("This file holds xacro macros: expand it with `xacro FILE > robot.urdf`.")
    _check_tree(robot)
    return robot


def movable_joints(robot: ET.Element) -> dict[str, Joint]:
    joints = (_joint(e) for e in robot.findall("joint") if e.get("type") in MOVABLE)
    return {joint.name: joint for joint in joints}


def reduced(robot: ET.Element, locked: Mapping[str, float]) -> str:
    """A URDF of inertias and joints alone, with the `locked` joints fixed at those positions."""
    result = ET.Element("robot", name=robot.get("name") or "robot")
    for link in robot.findall("link"):
        ET.SubElement(result, "link", name=link.attrib["name"]).extend(link.findall("inertial"))
    for source in robot.findall("joint"):
        name, kind = source.attrib["name"], source.attrib["type"]
        joint = ET.SubElement(result, "joint", name=name, type="fixed" if name in locked else kind)
        for tag in ("parent", "child", "origin"):
            joint.extend(copy.deepcopy(source.findall(tag)[:1]))
        if kind == "fixed":
            continue
        axis = _numbers(source, "axis", "xyz", [1, 0, 0])
        if not axis.any():
            raise ModelError(f"Joint {name!r} has a zero <axis>: give it a direction.")
        axis /= np.linalg.norm(axis)
        if name not in locked:
            ET.SubElement(joint, "axis", xyz=_text(axis))
            # The parsers insist on limits; the real ones are in `movable_joints`.
            ET.SubElement(joint, "limit", effort="1", velocity="1")
        elif locked[name]:
            _move_origin(joint, axis * locked[name], slides=kind == "prismatic")
    return to_text(result)


def to_text(robot: ET.Element) -> str:
    return ET.tostring(robot, encoding="unicode")


def _move_origin(joint: ET.Element, motion: np.ndarray, slides: bool) -> None:
    position = _numbers(joint, "origin", "xyz", [0, 0, 0])
    rotation = pin.rpy.rpyToMatrix(_numbers(joint, "origin", "rpy", [0, 0, 0]))
    if slides:
        position += rotation @ motion
    else:
        rotation = rotation @ pin.exp3(motion)
    for origin in joint.findall("origin"):
        joint.remove(origin)
    ET.SubElement(joint, "origin", xyz=_text(position), rpy=_text(pin.rpy.matrixToRpy(rotation)))


def _text(numbers: np.ndarray) -> str:
    return " ".join(repr(float(number)) for number in numbers)


def _numbers(owner: ET.Element, tag: str, key: str, default: list[float]) -> np.ndarray:
    element = owner.find(tag)
    text = None if element is None else element.get(key)
    if element is None or text is None:
        return np.array(default, dtype=float)
    try:
        numbers = np.array([float(word) for word in text.split()])
    except ValueError:
        numbers = np.zeros(0)
    if len(numbers) != len(default) or not np.isfinite(numbers).all():
        raise ModelError(
            f'{owner.tag.capitalize()} {owner.get("name")!r} has <{element.tag} {key}="{text}">, '
            f"where {len(default)} finite number(s) belong."
        )
    element.set(key, _text(numbers))  # every parser then reads the same numbers
    return numbers


def _joint(element: ET.Element) -> Joint:
    def number(tag: str, key: str, default: float) -> float:
        return float(_numbers(element, tag, key, [default])[0])

    kind = element.attrib["type"]
    # The format's default for one missing bound is 0; exporters write 0 for an unknown limit.
    lower, upper = number("limit", "lower", 0), number("limit", "upper", 0)
    if kind == "continuous":
        lower, upper = -math.inf, math.inf
    return Joint(
        name=element.attrib["name"],
        kind=kind,
        child=_link_name(element, "child"),
        lower=lower,
        upper=upper,
        velocity_limit=abs(number("limit", "velocity", 0)) or math.inf,
        effort_limit=abs(number("limit", "effort", 0)) or math.inf,
        damping=number("dynamics", "damping", 0),
        friction=number("dynamics", "friction", 0),
        mimics=element.find("mimic") is not None,
    )


def _link_name(joint: ET.Element, role: str) -> str:
    element = joint.find(role)
    if element is None or not element.get("link"):
        raise ModelError(f'Joint {joint.get("name")!r} needs a <{role} link="...">.')
    return element.attrib["link"]


def _names(robot: ET.Element, tag: str) -> set[str]:
    counts = Counter(element.get("name", "") for element in robot.findall(tag))
    for name, count in counts.items():
        if not name:
            raise ModelError(f"A <{tag}> has no name: give it one.")
        if count > 1:
            raise ModelError(f"There are {count} {tag}s named {name!r}: rename all but one.")
    return set(counts)


def _check_inertial(link: ET.Element) -> None:
    if link.find("inertial") is None:
        return
    for key in ("xyz", "rpy"):
        _numbers(link, "inertial/origin", key, [0, 0, 0])
    fields = [("mass", "value"), *(("inertia", f"i{k}") for k in "xx xy xz yy yz zz".split())]
    for tag, key in fields:
        value = _numbers(link, f"inertial/{tag}", key, [math.nan])[0]
        if math.isnan(value):
            raise ModelError(
                f'The <inertial> of link {link.get("name")!r} needs <{tag} {key}="...">.'
            )
        if value < 0 and key in ("value", "ixx", "iyy", "izz"):
            raise ModelError(f"Link {link.get('name')!r} has a negative <{tag} {key}>: correct it.")


def _check_tree(robot: ET.Element) -> None:
    links = _names(robot, "link")
    _names(robot, "joint")
    if "world" not in links and robot.find("joint/parent[@link='world']") is not None:
        robot.insert(0, ET.Element("link", name="world"))  # simulators supply it, so files omit it
        links.add("world")
    for link in robot.findall("link"):
        _check_inertial(link)
    parents: dict[str, str] = {}
    for joint in robot.findall("joint"):
        name, kind = joint.get("name"), joint.get("type")
        if kind not in (*MOVABLE, "fixed"):
            raise ModelError(
                f"Joint {name!r} has type {kind!r}. Only fixed-base robots are supported: "
                f"make it fixed, {', '.join(MOVABLE[:-1])} or {MOVABLE[-1]}."
            )
        for key in ("xyz", "rpy"):
            _numbers(joint, "origin", key, [0, 0, 0])
        parent, child = _link_name(joint, "parent"), _link_name(joint, "child")
        for missing in {parent, child} - links:
            raise ModelError(f"Joint {name!r} names the link {missing!r}, which is not declared.")
        if child in parents:
            raise ModelError(f"Link {child!r} is the child of two joints, but a URDF is a tree.")
        parents[child] = parent
    roots = sorted(links - set(parents))
    if len(roots) != 1:
        raise ModelError(f"A URDF has one link without a parent, but this has {roots or 'none'}.")
    reached = set(roots)
    while more := {child for child, parent in parents.items() if parent in reached} - reached:
        reached |= more
    if reached != links:
        raise ModelError(f"The links {sorted(links - reached)} form a loop, but a URDF is a tree.")
