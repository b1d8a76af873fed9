"""Run the ROS 2 nodes in real time on a simulated robot, cut off from any other ROS system."""

import argparse
import json
import queue
import time
from typing import TYPE_CHECKING, Any

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult
from lqbr_control.errors import ConfigError

if TYPE_CHECKING:
    from lqbr_control.models.robot import Robot

TIMEOUT = 60.0  # s without output from any node, or a step of the robot
COMPILE_TIMEOUT = 1800.0  # s, after a node has said that it is compiling


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_arguments(parser, default="cartpole")
    parser.add_argument("--view", action="store_true", help="open a 3D window")
    parser.add_argument(
        "--simulator",
        choices=["mujoco", "gazebo"],
        default="mujoco",
        help="what simulates the robot (default: mujoco)",
    )


def run(arguments: argparse.Namespace) -> CommandResult:
    from lqbr_control.config.locations import find_config
    from lqbr_control.ros.common.requirements import require_rclpy
    from lqbr_control.ros.launching import supervisor
    from lqbr_control.ros.launching.processes import processes
    from lqbr_control.simulation.gazebo.install import find_gazebo
    from lqbr_control.simulation.judge import Verdict

    config, robot = common.load(arguments.config, arguments.set)
    common.warn_of_unused_speed(arguments.set)
    require_rclpy()
    if arguments.simulator == "gazebo":
        find_gazebo()
    system = processes(
        config,
        str(find_config(arguments.config)),
        simulator=arguments.simulator,
        namespace=supervisor.private_namespace(),
        overrides=arguments.set,
        plant_options=["--report", "--view"] if arguments.view else ["--report"],
    )
    with supervisor.running(system) as events:
        outcome = _follow(events, robot, config.simulation.duration)
    if isinstance(outcome, str):
        return CommandResult({"settled": False, "faults": [outcome]}, outcome, ok=False)
    return CommandResult(outcome, common.describe(Verdict(**outcome), robot), ok=outcome["settled"])


def _follow(events: queue.Queue, robot: "Robot", duration: float) -> dict[str, Any] | str:
    """Show the nodes' output and the plant's status. Return the verdict, or what went wrong."""
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    last_lines: dict[str, str] = {}
    deadline = time.monotonic() + TIMEOUT
    second_shown = -1  # Without a terminal to redraw, the status is printed once per second.
    with console.status("Starting the nodes") as spinner:
        while time.monotonic() < deadline:
            try:
                name, event = events.get(timeout=1.0)
            except queue.Empty:
                continue
            if event == 2:  # The node refused its input, and its last line says why.
                raise ConfigError(last_lines.get(name, name).split("]: ")[-1])
            if isinstance(event, int):
                return f"{name} ended early, with exit code {event}."
            if not event.startswith('{"time"'):  # It is a line of a log, not the plant's status.
                last_lines[name] = event
                console.print(event, style="dim")
                deadline = time.monotonic() + (COMPILE_TIMEOUT if "Compiling" in event else TIMEOUT)
                continue
            status = json.loads(event)
            if "verdict" in status:
                return status["verdict"]
            if status["time"]:
                deadline = time.monotonic() + TIMEOUT
                line = _status_line(status, robot, duration)
                spinner.update(line)
                if not console.is_terminal and int(status["time"]) > second_shown:
                    second_shown = int(status["time"])
                    console.print(line)
    return "The controller was never armed, or the simulation hung."


def _status_line(status: dict[str, Any], robot: "Robot", duration: float) -> str:
    from rich.markup import escape

    error, joint = max(zip(map(abs, status["error"]), robot.joint_names, strict=True))
    load = max(abs(status["effort"] / robot.effort_limit))
    return (
        f"{status['time']:5.1f} of {duration:g} s   largest error {error:6.3f} ({escape(joint)})   "
        f"effort {load:4.0%} of its limit"
    )
