"""The robot's skeleton over time, for page.js to draw."""

import json
import xml.etree.ElementTree as ET
from html import escape
from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.description.urdf_rules import link_name
from lqbr_control.description.xml_tree import numbers, read_xml
from lqbr_control.models.robot import Robot

FRAME_RATE = 60  # Hz
MAX_FRAMES = 900
FLAT = 1e-3  # m: a robot that moves less than this along an axis is planar


class _Bone(NamedTuple):
    start: int  # the index of a point
    end: int
    kind: str  # "link", "base" or "slide"


class _Joint(NamedTuple):
    point: int
    driven: bool


def animation(robot: Robot, times: np.ndarray, q: np.ndarray, goal: np.ndarray | None) -> str:
    """Return a player as HTML. `q` has a row for each of `times`, and `goal` is drawn faintly."""
    points, bones, joints = _skeleton(robot, read_xml(robot.description))
    locate = ca.Function("skeleton", [robot.dynamics.q], [ca.densify(ca.vertcat(*points))])
    count = int(np.clip(FRAME_RATE * (times[-1] - times[0]), 2, MAX_FRAMES))
    rows = np.searchsorted(times, np.linspace(times[0], times[-1], count)).clip(0, len(q) - 1)
    frames = np.nan_to_num(locate(q[rows].T).full().T)
    paths = frames.reshape(count, len(points), 3)
    # Of the points at which no bone starts, the one that travels furthest leaves a trace.
    travel = np.linalg.norm(np.diff(paths, axis=0), axis=2).sum(axis=0)
    travel[[bone.start for bone in bones]] = -1
    data = {
        "start": times[0],
        "end": times[-1],
        "frames": frames.round(4).tolist(),
        "goal": None if goal is None else locate(goal).full().ravel().round(4).tolist(),
        "bones": bones,
        "joints": joints,
        "traced": int(travel.argmax()),
        "flat": (np.ptp(paths, axis=0).max(axis=0) < FLAT).tolist(),  # along x, y and z
    }
    return (
        f'<figure class="player" data-motion="{escape(json.dumps(data, separators=(",", ":")))}">'
        '<canvas role="img" aria-label="The robot\'s motion. Drag to turn the view."></canvas>'
        '<div class="controls"><button type="button">Play</button>'
        '<input type="range" min="0" max="1" step="any" aria-label="Time"><output></output></div>'
        "</figure>"
    )


def _skeleton(robot: Robot, urdf: ET.Element) -> tuple[list[ca.SX], list[_Bone], list[_Joint]]:
    """Return points as functions of q, and the bones and joints that are drawn on them."""
    links = {link.attrib["name"]: link for link in urdf.findall("link")}
    origin_of = {name: index for index, name in enumerate(links)}
    poses = {name: robot.tree.pose(name, robot.dynamics.q) for name in links}
    points = [pose.position for pose in poses.values()]
    bones, joints = [], []
    drawn = set()  # the links that have a bone of some length

    def add_point(link: str, offset: np.ndarray) -> int:
        points.append(poses[link].position + poses[link].rotation @ ca.DM(offset))
        return len(points) - 1

    def moves(link: str) -> bool:
        body, _ = robot.tree.frames[link]
        return body >= 0

    for joint in urdf.findall("joint"):
        parent, child = link_name(joint, "parent"), link_name(joint, "child")
        kind = "link" if moves(parent) else "base"
        offset = numbers(joint, "origin", "xyz", [0, 0, 0])
        if joint.get("type") == "prismatic":
            slide_start = add_point(parent, offset)
            bones.append(_Bone(origin_of[parent], slide_start, kind))
            bones.append(_Bone(slide_start, origin_of[child], "slide"))
        else:
            bones.append(_Bone(origin_of[parent], origin_of[child], kind))
        if offset.any():
            drawn.add(parent)
        if joint.get("type") != "fixed":
            joints.append(_Joint(origin_of[child], joint.get("name") in robot.actuated_names))
    # Nothing marks where a last link ends, so it is drawn to twice its centre of mass.
    for name, link in links.items():
        centre = numbers(link, "inertial/origin", "xyz", [0, 0, 0])
        if name not in drawn and moves(name) and centre.any():
            bones.append(_Bone(origin_of[name], add_point(name, 2 * centre), "link"))
    return points, bones, joints
