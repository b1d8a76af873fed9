"""Each process is killed again and again while the arm moves. How long are commands missing?

The drive keeps Fast DDS's stock transport, and waits for nobody. A gap counts from the kill until
the process is back and the arm is armed again.
"""

import os
import subprocess
import sys
from collections.abc import Sequence

import numpy as np

from benchmarks.rig import Rig, armed_rig
from lqbr_control.config.locations import find_config

KILLS = int(os.environ.get("LQBR_KILLS", 50))  # of each process
MAX_GAP = 0.03  # s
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


def kill_and_restart(rig: Rig, name: str, way: int) -> np.ndarray:
    """When each command arrived."""
    rig.go_to(np.array(rig.config.simulation.start) + 0.2 * way)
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


def unexplained_gap(arrivals: np.ndarray, stalls: Sequence[Sequence[float]]) -> float:
    """The longest gap, less the longest stall within it."""
    gaps, (began, ended) = np.diff(arrivals), np.reshape([(0, 0), *stalls], (-1, 2)).T
    return max(
        gaps[k]
        - (np.minimum(ended, arrivals[k + 1]) - np.maximum(began, arrivals[k])).max().clip(0)
        for k in np.argsort(gaps)[-20:]
    )


def run() -> dict:
    timers = [
        subprocess.Popen(
            [sys.executable, "-c", TIMER, str(core)], stdout=subprocess.PIPE, text=True
        )
        for core in os.sched_getaffinity(0)
    ]
    arrivals = {}
    groups = {
        True: ["control_loop", "policy_server", "watchdog"],
        False: ["controller", "state_estimator"],
    }
    try:
        for composed, names in groups.items():
            with armed_rig(find_config("arm"), composed=composed) as rig:
                rig.keeps_arrivals = True
                for name in names:
                    arrivals[name] = [kill_and_restart(rig, name, k % 2) for k in range(KILLS)]
    finally:
        for timer in timers:
            timer.kill()
    stalls = [line.split() for timer in timers for line in timer.communicate()[0].splitlines()]
    stalls = np.array(stalls, float).tolist()
    results = {}
    for name, runs in arrivals.items():
        gaps = np.array([np.diff(times).max() for times in runs])
        ours = np.array([unexplained_gap(times, stalls) for times in runs])
        results[name] = {
            "kills": len(runs),
            "median_gap_ms": 1000 * np.median(gaps),
            "longest_gap_ms": 1000 * gaps.max(),
            "longest_less_stalls_ms": 1000 * ours.max(),
            "over_30_ms_less_stalls": (ours > MAX_GAP).sum(),
        }
    worst = max(figures["longest_less_stalls_ms"] for figures in results.values())
    return {"ratio": 1000 * MAX_GAP / worst, **results}
