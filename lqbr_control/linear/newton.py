"""Damped Newton descent from a stabilizing gain. Every gain that it keeps is stabilizing."""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.jit import compiled_allocating
from lqbr_control.linear.dense import add, assign, inner
from lqbr_control.linear.hessian import dense_hessian
from lqbr_control.linear.line_search import LONGEST, step_length
from lqbr_control.linear.objective import expand, new_expansion
from lqbr_control.linear.problem import LinearProblem
from lqbr_control.linear.regularization import FIRST_GROWTH, update_damping
from lqbr_control.linear.step import apply_metric, dense_step, fill_metric, iterative_step
from lqbr_control.status import Status

# A dense Hessian costs one solve per gain, and conjugate gradients cost two per iteration.
MAX_DENSE_GAINS = 64
MIN_DAMPING = 1e-10
FIRST_DAMPING = 1e-2
MAX_DAMPING = 1e16
QUADRATIC_RANGE = 1e-4  # A step that predicts less of the cost than this needs no line search.
ROUNDING = 1e-15  # a relative change in cost that cannot be resolved
STATUSES = {int(status): status for status in Status}


class Descent(NamedTuple):
    """Where one descent ended, and why."""

    K: np.ndarray
    cost: float  # infinite if the first gain was not stabilizing
    status: Status
    iterations: int  # gains tried after the first, each at one Schur form per model
    solutions: np.ndarray  # (models, 2, n, n): X and P at K


def descend(
    problem: LinearProblem,
    K: np.ndarray,
    tolerance: float,
    max_iterations: int,
    full_state: bool = False,
) -> Descent:
    """Descend until a Newton step predicts less than `tolerance` of the cost.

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
    problem: LinearProblem, K: np.ndarray, tolerance: float, max_iterations: int, full_state: bool
) -> tuple[float, int, int, np.ndarray]:
    m, p = K.shape
    expansion, tried = new_expansion(problem), new_expansion(problem)
    cost = expand(problem, K, expansion)
    if cost == math.inf:
        return cost, Status.NOT_FINITE.value, 0, expansion.solutions

    free = np.empty((m * p, 2), np.int64)  # the row and column of each free gain
    count = 0
    for i in range(m):
        for j in range(p):
            if problem.mask[i, j]:
                free[count, 0], free[count, 1] = i, j
                count += 1
    free = free[:count]
    dense = count <= MAX_DENSE_GAINS and not full_state
    hessian = np.empty((count, count) if dense else (0, 0))
    metric = np.empty((m, m)), np.empty((p, p))
    spare = np.empty((3, m, p))
    step, trial, work = spare[0], spare[1], spare[2]
    assign(step, 0.0, K)

    damping, growth = 0.0, FIRST_GROWTH
    longest = LONGEST
    iterations = 0
    moved = True
    reuse_hessian = saddle = False
    while cost > 0.0:
        if iterations >= max_iterations:
            return cost, Status.MAX_ITERATIONS.value, iterations, expansion.solutions
        if not damping < MAX_DAMPING:
            return cost, Status.NO_PROGRESS.value, iterations, expansion.solutions
        if moved:
            fill_metric(expansion, cost, metric)
            if dense and not reuse_hessian:
                dense_hessian(expansion, free, hessian)
            moved = saddle = False
        if dense:
            solved = dense_step(hessian, free, expansion.gradient, metric, damping, step)
        else:
            solved = iterative_step(
                expansion, problem.mask, not full_state, cost, metric, damping, step
            )
        apply_metric(metric, step, work, trial)
        size = inner(step, trial)  # the step's squared length in the metric
        derivative = inner(step, expansion.gradient)
        predicted = 0.5 * (damping * size - derivative)
        # The damping's part of the prediction passes 1/2 only along negative curvature. It nears 1
        # as the damped Hessian nears singularity, where the step means nothing.
        damped_part = 0.5 * damping * size / predicted if predicted > 0.0 else 0.0
        if not solved or damped_part > 0.55:
            saddle |= not solved and damping >= FIRST_DAMPING  # too negative to be rounding
            min_damping = MIN_DAMPING if damping > 0.0 else FIRST_DAMPING
            damping, _ = update_damping(damping, FIRST_GROWTH, math.nan, min_damping)
            continue
        # A small prediction proves a minimum only if it is not the damping that made it small.
        converged = predicted <= tolerance * cost and damped_part <= 0.25
        if predicted <= ROUNDING * cost:
            if converged or damping <= 1.0:
                break
            return cost, Status.NO_PROGRESS.value, iterations, expansion.solutions

        short = predicted <= QUADRATIC_RANGE * cost and damped_part <= 0.1
        length = 1.0 if short else step_length(expansion, problem.discrete, step, cost, longest)
        assign(trial, 1.0, K)
        add(trial, length, step)
        trial_cost = expand(problem, trial, tried)
        iterations += 1
        ratio = (cost - trial_cost) / predicted
        # The last step doubles the gain's digits even if rounding hides what it does to the cost.
        converged = converged and trial_cost <= cost * (1.0 + tolerance)
        if ratio > 0.0 or converged:
            assign(K, 1.0, trial)
            expansion, tried = tried, expansion
            cost = trial_cost
            moved = True
        if converged:
            break
        # After a short step that went as predicted, the Hessian serves once more.
        reuse_hessian = short and abs(ratio - 1.0) < 0.05 and not reuse_hessian
        longest = LONGEST if moved else min(1.0, 0.5 * length)
        # After a failure, the damping is enough to halve the step if that were an eigenvector.
        damping, growth = update_damping(damping, growth, ratio, damping - derivative / size)
        if ratio > 0.9:
            damping *= 0.1  # The line search guards the length, so the damping can fall early.
    status = Status.NO_PROGRESS.value if saddle and cost > 0.0 else Status.CONVERGED.value
    return cost, status, iterations, expansion.solutions
