"""Each feature through the command line, Python and ROS, on chains as `lqbr init` sets them up.

Only the nodes have a peer: `ratio` is the echo node's median latency over ours, at the worst size.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.latency import exercise
from benchmarks.measure import timed
from benchmarks.robots import SIZES, chain_urdf
from lqbr_control.config.files import load_config, load_robot
from lqbr_control.workflows.lockstep import Lockstep

WEIGHING = ["robot.payload_frame=tip", "uncertain.payload_mass=[0, 1]"]
FEATURES = {
    "time_varying": [],
    "500 knots": ["mpc.horizon=500"],
    "obstacle": ["goal.frame=tip", "constraints.spheres=[1, 1, 1, 0.1]"],
    "effort rate": ["constraints.effort_rate=true"],
    "adapting": WEIGHING,
    "8 models": [*WEIGHING, "mpc.models=8"],
    "rk4": ["mpc.integrator=rk4"],
    "linear": ["policy.structure=linear"],
    "features": ["policy.structure=features", "policy.features=[cubic]"],
    "local": ["policy.structure=local"],
    "dynamic": ["policy.structure=dynamic", "policy.sensors=[position]"],
}
MAX_JOINTS = {"features": 14, "local": 14, "dynamic": 7}  # beyond, a Hessian takes many seconds
FIRST_TICKS = "--set=simulation.duration=0.01"
SLOWLY = "simulation.goal_speed=0.25"  # the default for hardware


def command(*words: object) -> tuple[str, float]:
    """Its output and its seconds."""
    line, began = (
        [sys.executable, "-m", "lqbr_control.cli.main", *map(str, words)],
        time.monotonic(),
    )
    return subprocess.check_output(line, text=True), time.monotonic() - began


def cached_seconds(*words: object) -> float:
    command(*words)
    return command(*words)[1]


def cold_start(config: object, folder: Path) -> dict:
    """All that the nodes compile, one after another in one process."""
    program = (
        "from benchmarks.measure import peak_mb; from lqbr_control.cli.main import main; "
        "assert not main(); print(peak_mb())"
    )
    line = [sys.executable, "-c", program, "simulate", str(config), FIRST_TICKS]
    empty, began = {"LQBR_CACHE_DIR": tempfile.mkdtemp(dir=folder)}, time.monotonic()
    output = subprocess.check_output(line, env=os.environ | empty, text=True)
    return {"s": time.monotonic() - began, "peak_mb": float(output.split()[-1])}


def command_line(config: Path, folder: Path) -> dict:
    weighing, run = [f"--set={setting}" for setting in WEIGHING], folder / "run.npz"
    command("simulate", config, *weighing, "--set=simulation.payload_mass=0.5", "--record", run)
    brief = "{starts: 8, iterations: 3, position_spread: 0.02, velocity_spread: 0.1}"
    linear = ["--set=policy.structure=linear", f"--set=optimize={brief}"]
    return {
        "cold": cold_start(config, folder),
        "start": cached_seconds("simulate", config, FIRST_TICKS),
        "simulate": cached_seconds("simulate", config),
        "design": cached_seconds("design", config),
        "optimize": cached_seconds("optimize", config, *linear, "-o", folder / "policy.json"),
        "identify": cached_seconds("identify", config, run, *weighing),
        "report": cached_seconds("report", run, "-o", folder / "run.html"),
    }


def plan_us(config: Path, overrides: list[str]) -> dict:
    settings = load_config(config, [SLOWLY, *overrides])
    loop = Lockstep(load_robot(settings), settings)
    loop.run(0.01)
    with timed(loop.planning, "replan") as times:
        if faults := loop.run(3.0).faults:
            raise AssertionError(f"{config.name} with {overrides}: {faults}")
    return {"median": statistics.median(times), "most": max(times)}


def run() -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results = {"help_s": cached_seconds("--help"), "arm_cold": cold_start("arm", folder)}
        for joints in SIZES:
            urdf, config = folder / f"{joints}.urdf", folder / f"{joints}.yaml"
            urdf.write_text(chain_urdf(joints, np.random.default_rng(joints)))
            text, init = command("init", urdf)
            config.write_text(text)
            features = {n: o for n, o in FEATURES.items() if joints <= MAX_JOINTS.get(n, joints)}
            results[joints] = {
                "command_line_s": {"init": init} | command_line(config, folder),
                "plan_us": {name: plan_us(config, given) for name, given in features.items()},
                "nodes": exercise(config, "robot.adds_gravity=false", moves=2),
            }
            print(joints, results[joints], file=sys.stderr)
    nodes = [results[joints]["nodes"] for joints in SIZES]
    return {"ratio": min(n["echo"]["p50_us"] / n["ours"]["p50_us"] for n in nodes), **results}
