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


class Trial(NamedTuple):
    plant: dict[str, Any]  # the keys under `simulation` that repeat it
    verdict: Verdict


def draw_plants(robot: Robot, config: Config, count: int) -> list[dict[str, Any]]:
    """Uniform in every range, each with its own noise. A larger count extends the same list."""
    if not 1 <= count <= MAX_TRIALS:
        raise ConfigError(f"There must be 1 to {MAX_TRIALS} trials, not {count}.")
    uncertainty = Uncertainty(robot, config.uncertain)
    if not len(uncertainty):
        raise ConfigError(
            "Trials draw robots from the uncertain ranges, and there are none: "
            "give one, such as uncertain.friction: [0, 1]."
        )
    random, plants = np.random.default_rng(config.simulation.seed), []
    for _ in range(count):
        values = uncertainty.settings(uncertainty.at(random.random(len(uncertainty))))
        plant: dict[str, Any] = {k: tuple(np.ravel(v).tolist()) for k, v in values.items()}
        plants.append(plant | {"seed": int(random.integers(2**31))})
    return plants


def with_plant(config: Config, plant: dict[str, Any]) -> Config:
    return replace(config, simulation=replace(config.simulation, **plant))


def run_trials(robot: Robot, config: Config, count: int, jobs: int = 0) -> Iterator[Trial]:
    """In order, on `jobs` processes; 0 takes every core. The results do not depend on it."""
    first, *rest = draw_plants(robot, config, count)
    run = partial(_run, robot.source, config)
    yield run(first)  # here, so that bad settings are refused and the kernels compiled just once
    jobs = min(jobs or len(os.sched_getaffinity(0)), len(rest))
    if jobs <= 1:
        yield from map(run, rest)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(run, rest)
    finally:
        pool.shutdown(cancel_futures=True)


def _run(description: str, config: Config, plant: dict[str, Any]) -> Trial:
    robot = config.robot.build(description)
    return Trial(plant, Lockstep(robot, with_plant(config, plant)).run())
