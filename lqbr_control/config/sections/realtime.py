"""The settings of the real-time processes: the controller, the estimator and the watchdog."""

from dataclasses import dataclass

from lqbr_control.setting import Numbers, live, setting


@dataclass(frozen=True)
class ControllerSettings:
    """The `controller` section: the control loop's rate, its hold and its basic guards."""

    rate: float = live(
        1000.0,
        "Commands are sent at this rate, but never more than one per joint state.",
        "Hz",
        minimum=10.0,
        maximum=1000.0,
    )
    state_timeout: float = live(
        0.05,
        "A joint's state counts as lost when its last good reading is this old.",
        "s",
        minimum=0.002,
        maximum=1.0,
    )
    tracking_error: float = live(
        0.5,
        "A joint that is this far from its reference causes a fault. Joints that swing, or that "
        "swing another, are exempt.",
        "rad or m",
        minimum=1e-3,
        maximum=100.0,
    )
    hold_bandwidth: float = live(
        20.0,
        "The hold and the guard at the joint limits act with this bandwidth. A higher one is "
        "stiffer.",
        "rad/s",
        minimum=1.0,
        maximum=200.0,
    )


@dataclass(frozen=True)
class SafetySettings:
    """The `safety` section: the fallback, and what counts as model error or outside force."""

    fallback: str = setting(
        "auto",
        "This law keeps the robot when it cannot follow a plan. With auto, it is the regulator if "
        "a joint swings, and otherwise the hold.",
        choices=("auto", "hold", "damp", "regulator"),
    )
    outside_force: Numbers = live(
        (),
        "A force this large at the tool, beyond the model's error, causes a fault. If empty, the "
        "limit is 30 N, or 8% of a joint's effort limit if that is less.",
        "N",
        minimum=1e-3,
        maximum=1e6,
    )
    unknown_payload: Numbers = live(
        (),
        "An undeclared payload up to this mass counts as model error, and is carried. If empty, "
        "it is 2.5 kg, or what takes 40% of a joint's effort limit if that is less.",
        "kg",
        minimum=0.0,
        maximum=1e4,
    )
    unknown_friction: Numbers = live(
        (),
        "Undeclared friction up to this effort counts as model error at each driven joint. If "
        "empty, it is 3% of the joint's effort limit, or 30% if the joint swings or swings "
        "another.",
        "N m",
        minimum=1e-9,
        maximum=1e6,
    )
    following_error: Numbers = live(
        (0.001,),
        "A joint of a position or velocity drive that is this far from where its servo's model "
        "puts it, beyond that model's error, causes a fault.",
        "rad or m",
        minimum=1e-6,
        maximum=100.0,
    )
    mass_error: float = live(
        0.15,
        "Each link's mass may be wrong by this fraction and still count as model error.",
        minimum=0.0,
        maximum=10.0,
    )


@dataclass(frozen=True)
class EstimatorSettings:
    """The `estimator` section: the Kalman filter's noise levels."""

    use_velocity: bool = live(
        True, "If true, the filter uses the velocities in the joint states, where there are any."
    )
    filter_positions: bool = live(
        True,
        "If false, positions are passed on as measured, so that a dynamic policy can do the "
        "filtering.",
    )
    position_noise: Numbers = live(
        (1e-4,),
        "A measured position has this standard deviation.",
        "rad or m",
        minimum=1e-9,
        maximum=1.0,
    )
    velocity_noise: Numbers = live(
        (0.01,),
        "A measured velocity has this standard deviation.",
        "rad/s",
        minimum=1e-9,
        maximum=100.0,
    )
    acceleration_noise: Numbers = live(
        (1.0,),
        "The filter's process noise is white acceleration of this density. A higher one trusts "
        "the sensors more, and the model less.",
        "rad/s^2/sqrt(Hz)",
        minimum=1e-6,
        maximum=1e4,
    )
    disturbance_bandwidth: float = live(
        10.0,
        "The filter learns an unknown torque with this bandwidth. If 0, it learns none.",
        "rad/s",
        minimum=0.0,
        maximum=500.0,
    )


@dataclass(frozen=True)
class WatchdogSettings:
    """The `watchdog` section: the process that takes over from a silent controller."""

    enabled: bool = setting(
        True, "If true, a watchdog process takes over when the controller falls silent."
    )
    timeout: float = live(
        0.015,
        "The watchdog takes over once the controller has been silent for this long.",
        "s",
        minimum=0.002,
        maximum=1.0,
    )
