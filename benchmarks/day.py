"""A simulated day of the adapting arm in lockstep, with noisy sensors and delay.

Every hour is the same: take 3 kg, visit a round of goals for half an hour, stand until the last
minute, and drop the load. Any difference between the hours is then drift. The ratio is the first
hour's error at the goals over the worst hour's.
"""

import os
import sys

import numpy as np

from benchmarks import pages, payload
from benchmarks.measure import resident_mb
from lqbr_control.workflows.lockstep import Lockstep

HOURS = int(os.environ.get("LQBR_DAY_HOURS", 24))
HOUR = 3600  # s
VISIT = 5  # s at each goal
GOALS = 12  # in a round
PICK = 2  # s into the hour
STAND = 1800  # s into the hour
DROP = 3540  # s into the hour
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
        "standing_mass_kg": {"min": min(masses), "max": max(masses)},
        "max_effort_usage": (verdict.max_effort / loop.plant.robot.effort_limit).max(),
        "faults": len(verdict.faults),
        "memory_mb": resident_mb(os.getpid()),
    }


def run() -> dict:
    handovers = [HOUR * hour + time for hour in range(HOURS) for time in (PICK, DROP)]
    loop = payload.arm(RATES | {"simulation.payload_times": handovers})
    loop.run(0.1)
    offsets = np.random.default_rng(0).uniform(-0.4, 0.4, (GOALS, loop.plant.robot.nq))
    goals = loop.plant.position + offsets
    hours = []
    for hour in range(HOURS):
        hours.append(one_hour(loop, goals))
        print(hour + 1, hours[-1], file=sys.stderr)
    errors = [hour["error_mrad"] for hour in hours]
    return {"ratio": errors[0] / max(errors), "faults": loop.judge.faults, "hours": hours}


def render(results: dict) -> str:
    hours = results["hours"]
    errors = [hour["error_mrad"] for hour in hours]
    masses = [hour["standing_mass_kg"] for hour in hours]
    lightest = min(mass["min"] for mass in masses)
    heaviest = max(mass["max"] for mass in masses)
    drift = max(mass["max"] - mass["min"] for mass in masses)
    memory = [hour["memory_mb"] for hour in hours]
    rows = [
        ["An hour's RMS error at the goals", f"{min(errors):.3f} to {max(errors):.3f} mrad"],
        ["The same in the first hour and the last", f"{errors[0]:.3f} and {errors[-1]:.3f} mrad"],
        ["The mass estimate while standing", f"{lightest:.3f} to {heaviest:.3f} kg"],
        ["Its largest drift during one stand", f"{drift:.3f} kg"],
        ["Faults", len(results["faults"])],
        ["Growth in memory after the first hour", f"{max(memory) - memory[0]:.1f} MB"],
    ]
    return pages.section(results, pages.table([f"Over {len(hours)} hours", ""], rows))


RENDERERS = {"day": render}
