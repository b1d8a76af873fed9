"""The time to reach the same cost by finite differences, first order and second order.

The first two methods are SciPy's L-BFGS-B on numerical gradients of our rollout, and our L-BFGS.
A method that runs out of time is charged the time that it took, and is marked as not having reached
the cost. A ratio to that time is a lower bound.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable
from functools import partial

import casadi as ca
import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from benchmarks import machine, pages
from benchmarks.measure import best_seconds, peak_mb
from benchmarks.regulation import GOAL, NQ, NX, SPREAD, PandaRegulation, forward_differences
from lqbr_control.optimize.gradient import Optimizer
from lqbr_control.policies.local import local
from lqbr_control.policies.policy import Policy, Structure

PARAMETER_COUNTS = (4, 14, 98, 300, 1000)
REGION_COUNTS = (1, 4, 16, 64, 256)
STARTS = 32
MANY_STARTS = 10_000
STEPS = 100
DT = 0.005  # s
REMAINING = 0.01  # the target leaves this fraction of the decrease that Gauss-Newton finds
ALLOWANCE = 30.0  # s for one descent
ROUNDS = 3
TIME_LIMIT = 2.0  # s, after which a race begins no further round
SCIPY_UNIT = 0.01  # of the parameters, since SciPy's first step has length 1

Watcher = Callable[[float], None]  # is told the cost after each step


class _Stop(Exception):
    """The target is reached, or the allowance is spent."""


def sized_policy(arm: PandaRegulation, size: int) -> Policy:
    """A fixed PD law, plus `size` free gains on terms in the state error.

    The gains come in this order: on each joint's own position and velocity, on the other states, on
    products of two states, and on all of those times the error's squared norm.
    """
    error = arm.plant.x - GOAL
    products = itertools.combinations_with_replacement(range(NX), 2)
    terms = [*ca.vertsplit(error), *(error[i] * error[j] for i, j in products)]
    terms += [term * ca.sumsqr(error) for term in terms]
    diagonal = [(joint, term) for joint in range(NQ) for term in (joint, NQ + joint)]
    every = [(joint, term) for term in range(len(terms)) for joint in range(NQ)]
    gains = list(dict.fromkeys(diagonal + every))[:size]
    p = ca.SX.sym("p", size)
    control = arm.effort + ca.DM(arm.gain) @ error
    for index, (joint, term) in enumerate(gains):
        # In units of each joint's stiffness, which spares the first-order methods a bad scaling.
        control[joint] += arm.gain[joint, joint] * p[index] * terms[term]
    return Policy(Structure("sized", p, np.ones(size, bool), control), np.zeros((1, size)), DT)


def descend_by_differences(optimizer: Optimizer, first_cost: float, watch: Watcher) -> None:
    ceiling = 1e3 * first_cost  # finite, so that the line search can step back

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        p = SCIPY_UNIT * scaled
        cost = optimizer.cost(p)
        if not cost < ceiling:
            return ceiling, np.zeros_like(p)
        watch(cost)
        _, gradient = forward_differences(optimizer.cost, p, cost)
        return cost, SCIPY_UNIT * gradient

    options = {"maxcor": 20, "ftol": 0, "gtol": 0, "maxfun": math.inf}
    start = np.zeros(optimizer.parameters.size)
    minimize(objective, start, jac=True, method="L-BFGS-B", options=options)


def descend(optimizer: Optimizer, method: str, watch: Watcher) -> None:
    optimizer.solve(
        method, max_iterations=10**6, tolerance=0, progress=lambda step: watch(step.cost)
    )


def race(optimizer: Optimizer) -> dict:
    zero = np.zeros(optimizer.parameters.size)
    first_cost = optimizer.cost(zero)
    optimum = optimizer.solve(max_iterations=25, tolerance=1e-5).cost
    target = optimum + REMAINING * (first_cost - optimum)
    methods = {
        "differences": partial(descend_by_differences, optimizer, first_cost),
        "first_order": partial(descend, optimizer, "lbfgs"),
        "second_order": partial(descend, optimizer, "gauss_newton"),
    }
    outcomes = {}

    def run_method(name: str) -> None:
        deadline = time.perf_counter() + ALLOWANCE
        steps = itertools.count(1)

        def watch(cost: float) -> None:
            outcomes[name] = {"reached": bool(cost <= target), "steps": next(steps)}
            if cost <= target or time.perf_counter() > deadline:
                raise _Stop

        optimizer.parameters = zero
        with contextlib.suppress(_Stop):
            methods[name](watch)

    optimizer.cost_and_gradient(zero)  # compiles, which a single round would be charged for
    runs = {name: partial(run_method, name) for name in methods}
    seconds = best_seconds(runs, ROUNDS, time_limit=TIME_LIMIT)
    optimizer.parameters = zero
    parts = best_seconds({"rollout": optimizer.cost, "gradient": optimizer.cost_and_gradient}, 20)
    return {
        **{name: outcomes[name] | {"seconds": seconds[name]} for name in methods},
        "ratio": seconds["differences"] / min(seconds["first_order"], seconds["second_order"]),
        "rollouts_per_gradient": parts["gradient"] / parts["rollout"],
        "first_cost": first_cost,
        "target_cost": target,
    }


def local_steps(arm: PandaRegulation) -> dict:
    """One Gauss-Newton step against the number of regions; `exponent` is 1 for linear growth."""
    random = np.random.default_rng(1)
    structure = local(arm.plant)

    def one_step(regions: int) -> Callable[[], object]:
        offsets = random.uniform(-SPREAD, SPREAD, (regions, NX))
        shared = np.tile(np.append(arm.gain, np.ones(NX)), (regions, 1))
        blocks = np.hstack([GOAL + offsets, arm.effort + offsets @ arm.gain.T, shared])
        optimizer = Optimizer(arm.problem, Policy(structure, blocks, DT), threads=1)

        def step() -> object:
            optimizer.blocks[:] = blocks
            return optimizer.solve(max_iterations=1)

        step()
        return step

    seconds = best_seconds({count: one_step(count) for count in REGION_COUNTS}, ROUNDS)
    exponents = np.diff(np.log(list(seconds.values()))) / np.diff(np.log(REGION_COUNTS))
    return {"seconds": seconds, "exponent": float(exponents.max())}


def peak_with_many_starts() -> float:
    """The whole process's peak memory in MB, through one second-order step."""
    arm = PandaRegulation(MANY_STARTS, steps=250, dt=0.002)
    with threadpool_limits(1):
        Optimizer(arm.problem, arm.linear_policy()).solve(max_iterations=1)
    return peak_mb()


def run() -> dict:
    """`ratio` is the time of finite differences over our better method's, at the worst size."""
    arm = PandaRegulation(STARTS, STEPS, DT)
    with threadpool_limits(1):
        races = {
            size: race(Optimizer(arm.problem, sized_policy(arm, size), threads=1))
            for size in PARAMETER_COUNTS
        }
        regions = local_steps(arm)
    return {
        "ratio": min(figures["ratio"] for figures in races.values()),
        "parameters": races,
        "local_step_by_regions": regions,
        "many_starts_peak_mb": machine.in_new_process(peak_with_many_starts),
    }


def render(results: dict) -> str:
    def cell(method: dict) -> str:
        seconds = pages.number(method["seconds"], 2)
        return seconds if method["reached"] else f"not in {seconds}"

    rows = []
    for size, figures in results["parameters"].items():
        times = [cell(figures[name]) for name in ("differences", "first_order", "second_order")]
        rows.append([size, *times, pages.number(figures["rollouts_per_gradient"], 2)])
    methods = ["Finite differences, s", "First order, s", "Second order, s"]
    steps = results["local_step_by_regions"]["seconds"]
    return pages.section(
        results,
        pages.table(["Parameters", *methods, "Rollouts per gradient"], rows),
        pages.table(
            ["Regions of a `local` policy", *steps],
            [["One second-order step, ms", *(1e3 * seconds for seconds in steps.values())]],
        ),
        f"A step over {MANY_STARTS:,} starts peaks at {results['many_starts_peak_mb']:.0f} MB.",
    )


RENDERERS = {"timing": render}
