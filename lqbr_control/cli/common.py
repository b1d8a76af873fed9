"""What the commands that take a configuration share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lqbr_control.config.config import Config
    from lqbr_control.models.robot import Robot
    from lqbr_control.simulation.judge import Verdict


def add_config_arguments(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG",
        nargs="?" if default else None,
        default=default,
        help="a configuration file, or a bundled robot: pendulum, cartpole, acrobot, furuta, arm",
    )
    add_overrides(parser)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a setting, the value in YAML; repeatable",
    )


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", metavar="FILE.html", type=page_path, help="write a self-contained page"
    )


def page_path(text: str) -> Path:
    """Refused before the work, and never the name of an input that a slip would overwrite."""
    path = Path(text)
    if path.suffix.lower() not in (".html", ".htm"):
        raise argparse.ArgumentTypeError(f"{text} must end in .html")
    if not os.path.isdir(path.parent):
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def load(name: str, overrides: list[str]) -> "tuple[Config, Robot]":
    from lqbr_control.config.files import load_config, load_robot
    from lqbr_control.config.locations import find_config

    config = load_config(find_config(name), overrides)
    return config, load_robot(config)


def describe(verdict: "Verdict", robot: "Robot") -> str:
    efforts = dict(
        zip(
            robot.actuated_names,
            zip(verdict.max_effort, robot.effort_limit, strict=True),
            strict=True,
        )
    )
    width = max(map(len, [*robot.joint_names, "joint"]))
    lines = [
        f"Settled after {verdict.settling_time:.2f} s." if verdict.settled else "Did not settle.",
        *(f"Fault: {fault}" for fault in verdict.faults),
        f"{'joint':{width}}  final position  most effort",
    ]
    for name, position in zip(robot.joint_names, verdict.final_position, strict=True):
        effort = "{:.3g} of {:g}".format(*efforts[name]) if name in efforts else "passive"
        lines.append(f"{name:{width}}  {position:14.4f}  {effort}")
    return "\n".join(lines)
