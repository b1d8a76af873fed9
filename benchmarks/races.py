"""Our solver against a peer on one reaching problem, with both answers checked."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import best_seconds
from benchmarks.peers.fddp import CrocoddylProblem, FddpSolver
from benchmarks.peers.sqp import SqpSolver
from benchmarks.reaching import MAX_ITERATIONS, OurSolver, ReachingProblem

SAME_COST = 1e-7  # relative, without state constraints
MAX_GAP = 1e-8  # between our states and Crocoddyl's dynamics
CONSTRAINED_TOLERANCE = 1e-3  # of the cost, and in rad/s or m


class Contestant(NamedTuple):
    """One side's solve, ready to be timed."""

    solve: Callable[[], object]
    iterations: int
    cost: float
    prepare: Callable[[], object] = lambda: None


# On large robots, Crocoddyl's matrix products use OpenMP whatever its `nthreads` says.
@threadpool_limits.wrap(1)
def against_fddp(problem: ReachingProblem, **timing: float) -> dict:
    """Each side gets just the iterations that it needs to come within SAME_COST of the optimum."""
    ours = OurSolver(problem)
    peer = FddpSolver(problem)
    converged = ours.solve(MAX_ITERATIONS)
    cost = converged.cost
    evaluated, gap = peer.problem.evaluate(*ours.path())
    if abs(evaluated - cost) > SAME_COST * evaluated or gap > MAX_GAP:
        raise AssertionError(f"Crocoddyl evaluates our {cost} at {evaluated}, with a gap of {gap}.")
    peer_iterations, peer_cost = peer.tune(cost, SAME_COST)
    if cost > peer_cost * (1 + SAME_COST):
        raise AssertionError(f"We reach {cost}, and Crocoddyl {peer_cost}.")
    # A peer that ends within the tolerance has reached the same optimum. Otherwise, ours stops
    # where the peer does.
    peer_arrived = peer_cost <= cost * (1 + SAME_COST)
    goal = (cost if peer_arrived else peer_cost) * (1 + SAME_COST)
    iterations = ours.iterations_to_reach(goal, converged.iterations)
    if not peer.solve(peer_iterations) <= goal:
        raise AssertionError("Crocoddyl does not repeat the solve that it was tuned on.")
    figures = _race(
        Contestant(partial(ours.solve, iterations), iterations, cost),
        Contestant(partial(peer.solve, peer_iterations), peer_iterations, peer_cost),
        timing,
    )
    return figures | {"peer_arrived": peer_arrived, "peer_settings": repr(peer.settings)}


@threadpool_limits.wrap(1)
def against_sqp(problem: ReachingProblem, **timing: float) -> dict:
    """Ours runs at its defaults, and stops itself. The peer is tuned and stopped in hindsight."""
    ours = OurSolver(problem)
    peer = SqpSolver(problem)
    judge = CrocoddylProblem(problem)  # a copy, since evaluating would disturb a running solve

    def feasible_cost(states: np.ndarray, efforts: np.ndarray) -> float:
        cost, gap = judge.evaluate(states, efforts)
        is_feasible = max(gap, problem.violation(states)) <= CONSTRAINED_TOLERANCE
        return cost if is_feasible else math.inf

    def is_solution(states: np.ndarray, efforts: np.ndarray) -> bool:
        return feasible_cost(states, efforts) <= optimum * (1 + CONSTRAINED_TOLERANCE)

    # If the true optimum were lower than this, the peer's task would only be the easier.
    ours.solve_constrained(tolerance=1e-9, constraint_tolerance=1e-6, max_iterations=2000)
    optimum = feasible_cost(*ours.path())
    if not math.isfinite(optimum):
        raise AssertionError("We find no feasible path, even at tight tolerances.")
    iterations = ours.solve_constrained()
    cost, _ = judge.evaluate(*ours.path())
    we_arrived = is_solution(*ours.path())
    peer_iterations = peer.tune(is_solution)
    peer.reset()
    peer.solve(peer_iterations)
    peer_cost, _ = judge.evaluate(*peer.path())
    peer_arrived = is_solution(*peer.path())
    figures = _race(
        Contestant(ours.solve_constrained, iterations, cost),
        Contestant(partial(peer.solve, peer_iterations), peer_iterations, peer_cost, peer.reset),
        timing,
    )
    if not we_arrived:
        figures["convergence_ratio"] = 0.0
    return figures | {"peer_arrived": peer_arrived, "peer_settings": repr(peer.settings)}


def _race(ours: Contestant, peer: Contestant, timing: dict) -> dict:
    sides = {"ours": ours, "peer": peer}
    runs = {name: side.solve for name, side in sides.items()}
    seconds = best_seconds(runs, prepare=lambda name: sides[name].prepare(), **timing)
    iteration_us = {name: 1e6 * seconds[name] / side.iterations for name, side in sides.items()}
    figures = {
        "iteration_ratio": iteration_us["peer"] / iteration_us["ours"],
        "convergence_ratio": seconds["peer"] / seconds["ours"],
    }
    for name, side in sides.items():
        figures[name] = {
            "cost": side.cost,
            "iterations": side.iterations,
            "iteration_us": iteration_us[name],
        }
    return figures


def lowest_ratio(cases: dict[str, dict]) -> float:
    return min(min(case["iteration_ratio"], case["convergence_ratio"]) for case in cases.values())
