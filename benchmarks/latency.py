"""State to command for the arm at 1 kHz, with the solver running, against a node that echoes."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.measure import timed
from benchmarks.rig import armed_rig
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.tracking import servo
from lqbr_control.workflows.lockstep import Lockstep

MOVES, MOVE_TIME = 10, 2.0


def compute_us() -> dict:
    """Median times in the lockstep loop, where the solver and MuJoCo disturb the caches."""
    config = load_config(find_config("arm"), ["simulation.goal_speed=0.3", "mpc.rate=1000"])
    loop = Lockstep(load_robot(config), config)
    with timed(servo, "tick") as ticks, timed(loop.planning, "replan") as plans:
        if loop.run(3.0).faults:
            raise AssertionError("The timed run had a fault.")
    return {
        "estimator_and_controller_us": statistics.median(ticks),
        "replan_and_pack_us": statistics.median(plans),
        "replan_and_pack_p99_us": np.percentile(plans, 99),
    }


def exercise(config: Path, *overrides: str, moves: int = MOVES) -> dict:
    """The real nodes' figures while the robot goes to and fro."""
    with armed_rig(config, *overrides) as rig:
        rig.run(1.0)
        rig.restart_figures()
        start = rig.plant.position
        for move in range(moves):
            goal = start + 0.4 * (move % 2 == 0)
            rig.go_to(goal)
            rig.run(MOVE_TIME)
            if rig.faults or rig.unsafe or np.abs(rig.plant.position - goal).max() > 0.02:
                raise AssertionError(f"The robot did not reach its goal. {rig.faults}")
        figures = {name: line.figures() for name, line in rig.lines.items()}
        rates = {"least": min(rig.plan_rates), "median": statistics.median(rig.plan_rates)}
        return figures | {"plans_hz": rates, "memory_mb": rig.memory_mb()}


def run() -> dict:
    computed, usual = compute_us(), exercise(find_config("arm"))
    ratio = min(usual["echo"][key] / usual["ours"][key] for key in ("p50_us", "p99_us"))
    fast = exercise(find_config("arm"), "mpc.rate=500")
    return {"ratio": ratio, **usual, **computed, "planning_at_500_hz": fast}
