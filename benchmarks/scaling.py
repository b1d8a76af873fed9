"""Time and memory on the Panda at the usual size, and at ten times that in one dimension.

`ratio` is 10 over the largest growth, so it is 1 or more if all is at most linear.
"""

import tracemalloc
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.arm import GOAL, Arm
from benchmarks.measure import least_seconds
from lqbr_control.optimize.gradient import Optimizer
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust import RobustOptimizer
from lqbr_control.policies.feedback import linear
from lqbr_control.policies.policy import Policy

ROUNDS, REPEATS, DT = 10, 3, 0.01
Work = Callable[[], object]


def mpc(arm: Arm, horizon: int = 50, models: int = 1) -> Work:
    """One iteration, from the arm's own gain."""
    problem = arm.plant, arm.problem.cost, horizon
    optimizer = RobustOptimizer(*problem, models) if models > 1 else TrajectoryOptimizer(*problem)
    optimizer.reference[:] = arm.problem.reference

    def work() -> None:
        optimizer.states[:], optimizer.efforts[:], optimizer.gains[:] = GOAL, arm.effort, arm.gain
        if not np.isfinite(optimizer.solve(arm.starts[0], 1).cost):
            raise AssertionError("The solve diverged.")

    return work


def newton(arm: Arm, horizon: int = 50, starts: int = 32, models: int = 1) -> Work:
    """The gradient and the Gauss-Newton Hessian of a linear policy."""
    rows = np.tile(arm.plant.parameters.values(), (models, 1))
    spread = np.resize(arm.starts, (starts, len(GOAL)))
    problem = replace(arm.problem, horizon=horizon, starts=spread, models=rows)
    optimizer = Optimizer(problem, Policy(linear(arm.plant), arm.block(arm.gain), DT), threads=1)
    return lambda: optimizer.expand(None, False, False)


def array_megabytes(build: Callable[[], Work]) -> float:
    """What the optimizer holds once it has worked."""
    build()()  # compiling allocates too
    tracemalloc.start()
    work = build()
    work()
    snapshot = tracemalloc.take_snapshot()
    tracemalloc.stop()
    arrays = snapshot.filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    return sum(trace.size for trace in arrays.traces) / 1e6


def run() -> dict:
    arm = Arm(32, 50, DT)
    cases = {
        "mpc, horizon": (50, lambda size: mpc(arm, horizon=size)),
        "robust mpc, horizon": (50, lambda size: mpc(arm, horizon=size, models=8)),
        "robust mpc, models": (8, lambda size: mpc(arm, models=size)),
        "newton, horizon": (50, lambda size: newton(arm, horizon=size)),
        "newton, starts": (32, lambda size: newton(arm, starts=size)),
        "newton, models": (8, lambda size: newton(arm, models=size)),
    }
    results = {}
    for name, (usual, build) in cases.items():
        sizes = usual, 10 * usual
        with threadpool_limits(1):
            seconds = least_seconds({size: build(size) for size in sizes}, ROUNDS, REPEATS)
        memory = [array_megabytes(lambda size=size, build=build: build(size)) for size in sizes]
        results[name] = {
            "sizes": sizes,
            "ms": [1e3 * seconds[size] for size in sizes],
            "megabytes": memory,
            "time_growth": seconds[sizes[1]] / seconds[usual],
            "memory_growth": memory[1] / memory[0],
        }
    most = max(max(case["time_growth"], case["memory_growth"]) for case in results.values())
    return {"ratio": 10 / most, "cases": results}
