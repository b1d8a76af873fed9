"""The robot's skeleton over time, for page.js to draw."""

import json
import xml.etree.ElementTree as ET
from html import escape

import casadi as ca
import numpy as np

from lqbr_control.description.urdf_rules import link_name
from lqbr_control.description.xml_tree import numbers, read_xml
from lqbr_control.models.robot import Robot

FRAME_RATE, MAX_FRAMES = 60, 900


def animation(robot: Robot, times: np.ndarray, q: np.ndarray, goal: np.ndarray | None) -> str:
    """`q` has a row for each of `times`. The goal, if any, is drawn as a ghost."""
    points, bones, joints = _skeleton(robot, read_xml(robot.description))
    locate = ca.Function("skeleton", [robot.dynamics.q], [ca.densify(ca.vertcat(*points))])
    count = int(np.clip(FRAME_RATE * (times[-1] - times[0]), 2, MAX_FRAMES))
    rows = np.searchsorted(times, np.linspace(times[0], times[-1], count)).clip(0, len(q) - 1)
    frames = np.nan_to_num(locate(q[rows].T).full().T)
    travel = np.linalg.norm(np.diff(frames.reshape(count, -1, 3), axis=0), axis=2).sum(axis=0)
    travel[[start for start, _, _ in bones]] = -1  # only an end leaves a trace
    data = {
        "start": times[0],
        "end": times[-1],
        "frames": frames.round(4).tolist(),
        "goal": None if goal is None else locate(goal).full().ravel().round(4).tolist(),
        "bones": bones,
        "joints": joints,
        "traced": int(travel.argmax()),
        # A planar robot is seen from the side.
        "flat": (np.ptp(frames.reshape(count, -1, 3), axis=0).max(axis=0) < 1e-3).tolist(),
    }
    return (
        f'<figure class="player" data-motion="{escape(json.dumps(data, separators=(",", ":")))}">'
        '<canvas role="img" aria-label="The robot\'s motion. Drag to turn the view."></canvas>'
        '<div class="controls"><button type="button">Play</button>'
        '<input type="range" min="0" max="1" step="any" aria-label="Time"><output></output></div>'
        "</figure>"
    )


def _skeleton(robot: Robot, element: ET.Element) -> tuple[list[ca.SX], list, list]:
    """Points; bones as (point, point, kind); and joints as (point, whether it is driven)."""
    links = {link.attrib["name"]: link for link in element.findall("link")}
    place = {name: index for index, name in enumerate(links)}
    poses = {name: robot.tree.pose(name, robot.dynamics.q) for name in links}
    points = [pose.position for pose in poses.values()]
    bones, joints, extended = list[tuple[int, int, str]](), [], set()

    def point_of(link: str, offset: np.ndarray) -> ca.SX:
        return poses[link].position + poses[link].rotation @ ca.DM(offset)

    for joint in element.findall("joint"):
        parent, child = link_name(joint, "parent"), link_name(joint, "child")
        kind = "link" if robot.tree.frames[parent][0] >= 0 else "base"
        offset = numbers(joint, "origin", "xyz", [0, 0, 0])
        if joint.get("type") == "prismatic":
            bones += [(place[parent], len(points), kind), (len(points), place[child], "slide")]
            points.append(point_of(parent, offset))
        else:
            bones.append((place[parent], place[child], kind))
        if offset.any():
            extended.add(parent)
        if joint.get("type") != "fixed":
            joints.append((place[child], joint.get("name") in robot.actuated_names))
    # Nothing marks where a last link ends, so it is drawn to twice its centre of mass.
    for name, link in links.items():
        centre = numbers(link, "inertial/origin", "xyz", [0, 0, 0])
        if name not in extended and robot.tree.frames[name][0] >= 0 and centre.any():
            bones.append((place[name], len(points), "link"))
            points.append(point_of(name, 2 * centre))
    return points, bones, joints
