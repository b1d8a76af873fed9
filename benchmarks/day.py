"""A simulated day of the adapting arm in lockstep, with noisy sensors and delay.

Every hour is the same: take 3 kg, visit a round of goals for half an hour, stand until the last
minute, and drop the load. Any difference between the hours is then drift. The ratio is the first
hour's error at the goals over the worst hour's.
"""

import os
import sys

import numpy as np

from benchmarks import payload
from benchmarks.measure import resident_mb
from lqbr_control.workflows.lockstep import Lockstep

HOURS = int(os.environ.get("LQBR_DAY_HOURS", 24))
HOUR, VISIT, GOALS = 3600, 5, 12  # s, s, and how many make a round
PICK, STAND, DROP = 2, 1800, 3540  # s into the hour
RATES = {"controller.rate": 250, "mpc.rate": 50}


def one_hour(loop: Lockstep, goals: np.ndarray) -> dict:
    errors, masses = [], []
    for visit in range(HOUR // VISIT):
        if visit * VISIT < STAND:
            goal = goals[visit % GOALS]
            loop.planner.go_to(goal, 0.6)
        verdict = loop.run(VISIT)
        errors.append(loop.plant.position - goal)
        if STAND <= visit * VISIT < DROP:
            masses.append(loop.planner.estimates["payload_mass"])
    return {
        "error_mrad": 1e3 * np.sqrt(np.mean(np.square(errors))),
        "standing_mass_kg": [min(masses), max(masses)],
        "effort_share": (verdict.max_effort / loop.plant.robot.effort_limit).max(),
        "faults": len(verdict.faults),
        "memory_mb": resident_mb(os.getpid()),
    }


def run() -> dict:
    handovers = [HOUR * hour + time for hour in range(HOURS) for time in (PICK, DROP)]
    loop = payload.arm(RATES | {"simulation.payload_times": handovers})
    loop.run(0.1)
    goals = loop.plant.position + np.random.default_rng(0).uniform(-0.4, 0.4, (GOALS, 7))
    hours = []
    for hour in range(HOURS):
        hours.append(one_hour(loop, goals))
        print(hour + 1, hours[-1], file=sys.stderr)
    errors = [hour["error_mrad"] for hour in hours]
    return {"ratio": errors[0] / max(errors), "faults": loop.judge.faults, "hours": hours}
