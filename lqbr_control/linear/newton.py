"""Damped Newton descent from a stabilizing gain. Every gain that it keeps is stabilizing."""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.jit import compiled_allocating
from lqbr_control.linear.dense import add, assign, inner
from lqbr_control.linear.hessian import dense_hessian
from lqbr_control.linear.line_search import LONGEST, step_length
from lqbr_control.linear.objective import expand, new_expansion
from lqbr_control.linear.problem import Problem
from lqbr_control.linear.regularization import FIRST_GROWTH, update_damping
from lqbr_control.linear.step import apply_metric, dense_step, fill_metric, iterative_step
from lqbr_control.status import Status

# A dense Hessian costs one solve a gain; conjugate gradients, two for each of their iterations.
MAX_DENSE_GAINS = 64
MIN_DAMPING, FIRST_DAMPING, MAX_DAMPING = 1e-10, 1e-2, 1e16
QUADRATIC_RANGE = 1e-4  # a step that promises less of the cost than this needs no line search
ROUNDING = 1e-15  # a relative change in cost that cannot be resolved
STATUSES = {int(status): status for status in Status}


class Descent(NamedTuple):
    K: np.ndarray
    cost: float  # infinite if the first gain was not stabilizing
    status: Status
    iterations: int  # gains tried after the first, each at one Schur form a model
    solutions: np.ndarray  # (models, 2, n, n): X and P at K


def descend(
    problem: Problem, K: np.ndarray, tolerance: float, max_iterations: int, full_state: bool = False
) -> Descent:
    """Descend until a Newton step promises less than `tolerance` of the cost.

    With `full_state` feedback the Hessian's responses vanish at the optimum. Leaving them out gives
    Kleinman's iteration, which is as fast near it, faster far from it, and needs no solves.
    """
    K = K * problem.mask
    cost, status, iterations, solutions = _descend(
        problem, K, tolerance, max_iterations, full_state
    )
    return Descent(K, cost, STATUSES[status], iterations, solutions)


@compiled_allocating
def _descend(
    problem: Problem, K: np.ndarray, tolerance: float, max_iterations: int, full_state: bool
) -> tuple[float, int, int, np.ndarray]:
    m, p = K.shape
    at, tried = new_expansion(problem), new_expansion(problem)
    cost = expand(problem, K, at)
    if cost == math.inf:
        return cost, Status.NOT_FINITE.value, 0, at.solutions

    free, count = np.empty((m * p, 2), np.int64), 0
    for i in range(m):
        for j in range(p):
            if problem.mask[i, j]:
                free[count, 0], free[count, 1] = i, j
                count += 1
    free, dense = free[:count], count <= MAX_DENSE_GAINS and not full_state
    hessian = np.empty((count, count) if dense else (0, 0))
    metric, spare = (np.empty((m, m)), np.empty((p, p))), np.empty((3, m, p))
    step, trial, work = spare[0], spare[1], spare[2]
    assign(step, 0.0, K)

    damping, growth, longest, iterations, moved = 0.0, FIRST_GROWTH, LONGEST, 0, True
    reuse = saddle = False
    while cost > 0.0:
        if iterations >= max_iterations:
            return cost, Status.MAX_ITERATIONS.value, iterations, at.solutions
        if not damping < MAX_DAMPING:
            return cost, Status.NO_PROGRESS.value, iterations, at.solutions
        if moved:
            fill_metric(at, cost, metric)
            if dense and not reuse:
                dense_hessian(at, free, hessian)
            moved = saddle = False
        if dense:
            solved = dense_step(hessian, free, at.gradient, metric, damping, step)
        else:
            solved = iterative_step(at, problem.mask, not full_state, cost, metric, damping, step)
        apply_metric(metric, step, work, trial)
        size, slope = inner(step, trial), inner(step, at.gradient)
        predicted = 0.5 * (damping * size - slope)
        # The damping's share passes 1/2 only along negative curvature, and nears 1 as the damped
        # Hessian nears singularity, where the step means nothing.
        share = 0.5 * damping * size / predicted if predicted > 0.0 else 0.0
        if not solved or share > 0.55:
            saddle |= not solved and damping >= FIRST_DAMPING  # too negative to be rounding
            least = MIN_DAMPING if damping > 0.0 else FIRST_DAMPING
            damping, _ = update_damping(damping, FIRST_GROWTH, math.nan, least)
            continue
        # A small promise proves a minimum only if it is not the damping that made it small.
        converged = predicted <= tolerance * cost and share <= 0.25
        if predicted <= ROUNDING * cost:
            if converged or damping <= 1.0:
                break
            return cost, Status.NO_PROGRESS.value, iterations, at.solutions

        short = predicted <= QUADRATIC_RANGE * cost and share <= 0.1
        length = 1.0 if short else step_length(at, problem.discrete, step, cost, longest)
        assign(trial, 1.0, K)
        add(trial, length, step)
        trial_cost = expand(problem, trial, tried)
        iterations += 1
        gain = (cost - trial_cost) / predicted
        # The last step doubles the gain's digits even if rounding hides what it does to the cost.
        converged = converged and trial_cost <= cost * (1.0 + tolerance)
        if gain > 0.0 or converged:
            assign(K, 1.0, trial)
            at, tried, cost, moved = tried, at, trial_cost, True
        if converged:
            break
        # After a short step that went as predicted, the Hessian serves once more.
        reuse = short and abs(gain - 1.0) < 0.05 and not reuse
        longest = LONGEST if moved else min(1.0, 0.5 * length)
        # After a failure: enough damping to halve the step, were it an eigenvector.
        damping, growth = update_damping(damping, growth, gain, damping - slope / size)
        if gain > 0.9:
            damping *= 0.1  # the line search guards the length, so the damping can go early
    status = Status.NO_PROGRESS.value if saddle and cost > 0.0 else Status.CONVERGED.value
    return cost, status, iterations, at.solutions
