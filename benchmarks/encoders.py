"""Velocity from noisy, quantized encoders: our estimator against a low-passed difference."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.signal import butter, lfilter

from benchmarks import payload, swing_up
from lqbr_control.config.files import load_robot
from lqbr_control.workflows.lockstep import Lockstep

CUTOFFS = np.geomspace(2, 450, 60)  # Hz
START = 0.1  # s, by which both have settled from their first reading
# With delay the estimate is of a later moment, which a difference cannot give at all.
NO_DELAY = {"robot.delay": 0, "simulation.delay": 0, "uncertain.delay": []}


def velocity_errors(loop: Lockstep, run: Callable[[], object]) -> dict[str, Any]:
    """Each joint's RMS error. The low-pass has the best order and cutoff for it, in hindsight."""
    period = loop.plant.period
    tracks = loop.record()
    run()
    reports = tracks["reports"].track()
    true_velocity = tracks["truth"].track()["velocity"]
    measured = reports["position"] + reports["residual"]
    differences = np.diff(measured, axis=0, prepend=measured[:1]) / period
    settled = reports.time > START

    def error(velocity: np.ndarray) -> np.ndarray:
        return np.sqrt(np.mean((velocity - true_velocity)[settled] ** 2, axis=0))

    filters = [butter(order, cutoff, fs=1 / period) for order in (1, 2) for cutoff in CUTOFFS]
    low_pass = np.min([error(lfilter(b, a, differences, axis=0)) for b, a in filters], axis=0)
    ours = error(reports["velocity"])
    return {"ours": ours, "low_pass": low_pass, "worst_ratio": max(ours / low_pass)}


def cartpole() -> dict[str, Any]:
    """A swing-up on masses and friction that it has to learn."""
    noise = {
        "simulation.position_noise": [5e-5, 5e-4],
        "estimator.position_noise": [6e-5, 6.7e-4],
        "estimator.acceleration_noise": [0.1, 0.3],
    }
    config = swing_up.cartpole(noise | NO_DELAY)
    loop = Lockstep(load_robot(config), config)
    return velocity_errors(loop, lambda: loop.run(4.0))


def arm() -> dict[str, Any]:
    """The loaded arm on its path, with 14-bit encoders."""
    noise = {
        "simulation.sends_velocity": False,
        "simulation.resolution": 2 * np.pi / 2**14,
        "simulation.position_noise": 1e-4,
        "estimator.position_noise": 1.5e-4,
        "estimator.acceleration_noise": 0.015,
        "robot.friction_velocity": 0.005,
    }
    loop = payload.arm(payload.TOLD | payload.CERTAIN | noise | NO_DELAY)
    return velocity_errors(loop, lambda: payload.follow_path(loop, 4.0))
