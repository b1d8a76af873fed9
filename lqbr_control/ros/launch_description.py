"""The launch files' description: it turns what `launching.arguments` resolves into actions."""

from functools import partial
from typing import Any

from ament_index_python.packages import get_packages_with_prefixes
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    LogInfo,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
    TimerAction,
)
from launch.event_handlers import OnProcessIO
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from lqbr_control.description.packages import PACKAGE, package_share
from lqbr_control.errors import ConfigError
from lqbr_control.ros.launching.arguments import Launch, arguments, ends_system, resolve, restarted
from lqbr_control.ros.launching.processes import (
    ALL_ACTIVE,
    BRING_UP,
    SIMULATED_CLOCK,
    SIMULATED_DRIVE,
    Process,
)

RESTART_DELAY = 0.5  # s


def launch_description(simulator: str | None) -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
        for name, (default, text, choices) in arguments(simulator).items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions, args=[simulator])])


def _actions(context: LaunchContext, simulator: str | None) -> list[Any]:
    values = context.launch_configurations
    system = resolve(simulator, values)
    ended: set[str] = set()

    def on_exit(name: str, event: Any, context: LaunchContext) -> list[Any]:
        if context.is_shutdown:
            return []
        stops_all = ends_system(name, event.returncode, ended)
        ended.add(name)
        if stops_all and event.returncode:  # Raising makes launch shut down with a failure.
            raise ConfigError(f"{name} failed, so the other nodes are being stopped.")
        if stops_all:
            return [Shutdown(reason=f"{name} has ended")]
        if replacement := restarted(system, name, event.returncode):
            return [TimerAction(period=RESTART_DELAY, actions=[execute(replacement)])]
        return []

    def on_bring_up_output(event: Any) -> None:
        # The robot can be armed while the bring-up's process is still exiting, so from its message
        # on, a node that fails must not take the others with it.
        if ALL_ACTIVE.encode() in event.text:
            ended.add(BRING_UP)

    def execute(process: Process) -> Any:
        name, command = process
        return ExecuteProcess(cmd=command, name=name, output="both", on_exit=partial(on_exit, name))

    started = {process.name: execute(process) for process in system.processes}
    listener = OnProcessIO(
        target_action=started[BRING_UP], on_stdout=on_bring_up_output, on_stderr=on_bring_up_output
    )
    companions = _companions(system, values, bool(simulator))
    return [RegisterEventHandler(listener), *started.values(), *companions]


def _companions(system: Launch, values: dict[str, str], simulated: bool) -> list[Any]:
    """Return robot_state_publisher and RViz, where they are asked for."""
    remappings = [("joint_states", system.config.drive.state_topic)]
    if simulated:  # A simulated robot's transforms and clock stay in its namespace.
        remappings = [("joint_states", SIMULATED_DRIVE["drive.state_topic"])]
        remappings += [("/clock", SIMULATED_CLOCK), ("/tf", "tf"), ("/tf_static", "tf_static")]
    clock = {"use_sim_time": simulated or values["use_sim_time"] == "true"}

    def node(package: str, parameters: dict[str, Any], options: list[str]) -> Any:
        if package not in get_packages_with_prefixes():
            return LogInfo(msg=f"{package} is not installed, so it is left out.")
        return Node(
            package=package,
            executable=package,
            namespace=values["namespace"],
            arguments=options,
            parameters=[clock | parameters],
            remappings=remappings,
        )

    companions = []
    if system.description:
        urdf = ParameterValue(system.description, value_type=str)  # Untyped, it is read as YAML.
        companions.append(node("robot_state_publisher", {"robot_description": urdf}, []))
    if values["rviz"] == "true":
        options = ["-d", str(package_share(PACKAGE) / "launch/lqbr.rviz")]
        if system.root:
            options += ["-f", system.root]
        companions.append(node("rviz2", {}, options))
    return companions
