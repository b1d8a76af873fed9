"""The time to reach the same cost by finite differences, first order and second order.

The Panda's policy grows from 4 to 1,000 parameters: first entries of the 7 x 14 gain, then gains on
products of two state errors, all added to a fixed PD law. The first two methods are SciPy's
L-BFGS-B on numerical gradients of our own rollout, and our L-BFGS. A method that runs out of its
allowance is charged the time that it took, and marked as not having reached the cost; a ratio
to that time is a lower bound.
"""

import contextlib
import itertools
import math
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import casadi as ca
import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from benchmarks.arm import GOAL, Arm, forward_differences
from benchmarks.measure import least_seconds, peak_mb
from lqbr_control.optimize.gradient import Optimizer, Progress
from lqbr_control.policies.feedback import linear
from lqbr_control.policies.local import local
from lqbr_control.policies.policy import Policy, Structure

SIZES = (4, 14, 98, 300, 1000)
REGIONS = (1, 4, 16, 64, 256)
STARTS, STEPS, DT = 32, 100, 0.005
REMAINING = 0.01  # the target leaves this share of the decrease that Gauss-Newton finds
MANY_STARTS = 10_000


class _Stop(Exception):
    """The target is reached, or the allowance is spent."""


def sized_policy(arm: Arm, size: int) -> Policy:
    error = arm.plant.x - GOAL
    products = itertools.combinations_with_replacement(range(14), 2)
    terms = [*ca.vertsplit(error), *(error[i] * error[j] for i, j in products)]
    terms += [term * ca.sumsqr(error) for term in terms]
    own = [(joint, joint + 7 * rate) for joint in range(7) for rate in (0, 1)]
    others = [(joint, term) for term in range(len(terms)) for joint in range(7)]
    # In units of each joint's stiffness, which spares the first-order methods a bad scaling.
    p, control = ca.SX.sym("p", size), arm.effort + ca.DM(arm.gain) @ error
    for index, (joint, term) in enumerate(list(dict.fromkeys(own + others))[:size]):
        control[joint] += arm.gain[joint, joint] * p[index] * terms[term]
    return Policy(Structure("sized", p, np.ones(size, bool), control), np.zeros((1, size)), DT)


def race(optimizer: Optimizer, allowance: float, rounds: int) -> dict[str, Any]:
    zero = np.zeros(optimizer.parameters.size)
    first = optimizer.cost(zero)
    least = optimizer.solve(max_iterations=25, tolerance=1e-5).cost
    target, outcomes = least + REMAINING * (first - least), {}

    def runner(name: str, descend: Callable[[Callable[[float], None]], object]) -> Callable:
        def run() -> None:
            deadline, steps = time.perf_counter() + allowance, itertools.count(1)

            def watch(cost: float) -> None:
                outcomes[name] = {"reached": bool(cost <= target), "steps": next(steps)}
                if cost <= target or time.perf_counter() > deadline:
                    raise _Stop

            optimizer.parameters = zero
            with contextlib.suppress(_Stop):
                descend(watch)

        return run

    def differences(watch: Callable[[float], None]) -> object:
        def objective(p: np.ndarray) -> tuple[float, np.ndarray]:
            cost = optimizer.cost(p)
            if not cost < 1e3 * first:  # finite, so that the line search can step back
                return 1e3 * first, np.zeros_like(p)
            watch(cost)
            return forward_differences(optimizer.cost, p, cost)

        options = {"maxcor": 20, "ftol": 0, "gtol": 0, "maxfun": math.inf}
        # Scaled, since SciPy's first step has length 1.
        return minimize(
            lambda z: _scaled(objective, z), zero, jac=True, method="L-BFGS-B", options=options
        )

    def ours(method: Any) -> Callable[[Callable[[float], None]], object]:
        def descend(watch: Callable[[float], None]) -> object:
            def report(progress: Progress) -> None:
                watch(progress.cost)

            return optimizer.solve(method, max_iterations=10**6, tolerance=0, progress=report)

        return descend

    methods = {
        "differences": differences,
        "first_order": ours("lbfgs"),
        "second_order": ours("gauss_newton"),
    }
    seconds = least_seconds({name: runner(name, m) for name, m in methods.items()}, rounds)
    optimizer.parameters = zero
    single = {"rollout": optimizer.cost, "gradient": optimizer.cost_and_gradient}
    each = least_seconds(single, 10 * rounds)
    return {
        **{name: outcomes[name] | {"seconds": seconds[name]} for name in methods},
        "ratio": seconds["differences"] / min(seconds["first_order"], seconds["second_order"]),
        "rollouts_per_gradient": each["gradient"] / each["rollout"],
        "first_cost": first,
        "target_cost": target,
    }


def _scaled(objective: Callable, z: np.ndarray, unit: float = 0.01) -> tuple[float, np.ndarray]:
    cost, gradient = objective(unit * z)
    return cost, unit * gradient


def local_steps(arm: Arm, rounds: int) -> dict[str, Any]:
    """One Gauss-Newton step against the number of regions; `exponent` is 1 for linear growth."""
    random, structure = np.random.default_rng(1), local(arm.plant)

    def stepper(regions: int) -> Callable[[], object]:
        offsets = random.uniform(-0.2, 0.2, (regions, 14))
        shared = np.tile(np.append(arm.gain, np.ones(14)), (regions, 1))
        blocks = np.hstack([GOAL + offsets, arm.effort + offsets @ arm.gain.T, shared])
        optimizer = Optimizer(arm.problem, Policy(structure, blocks, DT), threads=1)

        def step() -> object:
            optimizer.blocks[:] = blocks
            return optimizer.solve(max_iterations=1)

        step()
        return step

    seconds = least_seconds({str(count): stepper(count) for count in REGIONS}, rounds)
    exponents = np.diff(np.log(list(seconds.values()))) / np.diff(np.log(REGIONS))
    return {"seconds": seconds, "exponent": float(exponents.max())}


def peak_megabytes() -> float:
    """The whole process's peak, through a second-order step on many starts."""
    arm = Arm(MANY_STARTS, 250, 0.002)
    policy = Policy(linear(arm.plant), arm.block(arm.gain), 0.002)
    with threadpool_limits(1):
        Optimizer(arm.problem, policy).solve(max_iterations=1)
    return peak_mb()


def run(allowance: float = 30.0, rounds: int = 2) -> dict[str, Any]:
    """`ratio` is finite differences' time over our better method's, at the worst size."""
    arm = Arm(STARTS, STEPS, DT)
    with threadpool_limits(1):
        optimizers = {size: Optimizer(arm.problem, sized_policy(arm, size), 1) for size in SIZES}
        sizes = {str(size): race(one, allowance, rounds) for size, one in optimizers.items()}
        regions = local_steps(arm, rounds)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        memory = fresh.submit(peak_megabytes).result()
    return {
        "ratio": min(size["ratio"] for size in sizes.values()),
        "most_rollouts_per_gradient": max(size["rollouts_per_gradient"] for size in sizes.values()),
        "parameters": sizes,
        "local_step_by_regions": regions,
        f"peak_megabytes_for_{MANY_STARTS}_starts": memory,
    }
