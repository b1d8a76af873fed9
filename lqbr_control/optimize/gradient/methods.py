"""Descent methods. Each is a generator of ever better (p, cost) that returns why it ended.

It also yields after a rejected trial, with the same p, so that its caller can watch the clock.
"""

import math
from collections import deque
from collections.abc import Generator

import numpy as np

from lqbr_control.descent.damping import FIRST_GROWTH, update_damping
from lqbr_control.descent.status import Status
from lqbr_control.kernels.jit import compiled_allocating
from lqbr_control.linear.dense import cholesky, solve_rows
from lqbr_control.optimize.gradient.objective import Objective

Descent = Generator[tuple[np.ndarray, float], None, Status]

SUFFICIENT_DECREASE, FLATTENING = 1e-4, 0.9  # the Wolfe conditions
MAX_TRIALS = 30
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e-9, 1e12
QUIET_STEPS = 3  # one small decrease of a first-order method proves nothing


def quasi_newton(objective: Objective, free: np.ndarray, tolerance: float, memory: int) -> Descent:
    """L-BFGS; with no memory, gradient descent with Barzilai-Borwein step lengths."""
    p = objective.parameters
    cost, gradient = objective.cost_and_gradient()
    gradient *= free
    yield p, cost
    if not math.isfinite(cost + gradient.sum()):
        return Status.NOT_FINITE
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=memory)
    scale, quiet = 0.1 * (abs(cost) or 1.0) / (gradient @ gradient or 1.0), 0
    while quiet < QUIET_STEPS:
        direction = _two_loop(pairs, scale, gradient)
        slope = gradient @ direction
        if -slope <= 1e-15 * abs(cost):
            break
        length, short, long, best = 1.0, 0.0, math.inf, None
        for _ in range(MAX_TRIALS):
            trial = p + length * direction
            new_cost, new_gradient = objective.cost_and_gradient(trial)
            new_slope = new_gradient @ direction
            if new_cost <= cost + SUFFICIENT_DECREASE * length * slope and math.isfinite(new_slope):
                short, best = length, (trial, new_cost, new_gradient * free)
                if new_slope >= FLATTENING * slope or long < math.inf:
                    break
            elif best is not None:
                break
            else:
                long = length
                yield p, cost
            length = 4 * short if long == math.inf else 0.3 * long
        if best is None:
            if not pairs:
                return Status.CONVERGED if quiet else Status.NO_PROGRESS
            pairs.clear()
            continue
        step, change = best[0] - p, best[2] - gradient
        if (curvature := step @ change) > 0:
            pairs.append((step, change, curvature))
            scale = curvature / (change @ change)
        quiet = quiet + 1 if cost - best[1] <= tolerance * abs(cost) else 0
        p, cost, gradient = best
        yield p, cost
    return Status.CONVERGED


def _two_loop(pairs: deque, scale: float, gradient: np.ndarray) -> np.ndarray:
    direction, amounts = -gradient, []
    for step, change, curvature in reversed(pairs):
        amounts.append(step @ direction / curvature)
        direction -= amounts[-1] * change
    direction *= scale
    for step, change, curvature in pairs:
        direction += (amounts.pop() - change @ direction / curvature) * step
    return direction


def levenberg_marquardt(
    objective: Objective, free: np.ndarray, tolerance: float, exact: bool, coupled: bool
) -> Descent:
    """Solve (H + mu D) step = -gradient, where D is H's diagonal, so that units do not matter."""
    p, cost, damping, growth = objective.parameters, objective.cost(), FIRST_DAMPING, FIRST_GROWTH
    yield p, cost
    while True:
        _, gradient, hessian = objective.expand(p, exact, coupled)
        if not math.isfinite(cost + gradient.sum() + hessian.sum()):
            return Status.NOT_FINITE
        if not free.all():
            kept = free.reshape(len(hessian), -1)
            gradient, hessian = gradient * free, hessian * kept[:, None] * kept[:, :, None]
        diagonal = abs(hessian.diagonal(axis1=1, axis2=2))
        diagonal += 1e-6 * diagonal.mean() or 1.0  # for parameters that no trajectory uses
        gain = math.nan
        while not gain > 0:
            added, step = damping * diagonal, -gradient
            if _solve_damped(hessian, added, step.reshape(len(hessian), 1, -1)):
                predicted = step @ (added.ravel() * step - gradient) / 2
                if predicted <= tolerance * abs(cost):
                    # Heavy damping promises little anywhere, as at a jump between regions.
                    return Status.CONVERGED if damping <= 1 else Status.NO_PROGRESS
                trial_cost = objective.cost(p + step)
                gain = (cost - trial_cost) / predicted
                if gain > 0:
                    p, cost = p + step, trial_cost
            damping, growth = update_damping(damping, growth, gain, LEAST_DAMPING)
            if damping > MOST_DAMPING:
                return Status.NO_PROGRESS
            yield p, cost


@compiled_allocating
def _solve_damped(hessian: np.ndarray, added: np.ndarray, sides: np.ndarray) -> bool:
    """Solve each block in place; false if one is not positive definite."""
    for block in range(len(hessian)):
        factor = hessian[block].copy()
        for i in range(len(factor)):
            factor[i, i] += added[block, i]
        if not cholesky(factor):
            return False
        solve_rows(factor, sides[block])
    return True
