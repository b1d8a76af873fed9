"""Each feature through the command line, Python and ROS, on chains as `lqbr init` sets them up.

Only the nodes have a peer: `ratio` is the echo node's median latency over ours, at the worst size.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import pages
from benchmarks.latency import exercise
from benchmarks.measure import timed
from benchmarks.robots import CHAIN_JOINTS, chain_urdf
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.workflows.lockstep import Lockstep

WEIGHING = ["robot.payload_frame=tip", "uncertain.payload_mass=[0, 1]"]
FEATURES = {
    "`time_varying`": [],
    "500 knots": ["mpc.horizon=500"],
    "An obstacle": ["goal.frame=tip", "constraints.spheres=[1, 1, 1, 0.1]"],
    "Effort rate": ["constraints.effort_rate=true"],
    "Adapting": WEIGHING,
    "Adapting, with 8 models": [*WEIGHING, "mpc.models=8"],
    "RK4": ["mpc.integrator=rk4"],
    "`linear`": ["policy.structure=linear"],
    "`features`": ["policy.structure=features", "policy.features=[cubic]"],
    "`local`": ["policy.structure=local"],
    "`dynamic`": ["policy.structure=dynamic", "policy.sensors=[position]"],
}
# On longer chains, one Hessian of these takes many seconds.
MAX_JOINTS = {"`features`": 14, "`local`": 14, "`dynamic`": 7}
FIRST_TICKS = "--set=simulation.duration=0.01"
SLOWLY = "simulation.goal_speed=0.25"  # the default for hardware


class Finished(NamedTuple):
    """A command that has run."""

    output: str
    seconds: float


def run_python(*words: object, **environment: str) -> Finished:
    began = time.monotonic()
    line = [sys.executable, *map(str, words)]
    output = subprocess.check_output(line, env=os.environ | environment, text=True)
    return Finished(output, time.monotonic() - began)


def lqbr(*words: object) -> Finished:
    return run_python("-m", "lqbr_control.cli.main", *words)


def cached_seconds(*words: object) -> float:
    """The time of the second run, when all is compiled."""
    lqbr(*words)
    return lqbr(*words).seconds


def cold_start(config: object, folder: Path) -> dict:
    """Compile all that the nodes do, from an empty cache, in one process."""
    program = (
        "from benchmarks.measure import peak_mb; from lqbr_control.cli.main import main; "
        "assert not main(); print(peak_mb())"
    )
    empty = tempfile.mkdtemp(dir=folder)
    done = run_python("-c", program, "simulate", config, FIRST_TICKS, LQBR_CACHE_DIR=empty)
    *_, peak = done.output.split()
    return {"seconds": done.seconds, "peak_mb": float(peak)}


def command_seconds(config: Path, folder: Path) -> dict:
    weighing = [f"--set={setting}" for setting in WEIGHING]
    run = folder / "run.npz"
    lqbr("simulate", config, *weighing, "--set=simulation.payload_mass=0.5", "--record", run)
    brief = "{starts: 8, iterations: 3, position_spread: 0.02, velocity_spread: 0.1}"
    linear = ["--set=policy.structure=linear", f"--set=optimize={brief}"]
    return {
        "A later start": cached_seconds("simulate", config, FIRST_TICKS),
        "`simulate`": cached_seconds("simulate", config),
        "`design`": cached_seconds("design", config),
        "`optimize`": cached_seconds("optimize", config, *linear, "-o", folder / "policy.json"),
        "`identify`": cached_seconds("identify", config, run, *weighing),
        "`report`": cached_seconds("report", run, "-o", folder / "run.html"),
    }


def plan_us(config: Path, overrides: list[str]) -> dict:
    settings = load_config(config, [SLOWLY, *overrides])
    loop = Lockstep(load_robot(settings), settings)
    loop.run(0.01)
    with timed(loop.planning, "replan") as times:
        if faults := loop.run(3.0).faults:
            raise AssertionError(f"{config.name} with {overrides}: {faults}")
    return {"median": statistics.median(times), "max": max(times)}


def measure_chain(joints: int, folder: Path) -> dict:
    urdf = folder / f"{joints}.urdf"
    urdf.write_text(chain_urdf(joints, np.random.default_rng(joints)))
    init = lqbr("init", urdf)
    config = folder / f"{joints}.yaml"
    config.write_text(init.output)
    features = [name for name in FEATURES if joints <= MAX_JOINTS.get(name, joints)]
    figures = {
        "first_start": cold_start(config, folder),
        "command_seconds": {"`init`": init.seconds} | command_seconds(config, folder),
        "plan_us": {name: plan_us(config, FEATURES[name]) for name in features},
        "nodes": exercise(config, "robot.adds_gravity=false", moves=2),
    }
    print(joints, figures, file=sys.stderr)
    return figures


def run() -> dict:
    with tempfile.TemporaryDirectory() as name:
        arm = cold_start("arm", Path(name))
        chains = {joints: measure_chain(joints, Path(name)) for joints in CHAIN_JOINTS}
    nodes = [chain["nodes"] for chain in chains.values()]
    return {
        "ratio": min(figures["echo"]["p50_us"] / figures["ours"]["p50_us"] for figures in nodes),
        "help_seconds": cached_seconds("--help"),
        "arm_first_start": arm,
        "chains": chains,
    }


def render(results: dict) -> str:
    chains = results["chains"]

    def table(title: str, rows: dict[str, Callable[[dict], object]]) -> str:
        """Each row's function takes a chain's figures to its cell."""
        header = [title, *(f"Chain of {joints}" for joints in chains)]
        cells = [[label, *map(cell, chains.values())] for label, cell in rows.items()]
        return pages.table(header, cells)

    def seconds(name: str, chain: dict) -> str:
        return pages.number(chain["command_seconds"][name], 2)

    def plan_ms(name: str, chain: dict) -> str:
        if (times := chain["plan_us"].get(name)) is None:
            return ""
        return f"{pages.number(times['median'] / 1e3, 2)} ({pages.number(times['max'] / 1e3, 2)})"

    commands = {
        "First start, which compiles": lambda chain: round(chain["first_start"]["seconds"]),
        "Its peak, in MB": lambda chain: pages.number(chain["first_start"]["peak_mb"], 2),
        **{name: partial(seconds, name) for name in chains[CHAIN_JOINTS[0]]["command_seconds"]},
    }
    plans = {name: partial(plan_ms, name) for name in FEATURES}
    nodes = {
        "Median us from state to command": lambda chain: chain["nodes"]["ours"]["p50_us"],
        "The echo node's": lambda chain: chain["nodes"]["echo"]["p50_us"],
        "Plans per second": lambda chain: chain["nodes"]["plans_hz"]["median"],
    }
    arm = results["arm_first_start"]
    return pages.section(
        results,
        f"The bundled arm first starts in {arm['seconds']:.0f} s, with a peak of "
        f"{arm['peak_mb']:.0f} MB. `lqbr --help` takes {results['help_seconds']:.2f} s.",
        table("Seconds", commands),
        table("Median ms per plan (and the slowest)", plans),
        table("Through the nodes", nodes),
    )


RENDERERS = {"interfaces": render}
