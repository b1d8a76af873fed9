"""What a URDF must satisfy: a fixed-base tree of links whose inertias are physical."""

import math
import reprlib
import xml.etree.ElementTree as ET
from collections import Counter

import numpy as np

from lqbr_control.description.xml_tree import number, numbers
from lqbr_control.errors import ModelError

MAX_LINKS = 1000
MOVABLE = ("revolute", "continuous", "prismatic")
MOMENTS = ("ixx", "ixy", "ixz", "iyy", "iyz", "izz")


def link_name(joint: ET.Element, role: str) -> str:
    """The name of the joint's "parent" or "child" link."""
    element = joint.find(role)
    if element is None or not element.get("link"):
        raise ModelError(f'Joint {joint.get("name")!r} needs a <{role} link="...">.')
    return element.attrib["link"]


def link_inertia(link: ET.Element) -> tuple[float, np.ndarray]:
    """The mass, and the inertia (3, 3) about the centre of mass, of a link with an <inertial>."""

    def required(tag: str, key: str) -> float:
        value = number(link, f"inertial/{tag}", key, math.nan)
        if math.isnan(value):
            raise ModelError(
                f'The <inertial> of link {link.get("name")!r} needs <{tag} {key}="...">.'
            )
        return value

    mass = required("mass", "value")
    xx, xy, xz, yy, yz, zz = (required("inertia", key) for key in MOMENTS)
    return mass, np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])


def check_robot(robot: ET.Element) -> None:
    """Raise a `ModelError` that names the first link or joint to break a rule."""
    links = _unique_names(robot, "link")
    if not links:
        raise ModelError("The URDF has no <link>: it is empty, or holds only macros for another.")
    if len(links) > MAX_LINKS:
        raise ModelError(f"{len(links)} links are over the limit of {MAX_LINKS}.")
    _unique_names(robot, "joint")
    for link in robot.findall("link[inertial]"):
        _check_inertial(link)
    parents: dict[str, str] = {}
    for joint in robot.findall("joint"):
        name, kind = joint.get("name"), joint.get("type")
        if kind not in (*MOVABLE, "fixed"):
            raise ModelError(
                f"Joint {name!r} has type {kind!r}. Only fixed-base robots are supported: "
                f"make it fixed, {', '.join(MOVABLE[:-1])} or {MOVABLE[-1]}."
            )
        _check_single(joint, "parent", "child", "origin", "axis", "limit")
        _check_origin(joint, "origin")
        parent, child = link_name(joint, "parent"), link_name(joint, "child")
        for missing in {parent, child} - links:
            raise ModelError(f"Joint {name!r} names the link {missing!r}, which is not declared.")
        if child in parents:
            raise ModelError(f"Link {child!r} is the child of two joints, but a URDF is a tree.")
        parents[child] = parent
    _check_connected(links, parents)


def _check_connected(links: set[str], parents: dict[str, str]) -> None:
    roots = links - set(parents)
    if len(roots) > 1:
        raise ModelError(
            f"The links {reprlib.repr(sorted(roots))} have no parent, but a URDF has one root: "
            "join them."
        )
    reached = set(roots)
    while more := {child for child, parent in parents.items() if parent in reached} - reached:
        reached |= more
    if reached != links:
        loop = reprlib.repr(sorted(links - reached))
        raise ModelError(f"The links {loop} form a loop, but a URDF is a tree.")


def _unique_names(robot: ET.Element, tag: str) -> set[str]:
    counts = Counter(element.get("name", "") for element in robot.findall(tag))
    for name, count in counts.items():
        if not name:
            raise ModelError(f"A <{tag}> has no name: give it one.")
        if count > 1:
            raise ModelError(f"There are {count} {tag}s named {name!r}: rename all but one.")
    return set(counts)


def _check_single(owner: ET.Element, *tags: str) -> None:
    """Refuse a tag that is repeated with other values, since parsers disagree on which counts."""

    def attributes(element: ET.Element) -> str:
        return str([sorted(inner.items()) for inner in element.iter()])

    for tag in tags:
        if len(set(map(attributes, owner.findall(tag)))) > 1:
            raise ModelError(
                f"{owner.tag.capitalize()} {owner.get('name')!r} has more than one <{tag}>, "
                "and they differ: keep one."
            )


def _check_origin(owner: ET.Element, tag: str) -> None:
    for key in ("xyz", "rpy"):
        numbers(owner, tag, key, [0, 0, 0])  # which raises if they are malformed
    if owner.find(f"{tag}[@quat_xyzw]") is not None:
        raise ModelError(
            f"{owner.tag.capitalize()} {owner.get('name')!r} has an <origin quat_xyzw>, which is "
            "not supported: write it as rpy."
        )


def _check_inertial(link: ET.Element) -> None:
    _check_single(link, "inertial", "inertial/origin", "inertial/mass", "inertial/inertia")
    _check_origin(link, "inertial/origin")
    name = link.get("name")
    mass, inertia = link_inertia(link)
    if mass < 0:
        raise ModelError(f"Link {name!r} has a negative <mass>: correct it.")
    smallest, _, largest = np.linalg.eigvalsh(inertia)
    rounding = max(1e-3 * largest, 1e-7)  # kg m^2, as in the inertia of a thin rod or a screw
    if smallest < -rounding:
        raise ModelError(
            f"The <inertia> of link {name!r} has the negative principal moment {smallest:.3g}, "
            "which no body has: correct it."
        )
