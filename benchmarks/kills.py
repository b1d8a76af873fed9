"""Each process is killed again and again while the arm moves. How long are commands missing?

The drive keeps Fast DDS's stock transport, and waits for nobody. A gap counts from the kill until
the process is back and the arm is armed again.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

import numpy as np

from benchmarks import pages
from benchmarks.rig import Rig, armed_rig
from lqbr_control.config.locations import find_config

KILLS = int(os.environ.get("LQBR_KILLS", 50))  # of each process
MAX_GAP = 0.03  # s
COMPOSED = ["control_loop", "policy_server", "watchdog"]
SEPARATE = ["controller", "state_estimator"]  # the halves of control_loop, as processes
# A bare real-time timer on one core, which prints when each of its stalls began and ended.
TIMER = """
import os, sys, time
os.sched_setaffinity(0, [int(sys.argv[1])])
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(60))
last = time.monotonic()
while True:
    time.sleep(0.002)
    before, last = last, time.monotonic()
    if last - before > 0.005:
        print(before + 0.002, last, flush=True)
"""


@contextlib.contextmanager
def machine_stalls() -> Iterator[list[tuple[float, float]]]:
    """When each stall of any core began and ended. The list is filled on leaving."""
    stalls = []
    command = [sys.executable, "-c", TIMER]
    timers = [
        subprocess.Popen([*command, str(core)], stdout=subprocess.PIPE, text=True)
        for core in os.sched_getaffinity(0)
    ]
    try:
        yield stalls
    finally:
        for timer in timers:
            timer.kill()
            output, _ = timer.communicate()
            for began, ended in map(str.split, output.splitlines()):
                stalls.append((float(began), float(ended)))


def kill_and_restart(rig: Rig, name: str, offset: float) -> np.ndarray:
    """Kill a process during a move to `offset` [rad]. Return when each command arrived."""
    rig.go_to(np.array(rig.config.simulation.start) + offset)
    rig.run(0.2)
    rig.restart_figures()
    rig.run(0.05)
    rig.children[name].kill()
    rig.run(0.3)
    rig.children[name].wait()
    rig.start(name)
    rig.run(1.2)  # by when a lost watchdog has stopped the arm
    rig.arm()
    while name == "policy_server" and not any(rig.plan_rates):
        rig.run(0.1)
    return np.array(rig.arrivals)


def unexplained_gap(arrivals: np.ndarray, stalls: list[tuple[float, float]]) -> float:
    """The longest gap between commands, once each is reduced by the longest stall within it."""
    gaps = np.diff(arrivals)
    longest_stall = np.zeros_like(gaps)
    for began, ended in stalls:
        if began < arrivals[-1] and ended > arrivals[0]:
            overlap = np.minimum(ended, arrivals[1:]) - np.maximum(began, arrivals[:-1])
            longest_stall = np.maximum(longest_stall, overlap)
    return (gaps - longest_stall).max()


def run() -> dict:
    """`ratio` is MAX_GAP over the longest gap that no stall of the machine explains."""
    arrivals = {}
    with machine_stalls() as stalls:
        for composed, names in ((True, COMPOSED), (False, SEPARATE)):
            with armed_rig(find_config("arm"), composed=composed) as rig:
                rig.keeps_arrivals = True
                for name in names:
                    offsets = np.resize([0.0, 0.2], KILLS)
                    arrivals[name] = [kill_and_restart(rig, name, offset) for offset in offsets]
    processes = {}
    for name, runs in arrivals.items():
        gaps = np.array([np.diff(times).max() for times in runs])
        unexplained = np.array([unexplained_gap(times, stalls) for times in runs])
        processes[name] = {
            "kills": len(runs),
            "median_gap_ms": 1000 * np.median(gaps),
            "longest_gap_ms": 1000 * gaps.max(),
            "longest_less_stalls_ms": 1000 * unexplained.max(),
            "over_30_ms_less_stalls": (unexplained > MAX_GAP).sum(),
        }
    worst = max(figures["longest_less_stalls_ms"] for figures in processes.values())
    return {"ratio": 1000 * MAX_GAP / worst, "processes": processes}


def render(results: dict) -> str:
    columns = {
        "kills": "Kills",
        "median_gap_ms": "Median gap, ms",
        "longest_gap_ms": "Longest, ms",
        "longest_less_stalls_ms": "Longest less stalls, ms",
        "over_30_ms_less_stalls": "Over 30 ms, less stalls",
    }
    rows = [
        [f"`{name}`", *(figures[key] for key in columns)]
        for name, figures in results["processes"].items()
    ]
    return pages.section(results, pages.table(["Process", *columns.values()], rows))


RENDERERS = {"kills": render}
