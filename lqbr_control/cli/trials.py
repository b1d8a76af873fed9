"""`lqbr simulate --trials`: the success rate over many robots, and the worst of them."""

import dataclasses
import json
import logging

from lqbr_control.cli import common
from lqbr_control.cli.result import CommandResult
from lqbr_control.config.config import Config
from lqbr_control.config.schema import plain
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.trials import run_trials


def report_trials(config: Config, robot: Robot, count: int) -> CommandResult:
    trials = []
    for trial in run_trials(robot, config, count):
        trials.append(trial)
        outcome = "succeeded" if trial.verdict.succeeded else "failed"
        logging.getLogger(__name__).info("Trial %d of %d %s", len(trials), count, outcome)
    succeeded = sum(trial.verdict.succeeded for trial in trials)
    settled = sum(trial.verdict.settled for trial in trials)
    worst = max(trials, key=lambda trial: (not trial.verdict.succeeded, trial.verdict.rms_error))
    plant = {f"simulation.{key}": plain(value) for key, value in worst.plant.items()}
    values = {
        "trials": count,
        "success_rate": succeeded / count,
        "settled_rate": settled / count,
        "worst": {"plant": plant, **dataclasses.asdict(worst.verdict)},
    }
    overrides = " ".join(f"--set '{key}={json.dumps(value)}'" for key, value in plant.items())
    lines = [
        f"{succeeded} of {count} succeeded, and {settled} settled.",
        f"The worst has an RMS error of {worst.verdict.rms_error:.3g}. To repeat it: {overrides}",
        common.describe(worst.verdict, robot),
    ]
    return CommandResult(values, "\n".join(lines))
