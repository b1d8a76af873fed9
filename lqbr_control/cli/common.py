"""The options, the loading and the text that several commands have in common."""

import argparse
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from lqbr_control.errors import ConfigError

if TYPE_CHECKING:
    from lqbr_control.config.config import Config
    from lqbr_control.models.robot import Robot
    from lqbr_control.simulation.judge import Verdict

INPUT_SUFFIXES = (".yaml", ".yml", ".urdf", ".xacro", ".xml")


def add_config_arguments(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG",
        nargs="?" if default else None,
        default=default,
        help="a configuration file, or the name of a bundled one: pendulum, cartpole, "
        "cartpole_uncertain, acrobot, furuta, arm or arm_payload",
    )
    add_overrides(parser)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting with a value in YAML, such as mpc.horizon=80 (can be repeated)",
    )


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", metavar="FILE.html", type=page_path, help="write the results as an HTML page"
    )


def page_path(text: str) -> Path:
    """Check a page's path before the work starts. The suffix keeps a slip from erasing an input."""
    path = Path(text)
    if path.suffix.lower() not in (".html", ".htm"):
        raise argparse.ArgumentTypeError(f"{text} must end in .html")
    if not os.path.isdir(path.parent):
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def output_path(text: str) -> Path:
    """The path of a policy or a recording, unless writing it would erase a user's own file."""
    path = Path(text)
    if path.suffix.lower() in INPUT_SUFFIXES and os.path.exists(path):
        raise argparse.ArgumentTypeError(
            f"{text} looks like a configuration or a robot description, and would be overwritten: "
            "choose another name"
        )
    return path


def load(name: str, overrides: list[str]) -> "tuple[Config, Robot]":
    from lqbr_control.config.files import load_config, load_robot
    from lqbr_control.config.locations import find_config

    if Path(name).suffix.lower() in (".urdf", ".xacro"):
        raise ConfigError(
            f"{name} describes a robot, but this needs a configuration: "
            f"make one with `lqbr init {name} > robot.yaml`."
        )
    config = load_config(find_config(name), overrides)
    return config, load_robot(config)


def warn_of_unused_speed(overrides: list[str]) -> None:
    from lqbr_control.config.files import parse_overrides

    keys = parse_overrides(overrides)
    if "goal.speed" in keys and "simulation.goal_speed" not in keys:
        logging.getLogger(__name__).warning(
            "Note: a simulation goes to its configured goal at simulation.goal_speed, "
            "not at goal.speed."
        )


def describe(verdict: "Verdict", robot: "Robot") -> str:
    """Return how a run ended, with a table of its joints."""
    if verdict.settled:
        lines = [f"Settled after {verdict.settling_time:.2f} s."]
    else:
        lines = [f"Did not settle. {verdict.reason}"]
    lines += [f"Fault: {fault}" for fault in verdict.faults]
    width = max(map(len, [*robot.joint_names, "joint"]))
    lines.append(f"{'joint':{width}}  final position  peak effort")
    for joint, name in enumerate(robot.joint_names):
        position_unit, effort_unit = ("m", "N") if robot.slides[joint] else ("rad", "N m")
        position = round(verdict.final_position[joint], 4) + 0.0  # Adding zero turns -0 into 0.
        effort = "passive"
        if name in robot.actuated_names:
            motor = robot.actuated_names.index(name)
            peak, limit = verdict.max_effort[motor], robot.effort_limit[motor]
            effort = f"{peak:.3g} of {limit:g} {effort_unit}"
        lines.append(f"{name:{width}}  {position:10.4f} {position_unit:3}  {effort}")
    return "\n".join(lines)
