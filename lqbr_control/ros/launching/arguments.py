"""The launch files' arguments, and what they start. It needs neither launch nor rclpy."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from lqbr_control.config.config import Config
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.errors import ConfigError
from lqbr_control.ros.common.requirements import require_rclpy
from lqbr_control.ros.launching.parent import inherited
from lqbr_control.ros.launching.processes import BRING_UP, Process, processes
from lqbr_control.simulation.gazebo.install import find_gazebo

SWITCH = ("true", "false")
DIGITS = {"1": "true", "0": "false"}  # which launch's own conditions take too, as they take `True`


class Argument(NamedTuple):
    """The declaration of one launch argument."""

    default: str | None  # None if it is required
    description: str
    choices: tuple[str, ...] | None = None


class Launch(NamedTuple):
    """What a launch file is to start."""

    config: Config
    processes: list[Process]
    namespace: str  # absolute
    use_sim_time: bool
    parent_overrides: list[str]
    rviz: bool
    description: str  # the URDF for robot_state_publisher; empty if that is not to run
    root: str  # its first link; empty if the description comes by topic


def arguments(simulator: str | None) -> dict[str, Argument]:
    """Return the arguments of a simulator's launch file, or of the hardware's for None."""
    common = {
        "config": Argument(
            "cartpole" if simulator else None, "A configuration file, or a bundled name."
        ),
        "set": Argument("", "Settings to override, as key=value, with ; between them."),
        # Without a namespace, a simulation would exchange plans with a real robot's nodes.
        "namespace": Argument(
            "lqbr_sim" if simulator else "", "The namespace of the nodes and their topics."
        ),
        "composed": Argument("true", "Run the estimator and controller in one process.", SWITCH),
        "host": Argument(
            "all", "Which computer's nodes to start here.", ("all", "robot", "workstation")
        ),
        "rviz": Argument("false", "Open RViz.", SWITCH),
        # A driver has its own, and its controller manager must not read another description.
        "robot_state_publisher": Argument(
            "true" if simulator else "false", "Start it, if it is installed.", SWITCH
        ),
    }
    if simulator:
        return common | {"gui": Argument("false", "Open the simulator's window.", SWITCH)}
    return common | {"use_sim_time": Argument("false", "Follow /clock.", SWITCH)}


def resolve(simulator: str | None, supplied: Mapping[str, Any]) -> Launch:
    """Work out what to start, and check all that can be checked before a process starts.

    `supplied` holds the launch configurations: the arguments, and what a parent has set.
    """
    require_rclpy()
    values = _with_defaults(arguments(simulator), supplied)
    enabled = {name for name, value in values.items() if value == "true"}
    path = find_config(values["config"]).absolute()
    parent = inherited(supplied, values["namespace"])
    overrides = parent.overrides + [text for text in values["set"].split(";") if text.strip()]
    use_sim_time = not simulator and ("use_sim_time" in enabled or parent.use_sim_time)
    config = load_config(path, overrides)
    beside_robot = values["host"] != "workstation"
    if not beside_robot and config.policy.file:
        raise ConfigError("With policy.file there is no policy server: launch on the robot alone.")
    if simulator == "gazebo" and beside_robot:
        find_gazebo()
    robot = load_robot(config) if config.robot.urdf else None
    system = processes(
        config,
        str(path),
        simulator=simulator,
        namespace=parent.namespace,
        composed="composed" in enabled,
        host=values["host"],
        use_sim_time=use_sim_time,
        overrides=overrides,
        plant_options=["--view"] if "gui" in enabled else [],
        managed=True,
    )
    rules = remapping_arguments(parent.remappings)
    publishes_description = beside_robot and "robot_state_publisher" in enabled
    return Launch(
        config,
        [Process(name, command + rules) for name, command in system],
        parent.namespace,
        use_sim_time,
        parent.overrides,
        rviz="rviz" in enabled,
        description=robot.source if robot and publishes_description else "",
        root=next(iter(robot.tree.frames)) if robot else "",
    )


def remapping_arguments(remappings: Sequence[tuple[str, str]]) -> list[str]:
    """Return the rules as words that extend a command's ROS arguments."""
    return [word for source, target in remappings for word in ("-r", f"{source}:={target}")]


def ends_system(name: str, code: int, already_ended: Collection[str]) -> bool:
    """Whether a process's end stops the others.

    During bring-up, any failure does. Afterwards only the simulated plant's end does, because the
    surviving nodes must hold a real robot.
    """
    if name == BRING_UP:
        return code != 0
    return name == "plant" or BRING_UP not in already_ended


def restarted(system: Launch, name: str, code: int) -> Process | None:
    """Return the process to start in place of one that has ended, if any.

    Only a watchdog that was killed or has crashed is restarted, and it then activates itself.
    Exit code 2 means bad input, which would only be refused again.
    """
    if name != "watchdog" or code in (0, 2):
        return None
    command = next(process.command for process in system.processes if process.name == name)
    return Process(name, [word for word in command if word != "--managed"])


def _with_defaults(declared: Mapping[str, Argument], supplied: Mapping[str, Any]) -> dict[str, str]:
    values = {}
    for name, argument in declared.items():
        if (value := supplied.get(name, argument.default)) is None:
            raise ConfigError(f"Give the launch argument {name}. {argument.description}")
        if argument.choices == SWITCH:
            value = DIGITS.get(value, value.lower())
        if argument.choices and value not in argument.choices:
            raise ConfigError(f"{name} takes {' or '.join(argument.choices)}, not {value!r}.")
        values[name] = value
    return values
