"""Puts a first configuration together."""

import os
from collections.abc import Sequence
from pathlib import Path

from lqbr_control.config.locations import resolve_path
from lqbr_control.description import urdf
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.starter import safety, scaling
from lqbr_control.workflows.starter.draft import Draft
from lqbr_control.workflows.starter.drive import choose_drive
from lqbr_control.workflows.starter.joints import choose_joints


def first_draft(
    location: str,
    xacro_arguments: Sequence[str] = (),
    joints: Sequence[str] = (),
    actuated: Sequence[str] = (),
    drive: str = "",
) -> tuple[Draft, Robot]:
    """Return a configuration for the URDF at `location`, and the robot that it describes.

    `location` is a path or a package:// address. Any other argument that is empty is worked out.
    """
    draft = Draft()
    path = resolve_path(location, Path.cwd())
    description = urdf.read_file(path, xacro_arguments)
    draft.set("robot.urdf", location if location.startswith("package://") else os.fspath(path))
    if xacro_arguments:
        draft.set("robot.xacro_arguments", list(xacro_arguments))
    element = urdf.parse(description)
    choose_joints(draft, element, joints, actuated)
    choose_drive(draft, element, drive)
    # Each step sees the robot as the steps before it have completed it.
    for step in (scaling.fill_effort_limits, safety.guess_rotors, safety.state_fallback):
        step(draft, draft.config().build_robot(description))
    robot = draft.config().build_robot(description)
    scaling.scale(draft, robot)
    return draft, robot
