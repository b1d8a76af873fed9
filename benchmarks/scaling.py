"""Time and memory on the Panda at the usual size, and at ten times that in one dimension."""

import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import pages
from benchmarks.measure import best_seconds
from benchmarks.regulation import GOAL, NX, PandaRegulation
from lqbr_control.optimize.gradient import Optimizer
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust import RobustOptimizer

ROUNDS = 10
REPEATS = 3
TIME_LIMIT = 3.0  # s per case
DT = 0.01  # s
GROWTH = 10
Iteration = Callable[[], object]


def mpc_iteration(arm: PandaRegulation, horizon: int = 50, models: int = 1) -> Iteration:
    """One iLQR iteration from the arm's stabilizing gain."""
    problem = arm.plant, arm.problem.cost, horizon
    optimizer = RobustOptimizer(*problem, models) if models > 1 else TrajectoryOptimizer(*problem)
    optimizer.reference[:] = arm.problem.reference

    def iterate() -> None:
        optimizer.states[:] = GOAL
        optimizer.efforts[:] = arm.effort
        optimizer.gains[:] = arm.gain
        if not np.isfinite(optimizer.solve(arm.starts[0], 1).cost):
            raise AssertionError("The solve diverged.")

    return iterate


def hessian(
    arm: PandaRegulation, horizon: int = 50, starts: int = 32, models: int = 1
) -> Iteration:
    """The gradient and the Gauss-Newton Hessian of a linear policy."""
    problem = replace(
        arm.problem,
        horizon=horizon,
        starts=np.resize(arm.starts, (starts, NX)),
        models=np.tile(arm.plant.parameters.values(), (models, 1)),
    )
    optimizer = Optimizer(problem, arm.linear_policy(), threads=1)
    return lambda: optimizer.expand(None, False, False)


def array_megabytes(build: Callable[[], Iteration]) -> float:
    """The arrays that an optimizer holds after an iteration. It must be compiled already."""
    tracemalloc.start()
    iterate = build()
    iterate()
    snapshot = tracemalloc.take_snapshot()
    tracemalloc.stop()
    arrays = snapshot.filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    return sum(trace.size for trace in arrays.traces) / 1e6


def measure_growth(build: Callable[..., Iteration], dimension: str, usual: int) -> dict:
    large = GROWTH * usual
    builders = {size: partial(build, **{dimension: size}) for size in (usual, large)}
    with threadpool_limits(1):
        iterations = {size: builder() for size, builder in builders.items()}
        iterations[usual]()  # compiles, which must not use up the time limit
        seconds = best_seconds(iterations, ROUNDS, REPEATS, time_limit=TIME_LIMIT)
        memory = {size: array_megabytes(builder) for size, builder in builders.items()}
    return {
        "sizes": [usual, large],
        "ms": [1e3 * time for time in seconds.values()],
        "megabytes": list(memory.values()),
        "time_growth": seconds[large] / seconds[usual],
        "memory_growth": memory[large] / memory[usual],
    }


def run() -> dict:
    """`ratio` is 10 over the largest growth, so it is 1 or more if all is linear or better."""
    arm = PandaRegulation(starts=32, steps=50, dt=DT)
    mpc = partial(mpc_iteration, arm)
    linear = partial(hessian, arm)
    cases = {
        "MPC, by knots": measure_growth(mpc, "horizon", 50),
        "MPC over 8 models, by knots": measure_growth(partial(mpc, models=8), "horizon", 50),
        "MPC, by models": measure_growth(mpc, "models", 8),
        "A linear policy's Hessian, by steps": measure_growth(linear, "horizon", 50),
        "A linear policy's Hessian, by starts": measure_growth(linear, "starts", 32),
        "A linear policy's Hessian, by models": measure_growth(linear, "models", 8),
    }
    largest = max(max(case["time_growth"], case["memory_growth"]) for case in cases.values())
    return {"ratio": GROWTH / largest, "cases": cases}


def render(results: dict) -> str:
    def span(values: list[float]) -> str:
        return " to ".join(pages.number(value, 2) for value in values)

    rows = [
        (name, span(case["sizes"]), span(case["ms"]), span(case["megabytes"]))
        for name, case in results["cases"].items()
    ]
    return pages.section(results, pages.table(["One iteration of", "Size", "ms", "MB"], rows))


RENDERERS = {"scaling": render}
