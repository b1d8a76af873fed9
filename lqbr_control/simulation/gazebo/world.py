"""Writes a Gazebo world for a robot. Gazebo converts the URDF itself."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin

from lqbr_control.description.urdf_rules import MOMENTS, link_inertia
from lqbr_control.description.xml_tree import numbers, words
from lqbr_control.models.corrections import WEIGHTLESS
from lqbr_control.models.robot import Robot

WORLD = "lqbr"
UNLIMITED = 1e16  # Our drive limits the effort, and nothing limits the speed.
# Gazebo drops a lighter link, and all the links beyond it.
MIN_MASS = 1e-5  # kg
MIN_MOMENT = 1e-9  # kg m^2


def joint_name(name: str) -> str:
    """In SDF, unlike URDF, a joint and a link cannot share a name."""
    return f"{name}_joint"


def model_name(index: int) -> str:
    return f"robot_{index}"


def rotor_damping(true: Any, step: float) -> np.ndarray:
    """Return the damping [N m s/rad] that stands in for each rotor's inertia J.

    Gazebo has no rotor inertia, but it damps implicitly: (M + dt D) a = u - D v - bias.
    So damping of J / dt, with an effort of J v / dt to cancel its drag, is exactly that inertia.
    Gazebo's friction impulses do not see it, so the server applies such a joint's friction.
    """
    return true.rotor_inertia / step


def rotor_friction(true: Any) -> np.ndarray:
    """Return the friction that the server applies itself, which is that of joints with a rotor."""
    return np.where(true.rotor_inertia > 0, true.friction, 0.0)


def write_world(folder: Path, robot: Robot, variants: Sequence[Any], step: float) -> Path:
    """Write a world with one model for each set of true parameters, and return its file."""
    sdf = ET.Element("sdf", version="1.9")
    world = ET.SubElement(sdf, "world", name=WORLD)
    _add_texts(world, gravity=words(robot.gravity))
    physics = ET.SubElement(world, "physics", name="lockstep", type="ignored")
    _add_texts(physics, max_step_size=repr(step), real_time_factor="0")  # The plant sets the pace.
    for system, name in (("physics", "Physics"), ("scene-broadcaster", "SceneBroadcaster")):
        names = {"filename": f"gz-sim-{system}-system", "name": f"gz::sim::systems::{name}"}
        ET.SubElement(world, "plugin", names)
    _add_texts(ET.SubElement(world, "light", name="sun", type="directional"), direction="0 0.5 -1")
    for index, true in enumerate(variants):
        path = folder / f"{model_name(index)}.urdf"
        ET.ElementTree(_model(robot, true, step, drawn=index == 0)).write(path, "utf-8")
        _add_texts(ET.SubElement(world, "include"), uri=str(path), name=model_name(index))
    ET.ElementTree(sdf).write(folder / "world.sdf", "utf-8")
    return folder / "world.sdf"


def _model(robot: Robot, true: Any, step: float, drawn: bool) -> ET.Element:
    """Return the URDF of the robot with these true parameters, fixed to the world."""
    model = ET.fromstring(robot.description)
    corrections = robot.corrections
    if drawn:
        _add_shapes(model)
    scales = dict(zip(corrections.links, true.link_mass, strict=True)) if corrections.links else {}
    for link in model.findall("link"):
        scale = scales.get(link.attrib["name"], 1.0)
        inertial = link.find("inertial")
        mass, inertia = (0.0, np.zeros((3, 3))) if inertial is None else link_inertia(link)
        _set_inertia(link, scale * mass, scale * inertia)
        link.set("name", f"{link.attrib['name']}_link")
    for joint in model.findall("joint"):
        if joint.attrib["name"] in robot.joint_names:
            _set_dynamics(joint, robot, true, step)
        joint.set("name", joint_name(joint.attrib["name"]))
        for end in (*joint.findall("parent"), *joint.findall("child")):
            end.set("link", f"{end.attrib['link']}_link")
    ET.SubElement(model, "link", name="world")
    _add_fixed_joint(model, "world", f"{next(iter(robot.tree.frames))}_link", np.zeros(3))
    if corrections.payload_frame and (mass := true.payload_mass.item()) > WEIGHTLESS:
        _set_inertia(ET.SubElement(model, "link", name="payload"), mass, np.zeros((3, 3)))
        centre = corrections.payload_centre + true.payload_offset / mass
        _add_fixed_joint(model, f"{corrections.payload_frame}_link", "payload", centre)
    return model


def _set_inertia(link: ET.Element, mass: float, inertia: np.ndarray) -> None:
    smallest, middle, largest = np.linalg.eigvalsh(inertia)
    # Gazebo refuses moments that break the triangle inequality, even by rounding.
    inertia = inertia + (max(largest - middle - smallest, 0.0) + MIN_MOMENT) * np.eye(3)
    inertial = _child(link, "inertial")
    _child(inertial, "mass").set("value", repr(float(max(mass, MIN_MASS))))
    moments = words(inertia[np.triu_indices(3)]).split()
    _child(inertial, "inertia").attrib.update(zip(MOMENTS, moments, strict=True))


def _set_dynamics(joint: ET.Element, robot: Robot, true: Any, step: float) -> None:
    index = robot.joint_names.index(joint.attrib["name"])
    limit = {
        "effort": UNLIMITED,
        "velocity": UNLIMITED,
        "lower": max(robot.lower[index], -UNLIMITED),
        "upper": min(robot.upper[index], UNLIMITED),
    }
    dynamics = {
        "damping": (true.damping + rotor_damping(true, step))[index],
        "friction": (true.friction - rotor_friction(true))[index],
    }
    for tag, values in (("limit", limit), ("dynamics", dynamics)):
        _child(joint, tag).attrib.update({key: repr(float(x)) for key, x in values.items()})


def _add_fixed_joint(model: ET.Element, parent: str, child: str, position: np.ndarray) -> None:
    joint = ET.SubElement(model, "joint", name=f"{child}_mount", type="fixed")
    ET.SubElement(joint, "parent", link=parent)
    ET.SubElement(joint, "child", link=child)
    ET.SubElement(joint, "origin", xyz=words(position))


def _add_shapes(model: ET.Element) -> None:
    """Draw each link as rods to its children, or through its centre, so no meshes are needed."""
    for link in model.findall("link"):
        joints = [
            joint
            for joint in model.findall("joint")
            if _child(joint, "parent").get("link") == link.get("name")
        ]
        ends = [numbers(joint, "origin", "xyz", [0, 0, 0]) for joint in joints]
        _add_shape(link, "sphere", "0.95 0.6 0.2 1", radius="0.04")
        for end in ends or [2 * numbers(link, "inertial/origin", "xyz", [0, 0, 0])]:
            if length := float(np.linalg.norm(end)):
                rod = _add_shape(link, "cylinder", "0.35 0.55 0.85 1", radius="0.025")
                _child(_child(rod, "geometry"), "cylinder").set("length", repr(length))
                rotation = pin.Quaternion.FromTwoVectors(np.array([0.0, 0.0, 1.0]), end).matrix()
                ET.SubElement(
                    rod, "origin", xyz=words(end / 2), rpy=words(pin.rpy.matrixToRpy(rotation))
                )


def _add_shape(link: ET.Element, shape: str, colour: str, radius: str) -> ET.Element:
    visual = ET.SubElement(link, "visual")
    ET.SubElement(ET.SubElement(visual, "geometry"), shape, radius=radius)
    ET.SubElement(ET.SubElement(visual, "material", name=shape), "color", rgba=colour)
    return visual


def _child(parent: ET.Element, tag: str) -> ET.Element:
    found = parent.find(tag)
    return ET.SubElement(parent, tag) if found is None else found


def _add_texts(parent: ET.Element, **texts: str) -> None:
    for tag, text in texts.items():
        ET.SubElement(parent, tag).text = text
