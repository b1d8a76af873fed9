"""The settings of `lqbr optimize`."""

from dataclasses import dataclass

from lqbr_control.setting import Numbers, setting


@dataclass(frozen=True)
class OptimizeSettings:
    starts: int = setting(
        0, "Starts about the goal. 0: 64, or 2,000 if local.", minimum=0, maximum=100_000
    )
    position_spread: Numbers = setting(
        (),
        "How far from it they lie. Empty: see docs/policies.md.",
        "rad or m",
        minimum=0,
        maximum=100,
    )
    velocity_spread: Numbers = setting(
        (0.2,), "How fast they move.", "rad/s", minimum=0, maximum=1000
    )
    duration: float = setting(
        4.0, "Of each rollout, in steps of mpc.dt.", "s", minimum=1e-3, maximum=1e4
    )
    discount: float = setting(1.0, "The cost's factor a step.", minimum=1e-6, maximum=1.0)
    models: int = setting(8, "Models over the uncertain ranges, if any.", minimum=1, maximum=1024)
    delay: float = setting(
        0.0, "Delay that the estimator does not predict across.", "s", minimum=0, maximum=1
    )
    sensor_noise: bool = setting(False, "Read the state through the estimator's noise settings.")
    process_noise: Numbers = setting(
        (0.0,), "White acceleration.", "rad/s^2/sqrt(Hz)", minimum=0, maximum=1e4
    )
    method: str = setting(
        "gauss_newton",
        "The optimizer.",
        choices=("gauss_newton", "newton", "lbfgs", "gradient_descent"),
    )
    iterations: int = setting(200, "The most steps.", minimum=0, maximum=10**6)
    regions: int = setting(500, "The most that a local policy grows to.", minimum=1, maximum=10_000)
