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
LOOP = ("state_estimator", "controller")
# The guard before what it guards, and a simulated robot once there is someone to drive it.
BRING_UP, BRING_UP_ORDER = "bring_up", ("watchdog", *LOOP, "policy_server", "plant")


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
    managed: bool = False,
) -> list[Process]:
    """`host` is "all", or "robot" or "workstation" for that side of two computers.

    If `managed`, the nodes wait for a last process, which brings them up in order and then ends.
    """
    names = []
    if host != "robot" and not config.policy.file:
        names.append("policy_server")
    if host != "workstation":
        names += ["control_loop"] if composed else list(LOOP)
        names += ["watchdog"] * config.watchdog.enabled + ["plant"] * bool(simulator)
    own = ["--simulated"] * bool(simulator) + [f"--set={override}" for override in overrides]
    own += ["--managed"] * managed
    placed = ["--ros-args", "-r", f"__ns:=/{namespace.strip('/')}"]
    ros = [*placed, "--params-file", path]
    ros += ["-p", "use_sim_time:=true"] * use_sim_time

    def command(name: str) -> list[str]:
        options = [f"--simulator={simulator}", *plant_options] if name == "plant" else []
        return [sys.executable, "-m", "lqbr_control.ros.main", name, *own, *options, *ros]

    system = [Process(name, command(name)) for name in names]
    if managed:
        nodes = [n for n in BRING_UP_ORDER if n in names or (n in LOOP and "control_loop" in names)]
        waits = ["--await-description"] * (not config.robot.urdf)
        module = f"lqbr_control.ros.launching.{BRING_UP}"
        manager = [sys.executable, "-m", module, *nodes, *waits, *placed]
        system.append(Process(BRING_UP, manager))
    return system
