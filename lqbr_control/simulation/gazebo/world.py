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
UNLIMITED = 1e16  # the drive limits the effort, and nothing limits the speed
MIN_MASS, MIN_MOMENT = 1e-5, 1e-9  # Gazebo drops a lighter link, and all beyond it


def joint_name(name: str) -> str:
    """In SDF, unlike URDF, a joint and a link cannot share a name."""
    return f"{name}_joint"


def model_name(index: int) -> str:
    return f"robot_{index}"


def rotor_damping(true: Any, step: float) -> np.ndarray:
    """Gazebo has no rotor inertia J, but it damps implicitly: (M + dt D) a = u - D v - bias.

    So damping of J / dt, with an effort of J v / dt to cancel its drag, is exactly that inertia.
    Gazebo's friction impulses do not see it, so the server applies such a joint's friction.
    """
    return true.rotor_inertia / step


def rotor_friction(true: Any) -> np.ndarray:
    return np.where(true.rotor_inertia > 0, true.friction, 0.0)


def write_world(folder: Path, robot: Robot, variants: Sequence[Any], step: float) -> Path:
    """One model for each set of true parameters: Gazebo cannot change a mass as it runs."""
    sdf = ET.Element("sdf", version="1.9")
    world = ET.SubElement(sdf, "world", name=WORLD)
    _texts(world, gravity=words(robot.gravity))
    physics = ET.SubElement(world, "physics", name="lockstep", type="ignored")
    _texts(physics, max_step_size=repr(step), real_time_factor="0")  # the plant sets the pace
    for system, name in (("physics", "Physics"), ("scene-broadcaster", "SceneBroadcaster")):
        names = {"filename": f"gz-sim-{system}-system", "name": f"gz::sim::systems::{name}"}
        ET.SubElement(world, "plugin", names)
    _texts(ET.SubElement(world, "light", name="sun", type="directional"), direction="0 0.5 -1")
    for index, true in enumerate(variants):
        path = folder / f"{model_name(index)}.urdf"
        ET.ElementTree(_model(robot, true, step, drawn=index == 0)).write(path, "utf-8")
        _texts(ET.SubElement(world, "include"), uri=str(path), name=model_name(index))
    ET.ElementTree(sdf).write(folder / "world.sdf", "utf-8")
    return folder / "world.sdf"


def _model(robot: Robot, true: Any, step: float, drawn: bool) -> ET.Element:
    model, corrections = ET.fromstring(robot.description), robot.corrections
    if drawn:
        _add_shapes(model)
    scales = dict(zip(corrections.links, true.link_mass if corrections.links else (), strict=True))
    for link in model.findall("link"):
        scale, inertial = scales.get(link.attrib["name"], 1.0), link.find("inertial")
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
    _fix(model, "world", f"{next(iter(robot.tree.frames))}_link", np.zeros(3))
    if corrections.payload_frame and (mass := true.payload_mass.item()) > WEIGHTLESS:
        _set_inertia(ET.SubElement(model, "link", name="payload"), mass, np.zeros((3, 3)))
        centre = corrections.payload_centre + true.payload_offset / mass
        _fix(model, f"{corrections.payload_frame}_link", "payload", centre)
    return model


def _set_inertia(link: ET.Element, mass: float, inertia: np.ndarray) -> None:
    least, middle, most = np.linalg.eigvalsh(inertia)
    # Gazebo refuses moments that break the triangle inequality, even by rounding.
    inertia = inertia + (max(most - middle - least, 0.0) + MIN_MOMENT) * np.eye(3)
    inertial = _child(link, "inertial")
    _child(inertial, "mass").set("value", repr(float(max(mass, MIN_MASS))))
    moments = words(inertia[np.triu_indices(3)]).split()
    _child(inertial, "inertia").attrib.update(zip(MOMENTS, moments, strict=True))


def _set_dynamics(joint: ET.Element, robot: Robot, true: Any, step: float) -> None:
    index = robot.joint_names.index(joint.attrib["name"])
    limit = {"effort": UNLIMITED, "velocity": UNLIMITED}
    limit |= {
        "lower": max(robot.lower[index], -UNLIMITED),
        "upper": min(robot.upper[index], UNLIMITED),
    }
    dynamics = {
        "damping": (true.damping + rotor_damping(true, step))[index],
        "friction": (true.friction - rotor_friction(true))[index],
    }
    for tag, values in (("limit", limit), ("dynamics", dynamics)):
        _child(joint, tag).attrib.update({key: repr(float(x)) for key, x in values.items()})


def _fix(model: ET.Element, parent: str, child: str, position: np.ndarray) -> None:
    joint = ET.SubElement(model, "joint", name=f"{child}_mount", type="fixed")
    ET.SubElement(joint, "parent", link=parent)
    ET.SubElement(joint, "child", link=child)
    ET.SubElement(joint, "origin", xyz=words(position))


def _add_shapes(model: ET.Element) -> None:
    """A rod from each link to its children, or else through its centre, so no meshes are needed."""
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
                turn = pin.Quaternion.FromTwoVectors(np.array([0.0, 0.0, 1.0]), end).matrix()
                ET.SubElement(
                    rod, "origin", xyz=words(end / 2), rpy=words(pin.rpy.matrixToRpy(turn))
                )


def _add_shape(link: ET.Element, shape: str, colour: str, radius: str) -> ET.Element:
    visual = ET.SubElement(link, "visual")
    ET.SubElement(ET.SubElement(visual, "geometry"), shape, radius=radius)
    ET.SubElement(ET.SubElement(visual, "material", name=shape), "color", rgba=colour)
    return visual


def _child(parent: ET.Element, tag: str) -> ET.Element:
    found = parent.find(tag)
    return ET.SubElement(parent, tag) if found is None else found


def _texts(parent: ET.Element, **texts: str) -> None:
    for tag, text in texts.items():
        ET.SubElement(parent, tag).text = text
