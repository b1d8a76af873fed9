"""Checks whether this computer can keep the configured rates."""

import statistics
import time
from collections.abc import Callable, Iterator

from lqbr_control.config.config import Config
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.checks.finding import Finding
from lqbr_control.workflows.lockstep import Lockstep

SAMPLES = 15
WARM_UP_PLANS = 3
MIN_WARM_UP = 0.03  # s of simulated time
MAX_LOAD = 0.5  # of a period; messages and the scheduler need the rest


def check_rates(robot: Robot, config: Config) -> Iterator[Finding]:
    loop = Lockstep(robot, config)
    loop.run(max(WARM_UP_PLANS / config.mpc.rate, MIN_WARM_UP))
    if not config.policy.file:
        plan = _median_seconds(lambda: loop.planner.plan(loop.controller.report))
        yield judge_rate("A plan", plan, "mpc.rate", config.mpc.rate, "mpc.rate or mpc.horizon")
        loop.planning.enabled = False
    tick = _median_seconds(loop.step)  # The simulator's time stands in for that of the messages.
    yield judge_rate("A command", tick, "controller.rate", config.controller.rate)


def judge_rate(work: str, seconds: float, key: str, rate: float, to_lower: str = "") -> Finding:
    """Judge work that takes `seconds`, and is due at the `rate` [Hz] in the setting `key`."""
    load = seconds * rate
    message = (
        f"{work} takes {1000 * seconds:.2g} ms on this computer, which is {load:.0%} of a period "
        f"of {key}"
    )
    if load < MAX_LOAD:
        return Finding("ok", "rate", f"{message}.")
    advice = f"{message}: lower {to_lower or key}."
    return Finding("warning" if load < 1 else "error", "rate", advice)


def _median_seconds(work: Callable[[], object]) -> float:
    """Measure processor time, so that another program that happens to run does not count."""
    times = []
    for _ in range(SAMPLES):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return statistics.median(times)
