"""Chooses the drive's mode, and names what the user should state of such a drive."""

import xml.etree.ElementTree as ET

from lqbr_control.description import transmissions, urdf
from lqbr_control.workflows.starter.draft import Draft

ARM_JOINTS = 6  # from which a robot with rated motors may be one that takes efforts


def choose_drive(draft: Draft, robot: ET.Element, wanted: str) -> None:
    """Set `drive.mode` for the chosen joints. `wanted` is the user's choice, if any."""
    driven = draft.values["robot.actuated"]
    tag, offered = transmissions.declared_modes(robot, driven)
    if wanted:
        draft.set("drive.mode", wanted, "This was chosen with --drive.")
    elif not offered:
        draft.set("drive.mode", "effort")
        draft.guess(
            "drive.mode",
            "the drive takes efforts, since the URDF names no interface that every driven joint "
            "has. If it takes something else, run `lqbr init` with --drive.",
        )
    elif tag == "<transmission>" and offered == ["position"] and _is_rated_arm(robot, driven):
        draft.set("drive.mode", "effort")
        draft.guess(
            "drive.mode",
            "the drive takes efforts. The URDF's <transmission> names positions, but so do those "
            "of many arms that take both. If this one does not, run `lqbr init` with --drive "
            "position.",
        )
    else:
        comment = f"The URDF's {tag} offers {' and '.join(offered)} control."
        draft.set("drive.mode", offered[0], comment)

    if draft.values["drive.mode"] in ("position", "velocity"):
        comment = "This is learned as the robot moves. State it, and the first move is right too."
        draft.note("robot.servo_lag", comment)
        draft.note("robot.servo_gain", "State this for a soft servo, so that arming does not sag.")
    else:
        # This is left open, because a wrong guess would drop or throw the arm.
        draft.note(
            "robot.adds_gravity",
            "Hardware will not arm until you state this: true if the drive compensates gravity "
            "itself, as Franka, UR and KUKA LBR do, and false if it applies the plain torque.",
        )


def _is_rated_arm(robot: ET.Element, driven: list[str]) -> bool:
    """Whether the effort limits are the ratings of an arm's motors, and not one placeholder."""
    joints = urdf.movable_joints(robot)
    ratings = {joints[name].effort_limit for name in driven if name in joints}
    return len(driven) >= ARM_JOINTS and len(ratings) > 1
