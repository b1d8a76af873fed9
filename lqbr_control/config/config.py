"""A whole configuration: the sections that lower layers own, and those of the nodes."""

from dataclasses import dataclass

from lqbr_control.control.settings import CONTROLLER
from lqbr_control.setting import Numbers, section, setting
from lqbr_control.simulation.settings import Scenario


@dataclass(frozen=True)
class DriveSettings:
    state_topic: str = setting("joint_states", "The driver's JointState topic.")
    output: str = setting(
        "array",
        "Commands as a Float64MultiArray, a JointState, or one Float64 topic a joint.",
        choices=("array", "joint_state", "per_joint"),
    )
    command_topic: str = setting(
        "effort_controller/commands", "With per_joint, {joint} stands for each joint's name."
    )
    forward_controller: str = setting(
        "effort_controller",
        "With array, the node whose `joints` must match robot.actuated. Empty: unchecked.",
    )
    controller_manager: str = setting("controller_manager", "The ros2_control node.")
    stop_controller: str = setting("", "Switched to on loss of state and on shutdown. Empty: none.")


@dataclass(frozen=True)
class RealtimeSettings:
    priority: int = setting(
        50, "SCHED_FIFO priority of the control loop. 0: off.", least=0, most=98
    )
    cpus: Numbers = setting((), "The cores for the control loop. Empty: any.", least=0, most=4095)
    lock_memory: bool = setting(True, "Keep the control loop's memory out of swap.")


@dataclass(frozen=True)
class Config(Scenario):
    drive: DriveSettings = section(DriveSettings, CONTROLLER)
    realtime: RealtimeSettings = section(RealtimeSettings, CONTROLLER)
