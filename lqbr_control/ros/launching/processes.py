"""The processes of a running system, for `lqbr demo` and the launch files alike. No rclpy here."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from lqbr_control.config.config import Config

# Nodes that may arm themselves use these whatever their configuration says, so they cannot reach
# a real driver, nor can their clock reach a real node.
SIMULATED_CLOCK = "lqbr_simulation/clock"
SIMULATED_DRIVE = {
    "drive.state_topic": "lqbr_simulation/joint_states",
    "drive.command_topic": "lqbr_simulation/commands",
    "drive.output": "array",
    "drive.forward_controller": "",
    "drive.stop_controller": "",
}
CONTROL_LOOP_NODES = ("state_estimator", "controller")
BRING_UP = "bring_up"
ALL_ACTIVE = "Active: "  # how the bring-up's message of success begins
# The watchdog starts before what it guards, and a simulated robot once a controller can drive it.
BRING_UP_ORDER = ("watchdog", *CONTROL_LOOP_NODES, "policy_server", "plant")


class Process(NamedTuple):
    """A process to start: its name in the logs, and its command line."""

    name: str
    command: list[str]


def processes(
    config: Config,
    path: str,
    *,
    simulator: str | None = None,
    namespace: str = "",
    composed: bool = True,
    host: str = "all",
    use_sim_time: bool = False,
    overrides: Sequence[str] = (),
    plant_options: Sequence[str] = (),
    managed: bool = False,
) -> list[Process]:
    """Return the processes that run the configuration in the file at `path`.

    `host` is "all", or "robot" or "workstation" for that side of two computers. If `composed`, the
    estimator and the controller run in one process. If `managed`, the nodes wait for a last
    process, which brings them up in order and then ends.
    """
    names = _executables(config, bool(simulator), composed, host)
    options = ["--simulated"] if simulator else []
    options += [f"--set={override}" for override in overrides]
    if managed:
        options.append("--managed")
    in_namespace = ["--ros-args", "-r", f"__ns:=/{namespace.strip('/')}"]
    ros_options = [*in_namespace, "--params-file", path]
    if use_sim_time:
        ros_options += ["-p", "use_sim_time:=true"]

    system = []
    for name in names:
        command = [sys.executable, "-m", "lqbr_control.ros.main", name, *options]
        if name == "plant":
            command += [f"--simulator={simulator}", *plant_options]
        system.append(Process(name, command + ros_options))
    if managed:
        nodes = {*names, *CONTROL_LOOP_NODES} if "control_loop" in names else set(names)
        command = [sys.executable, "-m", f"lqbr_control.ros.launching.{BRING_UP}"]
        command += [node for node in BRING_UP_ORDER if node in nodes]
        if not config.robot.urdf:
            command.append("--await-description")
        system.append(Process(BRING_UP, command + in_namespace))
    return system


def _executables(config: Config, simulated: bool, composed: bool, host: str) -> list[str]:
    names = []
    if host != "robot" and not config.policy.file:
        names.append("policy_server")
    if host != "workstation":
        names += ["control_loop"] if composed else CONTROL_LOOP_NODES
        if config.watchdog.enabled:
            names.append("watchdog")
        if simulated:
            names.append("plant")
    return names
