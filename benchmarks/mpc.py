"""A whole plan as a user gets it, and one bare solve against Crocoddyl, on each vector width."""

import statistics

import numpy as np

from benchmarks import machine, pages, reaching
from benchmarks.measure import timed
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.workflows.lockstep import Lockstep

ROUNDS = 30
REPEATS = 5
ROBOTS = {"panda": "Panda", "ur5": "UR5"}
MOVES = 6
MOVE_DISTANCE = 0.4  # rad, of every joint


def whole_plan() -> dict:
    """Time each plan of the `arm` example, from the report to the packed plan, while it moves.

    MuJoCo and the controller run between the plans, and disturb the caches.
    """
    config = load_config(find_config("arm"))
    loop = Lockstep(load_robot(config), config)
    loop.run()
    start = loop.plant.position
    iterations = []
    with timed(loop.planning, "replan") as times:
        for move in range(MOVES):
            loop.planner.go_to(start if move % 2 else start - MOVE_DISTANCE)
            while loop.plant.time < loop.planner.goals.motion.end_time:
                if faults := loop.run(1 / config.mpc.rate).faults:
                    raise AssertionError(f"The timed run had a fault: {faults}")
                iterations.append(loop.planner.outcome.iterations)
    return {
        "median_us": statistics.median(times),
        "p99_us": np.percentile(times, 99),
        "mean_iterations": statistics.fmean(iterations),
    }


def measure() -> dict:
    from benchmarks import races

    problems = {"panda": reaching.panda(), "ur5": reaching.ur5()}
    cases = {
        name: races.against_fddp(problem, rounds=ROUNDS, repeats=REPEATS)
        for name, problem in problems.items()
    }
    return {"ratio": races.lowest_ratio(cases), "cases": cases, "whole_plan": whole_plan()}


def run() -> dict:
    """`ratio` is Crocoddyl's time over ours, on the worse robot, with this CPU's widest vectors."""
    widths = machine.on_each_width(measure)
    return {"ratio": widths[machine.vectors()]["ratio"], "widths": widths}


def render(results: dict) -> str:
    plans = []
    solves = []
    for width, figures in results["widths"].items():
        plan = figures["whole_plan"]
        plans.append([width, plan["median_us"], plan["p99_us"], plan["mean_iterations"]])
        for name, case in figures["cases"].items():
            ours, peer = case["ours"], case["peer"]
            times = ours["iteration_us"], peer["iteration_us"]
            counts = f"{ours['iterations']} and {peer['iterations']}"
            solves.append([f"{ROBOTS[name]}, {width}", *times, counts, case["convergence_ratio"]])
    header = ["A bare solve", "Ours, us per iteration", "Crocoddyl's", "Iterations", "Ratio"]
    return pages.section(
        results,
        pages.table(
            ["A whole plan", "Median, us", "99th percentile, us", "Mean iterations"], plans
        ),
        pages.table(header, solves),
    )


def render_plan_headline(results: dict) -> str:
    def median(figures: dict) -> str:
        return f"{pages.number(figures['whole_plan']['median_us'], 2)} us"

    return pages.headline(results, pages.by_width(results, median))


def render_ratio_headline(results: dict) -> str:
    def ratio(figures: dict) -> str:
        return f"{pages.number(figures['cases']['panda']['convergence_ratio'], 2)} times"

    return pages.headline(results, pages.by_width(results, ratio))


RENDERERS = {"mpc": render, "mpc.plan": render_plan_headline, "mpc.ratio": render_ratio_headline}
