"""The settings of `lqbr optimize`."""

from dataclasses import dataclass

from lqbr_control.setting import Numbers, setting


@dataclass(frozen=True)
class OptimizeSettings:
    """The `optimize` section: the starts, the models and the optimizer of a saved policy."""

    starts: int = setting(
        0,
        "The policy is optimized from this many initial states. If 0, there are 64, or 2,000 for "
        "a local policy.",
        minimum=0,
        maximum=100_000,
    )
    position_spread: Numbers = setting(
        (),
        "Initial positions are uniform within this distance of the goal, or of simulation.start "
        "for a time-varying policy. If empty, the distance suits the policy's structure and the "
        "robot.",
        "rad or m",
        minimum=0,
        maximum=100,
    )
    velocity_spread: Numbers = setting(
        (0.2,),
        "Initial velocities are uniform up to this speed, in either direction.",
        "rad/s",
        minimum=0,
        maximum=1000,
    )
    duration: float = setting(
        4.0, "Each rollout lasts this long, in steps of mpc.dt.", "s", minimum=1e-3, maximum=1e4
    )
    discount: float = setting(
        1.0, "The cost is discounted by this factor per step.", minimum=1e-6, maximum=1.0
    )
    models: int = setting(
        8,
        "If any parameter is uncertain, the policy is optimized over this many models from the "
        "ranges.",
        minimum=1,
        maximum=1024,
    )
    delay: float = setting(
        0.0,
        "The policy is optimized for this much further delay, which the estimator does not "
        "predict across.",
        "s",
        minimum=0,
        maximum=1,
    )
    sensor_noise: bool = setting(
        False,
        "If true, the policy reads the state with the noise in estimator.position_noise and "
        "estimator.velocity_noise.",
    )
    process_noise: Numbers = setting(
        (0.0,),
        "White acceleration of this density disturbs each joint in the rollouts.",
        "rad/s^2/sqrt(Hz)",
        minimum=0,
        maximum=1e4,
    )
    method: str = setting(
        "gauss_newton",
        "This algorithm optimizes the policy.",
        choices=("gauss_newton", "newton", "lbfgs", "gradient_descent"),
    )
    iterations: int = setting(
        200, "The optimizer makes at most this many iterations.", minimum=0, maximum=10**6
    )
    regions: int = setting(
        500, "A local policy grows to at most this many regions.", minimum=1, maximum=10_000
    )
