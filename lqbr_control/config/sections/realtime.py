"""The settings of the real-time processes: the controller, the estimator and the watchdog."""

from dataclasses import dataclass

from lqbr_control.setting import Numbers, live, setting


@dataclass(frozen=True)
class ControllerSettings:
    rate: float = live(
        1000.0, "Commands a second, at most one a joint state.", "Hz", minimum=10.0, maximum=1000.0
    )
    state_timeout: float = live(
        0.05, "The age at which a joint's state is lost.", "s", minimum=0.002, maximum=1.0
    )
    tracking_error: float = live(
        0.5, "A fault, on a joint that does not swing.", "rad or m", minimum=1e-3, maximum=100.0
    )
    hold_bandwidth: float = live(
        20.0, "How stiffly the hold and the limit guard act.", "rad/s", minimum=1.0, maximum=200.0
    )


@dataclass(frozen=True)
class SafetySettings:
    fallback: str = setting(
        "auto",
        "What keeps the robot when it cannot go on. Auto: the regulator if a joint swings.",
        choices=("auto", "hold", "damp", "regulator"),
    )
    outside_force: Numbers = live(
        (),
        "At the tool, beyond model error: a fault. Empty: 30, or 8% of an effort limit.",
        "N",
        minimum=1e-3,
        maximum=1e6,
    )
    unknown_payload: Numbers = live(
        (),
        "The undeclared mass that counts as model error. Empty: 2.5, or 40% of an effort limit.",
        "kg",
        minimum=0.0,
        maximum=1e4,
    )
    unknown_friction: Numbers = live(
        (),
        "Likewise, for each driven joint. Empty: 3% of its effort limit; 30% if it swings another.",
        "N m",
        minimum=1e-9,
        maximum=1e6,
    )
    mass_error: float = live(
        0.15, "The share by which each link's mass may be wrong.", minimum=0.0, maximum=10.0
    )


@dataclass(frozen=True)
class EstimatorSettings:
    use_velocity: bool = live(True, "Use the velocities in joint states, where they are given.")
    filter_positions: bool = live(
        True, "False hands on positions as measured, for a dynamic policy to filter."
    )
    position_noise: Numbers = live(
        (1e-4,), "Standard deviation of a position.", "rad or m", minimum=1e-9, maximum=1.0
    )
    velocity_noise: Numbers = live(
        (0.01,), "Standard deviation of a velocity.", "rad/s", minimum=1e-9, maximum=100.0
    )
    acceleration_noise: Numbers = live(
        (1.0,), "How far to distrust the model.", "rad/s^2/sqrt(Hz)", minimum=1e-6, maximum=1e4
    )
    disturbance_bandwidth: float = live(
        10.0, "How fast unknown torque is learned. 0: never.", "rad/s", minimum=0.0, maximum=500.0
    )


@dataclass(frozen=True)
class WatchdogSettings:
    enabled: bool = setting(True, "Run the watchdog.")
    timeout: float = live(
        0.015, "The controller's silence at which it takes over.", "s", minimum=0.002, maximum=1.0
    )


@dataclass(frozen=True)
class DriveSettings:
    mode: str = setting("effort", "What the drive takes as its command.")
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
        50, "SCHED_FIFO priority of the control loop. 0: off.", minimum=0, maximum=98
    )
    cpus: Numbers = setting(
        (), "The cores for the control loop. Empty: any.", minimum=0, maximum=4095
    )
    lock_memory: bool = setting(True, "Keep the control loop's memory out of swap.")
