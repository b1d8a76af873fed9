"""One controller against many robots, drawn from the uncertain ranges."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot
from lqbr_control.models.uncertainty import Uncertainty
from lqbr_control.simulation.judge import Verdict
from lqbr_control.workflows.lockstep import Lockstep

MAX_TRIALS = 100_000


class TrialResult(NamedTuple):
    """One simulated robot, and how the controller did with it."""

    plant: dict[str, Any]  # the keys under `simulation` that repeat it
    verdict: Verdict


def draw_plants(robot: Robot, config: Config, count: int) -> list[dict[str, Any]]:
    """Return the `simulation` settings of robots drawn uniformly from the uncertain ranges.

    Each has its own seed for sensor noise. A larger count extends the same list.
    """
    if not 1 <= count <= MAX_TRIALS:
        raise ConfigError(f"There must be 1 to {MAX_TRIALS} trials, not {count}.")
    uncertainty = Uncertainty(robot, config.uncertain)
    if not len(uncertainty):
        raise ConfigError(
            "Trials draw robots from the uncertain ranges, and there are none: "
            "give one, such as uncertain.friction: [0, 1]."
        )
    random = np.random.default_rng(config.simulation.seed)
    plants = []
    for _ in range(count):
        values = uncertainty.settings(uncertainty.at(random.random(len(uncertainty))))
        plant = {key: tuple(np.ravel(value).tolist()) for key, value in values.items()}
        plants.append(plant | {"seed": int(random.integers(2**31))})
    return plants


def with_plant(config: Config, plant: dict[str, Any]) -> Config:
    return replace(config, simulation=replace(config.simulation, **plant))


def run_trials(robot: Robot, config: Config, count: int, jobs: int = 0) -> Iterator[TrialResult]:
    """Yield the trials in order. They do not depend on `jobs`, the processes (0 for every core)."""
    first, *rest = draw_plants(robot, config, count)
    run = partial(_run, robot.source, config)
    # The first runs in this process, so bad settings are refused and kernels compiled only once.
    yield run(first)
    jobs = min(jobs or len(os.sched_getaffinity(0)), len(rest))
    if jobs <= 1:
        yield from map(run, rest)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(run, rest)
    finally:
        pool.shutdown(cancel_futures=True)


def _run(description: str, config: Config, plant: dict[str, Any]) -> TrialResult:
    robot = config.build_robot(description)
    return TrialResult(plant, Lockstep(robot, with_plant(config, plant)).run())
