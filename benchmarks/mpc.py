"""One MPC solve against Crocoddyl's FDDP, per iteration and to convergence."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.reaching import Crocoddyl, Ours, Reach, panda, ur5

SAME_COST = 1e-7  # relative
ROUNDS, REPEATS = 30, 5


def fastest(*runs: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """Each one's least time in seconds, in turns so that both meet the same machine."""
    best = [float("inf")] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            for _ in range(REPEATS):
                began = time.perf_counter()
                run()
                best[index] = min(best[index], time.perf_counter() - began)
    return best


def compare(reach: Reach, rounds: int = ROUNDS) -> dict:
    """Each solver gets just the iterations that it needs to come within SAME_COST of the best."""
    ours, peer = solvers = Ours(reach), Crocoddyl(reach)
    costs = [solver.solve(500)[1] for solver in solvers]
    states, efforts = ours.optimizer.states, ours.optimizer.efforts
    priced = peer.problem.calc(list(states), list(efforts))
    gap = np.abs([knot.xnext for knot in peer.problem.runningDatas] - states[1:]).max()
    if abs(priced - costs[0]) > SAME_COST * priced or gap > 1e-8:
        raise AssertionError(f"Crocoddyl prices our {costs[0]} at {priced}, with a gap of {gap}.")
    if costs[0] > costs[1] * (1 + SAME_COST):
        raise AssertionError(f"We reach {costs[0]}, and Crocoddyl {costs[1]}.")
    goal = max(costs) * (1 + SAME_COST)
    needed = [next(k for k in range(1, 501) if s.solve(k)[1] <= goal) for s in solvers]
    seconds = fastest(
        *(partial(s.solve, k) for s, k in zip(solvers, needed, strict=True)), rounds=rounds
    )
    each = [1e6 * total / count for total, count in zip(seconds, needed, strict=True)]
    return {
        "iteration_ratio": each[1] / each[0],
        "convergence_ratio": seconds[1] / seconds[0],
        **{
            name: {"cost": costs[i], "iterations": needed[i], "iteration_us": each[i]}
            for i, name in enumerate(["ours", "crocoddyl"])
        },
    }


def summary(cases: dict[str, dict]) -> dict:
    ratio = min(min(case["iteration_ratio"], case["convergence_ratio"]) for case in cases.values())
    return {"ratio": ratio, "cases": cases}


def run() -> dict:
    return summary({"panda": compare(panda()), "ur5": compare(ur5())})
