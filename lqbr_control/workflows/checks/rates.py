"""Checks whether this computer can keep the configured rates."""

import statistics
import time
from collections.abc import Callable, Iterator

from lqbr_control.config.config import Config
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.checks.finding import Finding
from lqbr_control.workflows.lockstep import Lockstep

SAMPLES = 15
BUSY_SHARE = 0.5  # of a period; messages and the scheduler need the rest


def check_rates(robot: Robot, config: Config) -> Iterator[Finding]:
    loop = Lockstep(robot, config)
    loop.run(max(3 / config.mpc.rate, 0.03))
    if not config.policy.file:
        plan = _seconds(lambda: loop.planner.plan(loop.controller.report))
        yield judge_rate("A plan", plan, "mpc.rate", config.mpc.rate, " or mpc.horizon")
        loop.planning.enabled = False
    tick = _seconds(loop.step)  # with the simulator, which stands in for the messages
    yield judge_rate("A command", tick, "controller.rate", config.controller.rate)


def judge_rate(work: str, seconds: float, key: str, rate: float, other: str = "") -> Finding:
    share = seconds * rate
    message = f"{work} takes {1000 * seconds:.2g} ms here, {share:.0%} of a period of {key}"
    if share < BUSY_SHARE:
        return Finding("ok", "rate", f"{message}.")
    return Finding("warning" if share < 1 else "error", "rate", f"{message}: lower it{other}.")


def _seconds(work: Callable[[], object]) -> float:
    """Processor time, so that another program that happens to run does not count."""
    times = []
    for _ in range(SAMPLES):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return statistics.median(times)
