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
    """Return a configuration for the URDF at `location`, and the robot that it describes.

    `location` is a path or a package:// address. Empty `joints` or `actuated` are worked out.
    """
    draft = Draft()
    path = resolve_path(location, Path.cwd())
    description = urdf.read_file(path, xacro_arguments)
    draft.set("robot.urdf", location if location.startswith("package://") else os.fspath(path))
    if xacro_arguments:
        draft.set("robot.xacro_arguments", list(xacro_arguments))
    choose_joints(draft, urdf.parse(description), joints, actuated)
    # This is left open, because a wrong guess would drop or throw the arm.
    draft.note(
        "robot.adds_gravity",
        "Hardware will not arm until you state this: true if the drive compensates gravity "
        "itself, as Franka, UR and KUKA LBR do, and false if it applies the plain torque.",
    )
    # Each step sees the robot as the steps before it have completed it.
    for step in (scaling.fill_effort_limits, safety.guess_rotors, safety.state_fallback):
        step(draft, draft.config().robot.build(description))
    robot = draft.config().robot.build(description)
    scaling.scale(draft, robot)
    return draft, robot
