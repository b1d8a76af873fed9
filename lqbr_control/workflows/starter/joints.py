"""Chooses the joints to model and to drive."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Sequence

import numpy as np

from lqbr_control.description import transmissions, urdf
from lqbr_control.workflows.starter.draft import Draft, listed

MANY_JOINTS = 16  # beyond which the first compilation takes minutes
GUESSED_TRAVEL = 0.5  # m each way, for a slider with no range
GUESSED_TURN = 6.28  # rad each way, for a turning joint with no range


def choose_joints(
    draft: Draft, robot: ET.Element, wanted: Sequence[str], actuated: Sequence[str]
) -> None:
    """Set the joints and their ranges. `wanted` and `actuated` are the user's choices, if any."""
    joints = urdf.movable_joints(robot)
    names = list(wanted) or _arm_joints(draft, robot, actuated)
    driven = list(actuated) or _driven_joints(draft, robot, names)
    if not wanted:
        names = _coupled_joints(draft, robot, names, driven)
    draft.set(
        "robot.joints", names, "These joints are modelled, and per-joint lists follow their order."
    )
    if len(names) > MANY_JOINTS:
        draft.note(
            "robot.joints",
            "So many joints take minutes to compile: choose fewer with `lqbr init --joints`.",
        )
    draft.set(
        "robot.actuated", driven, "These joints are driven, and commands go out in this order."
    )
    if all(name in joints for name in names):  # If not, building the robot will name the error.
        _fill_ranges(draft, [joints[name] for name in names], driven)
    rotors = transmissions.rotor_inertias(robot)
    if any(rotors.get(name) for name in names):
        stated = [round(rotors.get(name, 0.0), 6) for name in names]
        draft.set(
            "robot.rotor_inertia",
            stated,
            "These come from the gear ratios and rotors in the URDF's transmissions.",
        )


def _arm_joints(draft: Draft, robot: ET.Element, actuated: Sequence[str]) -> list[str]:
    """Return the movable joints, without a gripper's or those that mimic another."""
    joints = urdf.movable_joints(robot)
    gripper = transmissions.gripper_joints(robot) - set(actuated)
    if mimics := [name for name, joint in joints.items() if joint.mimics]:
        draft.note("robot.joints", f"These mimic other joints, and are locked: {listed(mimics)}.")
    if fingers := [name for name in joints if name in gripper and name not in mimics]:
        draft.guess(
            "robot.joints", f"these seem to be a gripper, and are locked: {listed(fingers)}."
        )
    # The order is from the base outward, whatever order the file has.
    above = urdf.joints_above(robot)
    ordered = dict.fromkeys(name for joint in joints.values() for name in above[joint.child])
    return [name for name in ordered if name not in gripper and name not in mimics]


def _driven_joints(draft: Draft, robot: ET.Element, names: list[str]) -> list[str]:
    tag, declared = transmissions.declared_drives(robot)
    if driven := [name for name in declared if name in names]:
        draft.note("robot.actuated", f"The URDF's {tag} names the driven joints.")
        # Only <ros2_control> says anything about the order of a controller's joints.
        return driven if tag == "<ros2_control>" else [name for name in names if name in driven]
    idle = [name for name in transmissions.zero_effort_joints(robot) if name in names]
    if 0 < len(idle) < len(names):
        draft.guess(
            "robot.actuated", f'these have effort="0", so they are passive: {listed(idle)}.'
        )
        return [name for name in names if name not in idle]
    draft.guess(
        "robot.actuated",
        "every joint is driven, since no <ros2_control> or <transmission> says otherwise.",
    )
    return names


def _coupled_joints(
    draft: Draft, robot: ET.Element, names: list[str], driven: list[str]
) -> list[str]:
    """Leave out any joint that has no motor above or below it, since nothing can move it."""
    joints, above = urdf.movable_joints(robot), urdf.joints_above(robot)
    chains = [set(above[joints[name].child]) for name in names]
    coupled = set().union(*(chain for chain in chains if chain.intersection(driven)))
    if coupled and (rest := [name for name in names if name not in coupled]):
        draft.guess("robot.joints", f"no motor moves these, so they are locked: {listed(rest)}.")
        return [name for name in names if name in coupled]
    return names


def _fill_ranges(draft: Draft, joints: list[urdf.Joint], driven: list[str]) -> None:
    """Widen the ranges that are missing, or that stand for a joint with no stops."""
    missing = [joint.name for joint in joints if joint.lower == joint.upper == 0]
    # Files write "no stops" as a range of one turn, which would put a stop where a pole balances.
    free = [
        joint.name
        for joint in joints
        if joint.name not in driven
        and joint.kind == "revolute"
        and abs(joint.upper - joint.lower - math.tau) < 0.01
    ]
    if not (missing or free):
        return
    widening = np.zeros(len(joints))
    for index, joint in enumerate(joints):
        if joint.name in missing + free:
            widening[index] = GUESSED_TRAVEL if joint.kind == "prismatic" else GUESSED_TURN
    draft.set("robot.lower", ([joint.soft_lower for joint in joints] - widening).round(9))
    draft.set("robot.upper", ([joint.soft_upper for joint in joints] + widening).round(9))
    if missing:
        comment = f"the URDF gives no range for {listed(missing)}. Put in the true one."
        draft.guess("robot.lower", comment)
    if free:
        comment = f"the range is widened for {listed(free)}, which seems to turn freely."
        draft.guess("robot.lower", comment)
