"""Puts a first configuration together."""

import os
from collections.abc import Sequence
from pathlib import Path

from lqbr_control.config.locations import resolve_path
from lqbr_control.description import urdf
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.starter import safety, scaling
from lqbr_control.workflows.starter.draft import Draft
from lqbr_control.workflows.starter.joints import choose_joints


def first_draft(
    location: str,
    xacro_arguments: Sequence[str] = (),
    joints: Sequence[str] = (),
    actuated: Sequence[str] = (),
) -> tuple[Draft, Robot]:
    """`location` is a path or a package:// address. Empty `joints` or `actuated` are worked out."""
    path, draft = resolve_path(location, Path.cwd()), Draft()
    description = urdf.read_file(path, xacro_arguments)
    draft.set("robot.urdf", location if location.startswith("package://") else os.fspath(path))
    if xacro_arguments:
        draft.set("robot.xacro_arguments", list(xacro_arguments))
    choose_joints(draft, urdf.parse(description), joints, actuated)
    # Either guess could drop or throw the arm.
    draft.note(
        "robot.adds_gravity",
        "Hardware will not arm until you state this: true if the drive compensates gravity "
        "itself, as Franka, UR and KUKA LBR do, and false if it applies the plain torque.",
    )
    scaling.fill_effort_limits(draft, draft.config().robot.build(description))
    safety.guess_rotors(draft, draft.config().robot.build(description))
    safety.state_fallback(draft, draft.config().robot.build(description))
    robot = draft.config().robot.build(description)
    scaling.scale(draft, robot)
    return draft, robot
