"""Reports which guards apply, and what keeps the robot when it stops."""

from collections.abc import Iterator
from itertools import compress

from lqbr_control.config.config import Config
from lqbr_control.models.robot import Robot
from lqbr_control.tracking.law import fallback_of
from lqbr_control.workflows.checks.finding import Finding, quoted

FALLBACKS = {
    "hold": "holds its pose",
    "damp": "carries its load and is damped, but is not held in place",
    "regulator": "keeps balancing if it is near its goal, and otherwise holds its pose",
}


def check_safety(robot: Robot, config: Config) -> Iterator[Finding]:
    yield _fallback(robot, config)
    yield _guards(robot)


def _fallback(robot: Robot, config: Config) -> Finding:
    fallback = fallback_of(robot, config)
    message = f"The fallback is {fallback}: when it is stopped, the robot {FALLBACKS[fallback]}."
    if robot.swings.any() and fallback != "regulator":
        return Finding("warning", "safety", f"{message} A balancing joint will fall.")
    if fallback == "regulator" and not robot.swings.any():
        risk = "So a stopped robot may still move on to its goal: set safety.fallback to hold."
        return Finding("warning", "safety", f"{message} {risk}")
    return Finding("ok", "safety", message)


def _guards(robot: Robot) -> Finding:
    if not robot.swings.any():
        return Finding("ok", "safety", "No joint swings, so every guard applies to every joint.")
    swinging = quoted(list(compress(robot.joint_names, robot.swings)))
    unguarded = quoted(list(compress(robot.joint_names, robot.unguarded)))
    return Finding(
        "ok",
        "safety",
        f"The robot swings {swinging} to its goal, so neither goal.speed nor "
        f"controller.tracking_error restrains {unguarded}: give the robot room.",
    )
