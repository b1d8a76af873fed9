"""Reviews a live change of the settings, before any node adopts it."""

import math

from lqbr_control.config.config import Config, changes_loop
from lqbr_control.errors import ConfigError
from lqbr_control.estimation.estimator import noise_levels
from lqbr_control.job import Job
from lqbr_control.mpc.goal_requests import GoalRequests
from lqbr_control.mpc.rehearsal import Rehearsal, rehearsed_delay
from lqbr_control.mpc.solver import Solver
from lqbr_control.mpc.tuning import Tuning

MAX_GROWTH = 2.0  # of a kick in a rehearsal, which leaves room for a slow transient
GROWTH_TOLERANCE = 1.01  # times the running settings' growth, below which new ones are no worse


def review_settings(
    config: Config, running: Tuning, requests: GoalRequests, solver: Solver, rehearsal: Rehearsal
) -> Job[None]:
    """Refuse settings that are malformed, have a bad goal, or make the loop unstable."""
    new = running.retuned(config)
    noise_levels(running.problem.robot, config.estimator)  # This refuses lists of a wrong length.
    yield from requests.check(config, new.limits)
    if changes_loop(running.config, config):
        yield from _rehearse(new, running, requests, solver, rehearsal)


def _rehearse(
    new: Tuning, running: Tuning, requests: GoalRequests, solver: Solver, rehearsal: Rehearsal
) -> Job[None]:
    """Try the new feedback on the model, at the pose where the robot is meant to be now."""
    motion = requests.goals.motion
    position = requests.position if motion is None else motion.position_at(requests.time)

    def growth_under(tuning: Tuning) -> Job[float]:
        block = solver.candidate(tuning.resting_input(position), tuning.config)
        return rehearsal.growth(block, tuning.parameters, tuning.config)

    growth = yield from growth_under(new)
    if growth <= MAX_GROWTH:
        return
    # The running settings may fail this test too, and must not block their own repair.
    running_growth = yield from growth_under(running)
    if growth < GROWTH_TOLERANCE * running_growth:
        return
    symptom = f"a small kick grew {growth:.3g} times" if growth < math.inf else "it diverged"
    delay = rehearsed_delay(new.problem.robot, new.parameters)
    raise ConfigError(
        f"The new policy fails in simulation: {symptom}, at {new.config.controller.rate:g} "
        f"Hz with up to {1000 * delay:.3g} ms of delay. The old one keeps running. "
        "Raise cost.effort or controller.rate, or lower the other weights or "
        "estimator.disturbance_bandwidth."
    )
