"""Turns `launch_arguments` into launch actions."""

from functools import partial
from typing import Any

from ament_index_python.packages import get_packages_with_prefixes
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    LogInfo,
    OpaqueFunction,
    Shutdown,
    TimerAction,
)
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from lqbr_control.description.packages import PACKAGE, package_share
from lqbr_control.errors import ConfigError
from lqbr_control.ros.launching.arguments import Launch, arguments, ends_system, resolve, restarted
from lqbr_control.ros.launching.processes import SIMULATED_CLOCK, SIMULATED_DRIVE, Process

RESTART_DELAY = 0.5  # s


def launch_description(simulator: str | None) -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
        for name, (default, text, choices) in arguments(simulator).items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions, args=[simulator])])


def _actions(context: LaunchContext, simulator: str | None) -> list[Any]:
    given = context.launch_configurations
    system = resolve(simulator, given)
    ended: set[str] = set()

    def on_exit(name: str, event: Any, context: LaunchContext) -> list[Any]:
        stops = not context.is_shutdown and ends_system(name, event.returncode, ended)
        ended.add(name)
        if stops and event.returncode:  # launch shuts down, and exits with a failure
            raise ConfigError(f"{name} failed, so the other nodes are being stopped.")
        if not (stops or context.is_shutdown) and (
            again := restarted(system, name, event.returncode)
        ):
            return [TimerAction(period=RESTART_DELAY, actions=[execute(again)])]
        return [Shutdown(reason=f"{name} has ended")] * stops

    def execute(process: Process) -> Any:
        name, command = process
        return ExecuteProcess(cmd=command, name=name, output="both", on_exit=partial(on_exit, name))

    return list(map(execute, system.processes)) + _companions(system, given, bool(simulator))


def _companions(system: Launch, given: dict[str, str], simulated: bool) -> list[Any]:
    """A simulated robot's transforms and clock stay in its namespace."""
    remappings = [("joint_states", system.config.drive.state_topic)]
    if simulated:
        remappings = [("joint_states", SIMULATED_DRIVE["drive.state_topic"])]
        remappings += [("/clock", SIMULATED_CLOCK), ("/tf", "tf"), ("/tf_static", "tf_static")]
    clock = {"use_sim_time": simulated or given["use_sim_time"] == "true"}

    def node(package: str, parameters: dict[str, Any], words: list[str]) -> Any:
        if package not in get_packages_with_prefixes():
            return LogInfo(msg=f"{package} is not installed, so it is left out.")
        return Node(
            package=package,
            executable=package,
            namespace=given["namespace"],
            arguments=words,
            parameters=[clock | parameters],
            remappings=remappings,
        )

    companions = []
    if system.description:
        urdf = ParameterValue(system.description, value_type=str)  # or it is read as YAML
        companions.append(node("robot_state_publisher", {"robot_description": urdf}, []))
    if given["rviz"] == "true":
        layout = ["-d", str(package_share(PACKAGE) / "launch/lqbr.rviz")]
        companions.append(node("rviz2", {}, layout + ["-f", system.root] * bool(system.root)))
    return companions
