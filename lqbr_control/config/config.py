"""A whole configuration: the sections that lower layers own, and those of the nodes."""

from dataclasses import dataclass

from lqbr_control.config.sections.control import CONTROLLER
from lqbr_control.config.sections.simulation import Scenario
from lqbr_control.setting import Numbers, section, setting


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
class OptimizeSettings:
    starts: int = setting(
        0, "Starts about the goal. 0: 64, or 2,000 if local.", least=0, most=100_000
    )
    position_spread: Numbers = setting(
        (), "How far from it they lie. Empty: see docs/policies.md.", "rad or m", least=0, most=100
    )
    velocity_spread: Numbers = setting((0.2,), "How fast they move.", "rad/s", least=0, most=1000)
    duration: float = setting(
        4.0, "Of each rollout, in steps of mpc.dt.", "s", least=1e-3, most=1e4
    )
    discount: float = setting(1.0, "The cost's factor a step.", least=1e-6, most=1.0)
    models: int = setting(8, "Models over the uncertain ranges, if any.", least=1, most=1024)
    delay: float = setting(
        0.0, "Delay that the estimator does not predict across.", "s", least=0, most=1
    )
    sensor_noise: bool = setting(False, "Read the state through the estimator's noise settings.")
    process_noise: Numbers = setting(
        (0.0,), "White acceleration.", "rad/s^2/sqrt(Hz)", least=0, most=1e4
    )
    method: str = setting(
        "gauss_newton",
        "The optimizer.",
        choices=("gauss_newton", "newton", "lbfgs", "gradient_descent"),
    )
    iterations: int = setting(200, "The most steps.", least=0, most=10**6)
    regions: int = setting(500, "The most that a local policy grows to.", least=1, most=10_000)


@dataclass(frozen=True)
class Config(Scenario):
    optimize: OptimizeSettings = section(OptimizeSettings, "lqbr")
    drive: DriveSettings = section(DriveSettings, CONTROLLER)
    realtime: RealtimeSettings = section(RealtimeSettings, CONTROLLER)
