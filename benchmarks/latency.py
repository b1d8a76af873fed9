"""State to command for the arm at 1 kHz, with the solver running, against a node that echoes."""

import statistics
import time

import numpy as np

from benchmarks.rig import armed_rig
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.control import servo
from lqbr_control.simulation.lockstep import Lockstep

MOVES, MOVE_TIME = 10, 2.0


def compute_us() -> dict:
    """Median times in the lockstep loop, where the solver and MuJoCo disturb the caches."""
    config = load_config(find_config("arm"), ["simulation.goal_speed=0.3", "mpc.rate=1000"])
    loop, times = Lockstep(load_robot(config), config), {"tick": [], "replan": []}

    def timed(name: str, function):
        def run(*arguments):
            began = time.perf_counter()
            result = function(*arguments)
            times[name].append(1e6 * (time.perf_counter() - began))
            return result

        return run

    tick, servo.tick, loop._plan = (
        servo.tick,
        timed("tick", servo.tick),
        timed("replan", loop._plan),
    )
    try:
        if loop.run(3.0).faults:
            raise AssertionError("The timed run had a fault.")
    finally:
        servo.tick = tick
    return {
        "estimator_and_controller_us": statistics.median(times["tick"]),
        "replan_and_pack_us": statistics.median(times["replan"]),
        "replan_and_pack_p99_us": np.percentile(times["replan"], 99),
    }


def run() -> dict:
    computed = compute_us()
    with armed_rig() as rig:
        rig.run(1.0)
        rig.restart_figures()
        start = rig.plant.position
        for move in range(MOVES):
            goal = start + 0.4 * (move % 2 == 0)
            rig.go_to(goal)
            rig.run(MOVE_TIME)
            if rig.faults or rig.unsafe or np.abs(rig.plant.position - goal).max() > 0.02:
                raise AssertionError(f"The arm did not reach its goal. {rig.faults}")
        ours, echo = (line.figures() for line in rig.lines.values())
        memory = rig.memory_mb()
    ratio = min(echo[key] / ours[key] for key in ("p50_us", "p99_us"))
    return {"ratio": ratio, "ours": ours, "echo": echo, **computed, "memory_mb": memory}
