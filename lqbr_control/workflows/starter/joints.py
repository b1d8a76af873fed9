"""Chooses the joints to model and to drive."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Sequence

import numpy as np

from lqbr_control.description import transmissions, urdf
from lqbr_control.workflows.starter.draft import Draft, listed

MANY_JOINTS = 16  # beyond which the first compilation takes minutes
GUESSED_TRAVEL, GUESSED_TURN = 0.5, 6.28  # m and rad each way, for a joint with no range


def choose_joints(
    draft: Draft, robot: ET.Element, wanted: Sequence[str], actuated: Sequence[str]
) -> None:
    """`wanted` and `actuated` are the user's own choices, where not empty."""
    joints = urdf.movable_joints(robot)
    names = list(wanted) or _arm_joints(draft, robot, actuated)
    driven = list(actuated) or _driven_joints(draft, robot, names)
    if not wanted:
        names = _coupled_joints(draft, robot, names, driven)
    draft.set("robot.joints", names, "Every list below has one number for each of these joints.")
    if len(names) > MANY_JOINTS:
        draft.note("robot.joints", "So many compile slowly: `lqbr init --joints` takes fewer.")
    draft.set("robot.actuated", driven, "Commands go out in this order.")
    if all(name in joints for name in names):  # or else the model refuses, and lists the joints
        _fill_ranges(draft, [joints[name] for name in names], driven)
    rotors = transmissions.rotor_inertias(robot)
    if any(rotors.get(name) for name in names):
        stated = [round(rotors.get(name, 0.0), 6) for name in names]
        draft.set("robot.rotor_inertia", stated, "From the transmissions' gear ratios and rotors.")


def _arm_joints(draft: Draft, robot: ET.Element, actuated: Sequence[str]) -> list[str]:
    joints, gripper = (
        urdf.movable_joints(robot),
        transmissions.gripper_joints(robot) - set(actuated),
    )
    if mimics := [name for name, joint in joints.items() if joint.mimics]:
        draft.note("robot.joints", f"Locked, as mimic joints: {listed(mimics)}.")
    if fingers := [name for name in joints if name in gripper and name not in mimics]:
        draft.guess("robot.joints", f"locked, as a gripper: {listed(fingers)}.")
    # From the base outward, whatever order the file has.
    above = urdf.joints_above(robot)
    ordered = dict.fromkeys(name for joint in joints.values() for name in above[joint.child])
    return [name for name in ordered if name not in gripper and name not in mimics]


def _driven_joints(draft: Draft, robot: ET.Element, names: list[str]) -> list[str]:
    tag, declared = transmissions.declared_drives(robot)
    if driven := [name for name in declared if name in names]:
        draft.note("robot.actuated", f"From {tag}.")
        # Only <ros2_control> says anything about the order of a controller's joints.
        return driven if tag == "<ros2_control>" else [name for name in names if name in driven]
    idle = [name for name in transmissions.zero_effort_joints(robot) if name in names]
    if 0 < len(idle) < len(names):
        draft.guess("robot.actuated", f'passive, for having effort="0": {listed(idle)}.')
        return [name for name in names if name not in idle]
    draft.guess("robot.actuated", "all, as no <ros2_control> or <transmission> names these joints.")
    return names


def _coupled_joints(
    draft: Draft, robot: ET.Element, names: list[str], driven: list[str]
) -> list[str]:
    """A joint with no motor above or below it cannot be moved at all."""
    joints, above = urdf.movable_joints(robot), urdf.joints_above(robot)
    chains = [set(above[joints[name].child]) for name in names]
    coupled = set().union(*(chain for chain in chains if chain.intersection(driven)))
    if coupled and (rest := [name for name in names if name not in coupled]):
        draft.guess("robot.joints", f"locked, as no motor moves them: {listed(rest)}.")
        return [name for name in names if name in coupled]
    return names


def _fill_ranges(draft: Draft, joints: list[urdf.Joint], driven: list[str]) -> None:
    pinned = [j.name for j in joints if j.lower == j.upper == 0]
    # Such a range is how files write "no stop", but it would put a stop just at the top.
    free = [
        j.name
        for j in joints
        if j.name not in driven
        and j.kind == "revolute"
        and abs(j.upper - j.lower - math.tau) < 0.01
    ]
    if not (pinned or free):
        return
    extra = np.array([GUESSED_TRAVEL if j.kind == "prismatic" else GUESSED_TURN for j in joints])
    extra *= [j.name in pinned + free for j in joints]
    draft.set("robot.lower", ([j.lower for j in joints] - extra).round(9))
    draft.set("robot.upper", ([j.upper for j in joints] + extra).round(9))
    if pinned:
        draft.guess(
            "robot.lower", f"the URDF gives no range for {listed(pinned)}: put the true one."
        )
    if free:
        draft.guess("robot.lower", f"widened for {listed(free)}, which seems to turn freely.")
