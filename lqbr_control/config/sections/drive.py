"""The settings of how the control loop meets the driver and the operating system."""

from dataclasses import dataclass

from lqbr_control.drives import DRIVES
from lqbr_control.setting import Names, Numbers, setting


@dataclass(frozen=True)
class DriveSettings:
    """The `drive` section: what the robot's driver takes, and on which topics."""

    mode: str = setting(
        "effort",
        "The drive takes this as its command. An impedance drive takes an effort, a position, a "
        "velocity, a stiffness and a damping.",
        choices=tuple(DRIVES),
    )
    state_topic: str = setting(
        "joint_states", "The driver publishes its JointState messages on this topic."
    )
    output: str = setting(
        "array",
        "Commands are sent as Float64MultiArray (array), as JointState (joint_state), or on one "
        "Float64 topic per joint (per_joint).",
        choices=("array", "joint_state", "per_joint"),
    )
    command_topic: str = setting(
        "{interface}_controller/commands",
        "Commands are published on this topic. With {joint} in it, each joint has its own topic, "
        "and with {interface}, so has each interface that drive.mode sends.",
    )
    forward_controller: str = setting(
        "{interface}_controller",
        "If drive.output is array, this ros2_control controller takes the commands. It is named as "
        "in drive.command_topic. Arming checks its joints and interfaces, unless this is empty.",
    )
    gain_interfaces: Names = setting(
        ("kp", "kd"), "An impedance drive's stiffness and damping have these interface names."
    )
    controller_manager: str = setting(
        "controller_manager", "The ros2_control controller manager has this node name."
    )
    stop_controller: str = setting(
        "",
        "This ros2_control controller takes over on disarming, on shutdown, and when joint states "
        "are lost. If empty, none does.",
    )


@dataclass(frozen=True)
class RealtimeSettings:
    """The `realtime` section: how the operating system schedules the control loop."""

    priority: int = setting(
        40,
        "The control loop runs under SCHED_FIFO at this priority, and the watchdog at up to one "
        "more. Keep both below the driver's, which is 50 by default in ros2_control. If 0, they "
        "are scheduled normally.",
        minimum=0,
        maximum=98,
    )
    cpus: Numbers = setting(
        (),
        "The control loop runs only on these CPU cores. If empty, it may run on any.",
        minimum=0,
        maximum=4095,
    )
    lock_memory: bool = setting(
        True, "If true, the control loop's memory is locked, so that it is never swapped out."
    )
