"""One MPC solve against Crocoddyl's FDDP, per iteration and to convergence."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.measure import least_seconds
from benchmarks.reaching import Crocoddyl, InverseKinematics, Ours, panda, ur5

SAME_COST = 1e-7  # relative
ROUNDS, REPEATS = 30, 5


class Entry(NamedTuple):
    solve: Callable[[], object]
    iterations: int
    cost: float
    prepare: Callable[[], object] = lambda: None


def compare(reach: InverseKinematics, rounds: int = ROUNDS) -> dict:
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
    return race(
        {
            name: Entry(partial(solver.solve, count), count, cost)
            for name, solver, count, cost in zip(
                ("ours", "crocoddyl"), solvers, needed, costs, strict=True
            )
        },
        rounds,
    )


def race(entries: dict[str, Entry], rounds: int) -> dict:
    """Ours is the first entry, and the peer's the second."""
    runs = {name: entry.solve for name, entry in entries.items()}
    seconds = least_seconds(runs, rounds, REPEATS, lambda name: entries[name].prepare())
    each = {name: seconds[name] / entry.iterations for name, entry in entries.items()}
    ours, peer = entries
    return {
        "iteration_ratio": each[peer] / each[ours],
        "convergence_ratio": seconds[peer] / seconds[ours],
        **{
            name: {"cost": e.cost, "iterations": e.iterations, "iteration_us": 1e6 * each[name]}
            for name, e in entries.items()
        },
    }


def summary(cases: dict[str, dict]) -> dict:
    ratio = min(min(case["iteration_ratio"], case["convergence_ratio"]) for case in cases.values())
    return {"ratio": ratio, "cases": cases}


def run() -> dict:
    return summary({"panda": compare(panda()), "ur5": compare(ur5())})
