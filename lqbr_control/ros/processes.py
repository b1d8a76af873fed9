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


class Process(NamedTuple):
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
) -> list[Process]:
    """`host` is "all", or "robot" or "workstation" for that side of two computers."""
    names = []
    if host != "robot" and not config.policy.file:
        names.append("policy_server")
    if host != "workstation":
        names += ["control_loop"] if composed else ["state_estimator", "controller"]
        names += ["watchdog"] * config.watchdog.enabled + ["plant"] * bool(simulator)
    own = ["--simulated"] * bool(simulator) + [f"--set={override}" for override in overrides]
    ros = ["--ros-args", "--params-file", path]
    ros += ["-r", f"__ns:=/{namespace.strip('/')}"] * bool(namespace.strip("/"))
    ros += ["-p", "use_sim_time:=true"] * use_sim_time

    def command(name: str) -> list[str]:
        options = [f"--simulator={simulator}", *plant_options] if name == "plant" else []
        return [sys.executable, "-m", "lqbr_control.ros.main", name, *own, *options, *ros]

    return [Process(name, command(name)) for name in names]
