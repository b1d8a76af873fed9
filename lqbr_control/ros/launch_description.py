"""The launch files' description: it turns what `launching.arguments` resolves into actions."""

import os
from functools import partial
from typing import Any

from ament_index_python.packages import get_packages_with_prefixes
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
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
from lqbr_control.ros.launching.arguments import (
    Launch,
    arguments,
    ends_system,
    remapping_arguments,
    resolve,
    restarted,
)
from lqbr_control.ros.launching.processes import (
    ALL_ACTIVE,
    BRING_UP,
    SIMULATED_CLOCK,
    SIMULATED_DRIVE,
    Process,
)

RESTART_DELAY = 0.5  # s
RUNNING = "lqbr_control_processes"  # a global of the launch's context


def launch_description(simulator: str | None) -> LaunchDescription:
    declared = [  # `resolve` checks the choices, because launch would refuse `True`.
        DeclareLaunchArgument(
            name,
            default_value=default,
            description=f"{text} It takes {' or '.join(choices)}." if choices else text,
        )
        for name, (default, text, choices) in arguments(simulator).items()
    ]
    start = OpaqueFunction(function=_actions, args=[simulator])
    # Outside a group, our defaults would pass on to the next file that a parent includes. A
    # simulation would then get the namespace of the real robot before it.
    return LaunchDescription([GroupAction([*declared, start])])


def _actions(context: LaunchContext, simulator: str | None) -> list[Any]:
    system = resolve(simulator, context.launch_configurations)
    environment = dict(os.environ)  # By a restart, the parent's group has taken its own back.
    ended: set[str] = set()
    running = _claim_namespace(context, system)

    def on_exit(name: str, event: Any, context: LaunchContext) -> list[Any]:
        running.discard((system.namespace, name))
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
        return ExecuteProcess(
            cmd=command, name=name, env=environment, output="both", on_exit=partial(on_exit, name)
        )

    started = {process.name: execute(process) for process in system.processes}
    listener = OnProcessIO(
        target_action=started[BRING_UP], on_stdout=on_bring_up_output, on_stderr=on_bring_up_output
    )
    companions = _companions(system, bool(simulator))
    # launch_ros can let one group's parameters pass on to the next, and so to another robot.
    notes = [
        LogInfo(msg=f"{system.namespace} takes {override} from the parent launch file.")
        for override in system.parent_overrides
    ]
    return [*notes, RegisterEventHandler(listener), *started.values(), *companions]


def _claim_namespace(context: LaunchContext, system: Launch) -> set[tuple[str, str]]:
    """Return the namespace and name of each process of ours in the whole launch, with these."""
    running = context.get_locals_as_dict().get(RUNNING, set())
    wanted = {(system.namespace, name) for name, _ in system.processes if name != BRING_UP}
    if running & wanted:
        raise ConfigError(
            f"Two robots are launched in the namespace {system.namespace}, where they would take "
            "each other's plans: give each its own, with PushRosNamespace or `namespace`."
        )
    running |= wanted
    context.extend_globals({RUNNING: running})
    return running


def _companions(system: Launch, simulated: bool) -> list[Any]:
    """Return robot_state_publisher and RViz, where they are asked for."""
    remappings = [("joint_states", system.config.drive.state_topic)]
    if simulated:  # A simulated robot's transforms and clock stay in its namespace.
        remappings = [("joint_states", SIMULATED_DRIVE["drive.state_topic"])]
        remappings += [("/clock", SIMULATED_CLOCK), ("/tf", "tf"), ("/tf_static", "tf_static")]
    clock = {"use_sim_time": simulated or system.use_sim_time}

    def node(package: str, parameters: dict[str, Any], options: list[str]) -> Any:
        if package not in get_packages_with_prefixes():
            return LogInfo(msg=f"{package} is not installed, so it is left out.")
        return Node(
            package=package,
            executable=package,
            namespace=system.namespace,
            arguments=options,
            parameters=[clock | parameters],
            # These come before a parent's rules, and `remappings` after them. The first one wins.
            ros_arguments=remapping_arguments(remappings) if simulated else None,
            remappings=remappings,
        )

    companions = []
    if system.description:
        urdf = ParameterValue(system.description, value_type=str)  # Untyped, it is read as YAML.
        companions.append(node("robot_state_publisher", {"robot_description": urdf}, []))
    if system.rviz:
        options = ["-d", str(package_share(PACKAGE) / "launch/lqbr.rviz")]
        if system.root:
            options += ["-f", system.root]
        companions.append(node("rviz2", {}, options))
    return companions
