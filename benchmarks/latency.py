"""State to command for the arm at 1 kHz, with the solver running, against a node that echoes."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks import machine, pages
from benchmarks.measure import timed
from benchmarks.rig import PERIOD, armed_rig
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.config.locations import find_config
from lqbr_control.workflows import control_loop
from lqbr_control.workflows.lockstep import Lockstep

MOVES = 10
MOVE_TIME = 2.0  # s
MOVE_DISTANCE = 0.4  # rad, of every joint
GOAL_TOLERANCE = 0.02  # rad
FAST_RATE = 500  # Hz, of plans


def tick_us() -> float:
    """The estimator's and controller's median time in lockstep, where plans disturb the caches."""
    config = load_config(find_config("arm"), ["simulation.goal_speed=0.3", "mpc.rate=1000"])
    loop = Lockstep(load_robot(config), config)
    with timed(control_loop, "tick") as times:
        if loop.run(3.0).faults:
            raise AssertionError("The timed run had a fault.")
    return statistics.median(times)


def exercise(config: Path, *overrides: str, moves: int) -> dict:
    """The real nodes' figures while the robot goes to and fro."""
    with armed_rig(config, *overrides) as rig:
        rig.run(1.0)
        rig.restart_figures()
        start = rig.plant.position
        for move in range(moves):
            goal = start if move % 2 else start + MOVE_DISTANCE
            rig.go_to(goal)
            rig.run(MOVE_TIME)
            error = np.abs(rig.plant.position - goal).max()
            if rig.faults or rig.unsafe_commands or error > GOAL_TOLERANCE:
                raise AssertionError(f"The robot did not reach its goal. {rig.faults}")
        return {
            **{name: responder.figures() for name, responder in rig.responders.items()},
            "ticks": round(moves * MOVE_TIME / PERIOD),
            "plans_hz": {"min": min(rig.plan_rates), "median": statistics.median(rig.plan_rates)},
            "memory_mb": rig.memory_mb(),
        }


def measure() -> dict:
    tick = tick_us()  # first, so that the nodes find their code compiled
    return exercise(find_config("arm"), moves=MOVES) | {"tick_us": tick}


def run() -> dict:
    """`ratio` is the echo's latency over ours, at the median or the 99th percentile if lower."""
    widths = machine.on_each_width(measure)
    usual = widths[machine.vectors()]
    return {
        "ratio": min(usual["echo"][key] / usual["ours"][key] for key in ("p50_us", "p99_us")),
        "widths": widths,
        "fast_planning": exercise(find_config("arm"), f"mpc.rate={FAST_RATE}", moves=MOVES),
    }


def render(results: dict) -> str:
    usual = results["widths"][results["machine"]["vectors"]]
    fast = results["fast_planning"]
    runs = {f"Ours with {width}": figures for width, figures in results["widths"].items()}
    runs[f"Ours with `mpc.rate` {FAST_RATE}"] = fast
    rows = []
    for label, figures in runs.items():
        for name, line in ((label, figures["ours"]), ("The echo beside it", figures["echo"])):
            rows.append([name, line["p50_us"], line["p99_us"], line["missed_ticks"]])
    title = f"State to command, over {usual['ticks']:,} ticks"
    ticks = pages.by_width(results, lambda figures: f"{figures['tick_us']:.0f} us")
    return pages.section(
        results,
        pages.table([title, "Median, us", "99th percentile, us", "Missed ticks"], rows),
        f"The ratio is **{results['ratio']:.2f}**. At `mpc.rate` {FAST_RATE}, the policy server "
        f"makes {fast['plans_hz']['median']:.0f} plans in the median second, and "
        f"{fast['plans_hz']['min']:.0f} in the worst.\n"
        f"In lockstep, one tick of the estimator and the controller takes {ticks}.",
        pages.table(
            ["Process", *(f"`{name}`" for name in usual["memory_mb"])],
            [["Memory, MB", *(pages.number(mb, 2) for mb in usual["memory_mb"].values())]],
        ),
    )


def render_headline(results: dict) -> str:
    ours = pages.by_width(results, lambda figures: f"{figures['ours']['p50_us']:.0f} us")
    echo = results["widths"][results["machine"]["vectors"]]["echo"]["p50_us"]
    return pages.headline(results, f"{ours}. A node that only echoes takes {echo:.0f} us")


RENDERERS = {"latency": render, "latency.median": render_headline}
