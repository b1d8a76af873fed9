"""Says which guards apply, and what keeps the robot when it stops."""

from collections.abc import Iterator

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.controller import fallback_of
from lqbr_control.workflows.checks.finding import Finding, names

FALLBACKS = {
    "hold": "holds its pose",
    "damp": "is only damped, and carries its load",
    "regulator": "stays under its goal's regulator if it is near that, and else holds its pose",
}


def check_safety(robot: Robot, config: Config) -> Iterator[Finding]:
    def where(mask: np.ndarray) -> str:
        return names([robot.joint_names[index] for index in np.flatnonzero(mask)])

    fallback = fallback_of(robot, config)
    message = f"The fallback is {fallback}: when it is stopped, the robot {FALLBACKS[fallback]}"
    if robot.swings.any() and fallback != "regulator":
        yield Finding("warning", "safety", f"{message}. A balancing joint will fall.")
    elif fallback == "regulator" and not robot.swings.any():
        yield Finding("warning", "safety", f"{message}. It moves on to that goal: prefer hold.")
    else:
        yield Finding("ok", "safety", f"{message}.")
    if not robot.swings.any():
        yield Finding("ok", "safety", "No joint swings, so every guard applies to all of them.")
        return
    yield Finding(
        "ok",
        "safety",
        f"Swinging: {where(robot.swings)}. So neither goal.speed nor the tracking fault restrains "
        f"{where(robot.unguarded)}: give the robot room.",
    )
