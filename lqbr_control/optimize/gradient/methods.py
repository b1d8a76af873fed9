"""Descent methods. Each is a generator of ever better (p, cost) that returns why it ended.

It also yields after a rejected trial, with the same p, so that its caller can watch the clock.
"""

import math
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from lqbr_control.kernels.jit import compiled_allocating
from lqbr_control.linear.dense import cholesky, solve_rows
from lqbr_control.linear.regularization import FIRST_GROWTH, update_damping
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.status import Status

Descent = Generator[tuple[np.ndarray, float], None, Status]

SUFFICIENT_DECREASE, FLATTENING = 1e-4, 0.9  # the Wolfe conditions
MAX_TRIALS = 30
FIRST_DAMPING, MIN_DAMPING, MAX_DAMPING = 1e-3, 1e-9, 1e12
MIN_SHARE, MAX_GAIN = 1e-3, 1.75  # a curvature 4 times too high gains 1.75 times its promise
NEARBY = 0.02  # of the cost: the most that a step of an old curvature may promise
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


@dataclass
class Curvature:
    """The Cholesky factors of the last step's H + mu D, and its mu D. None: unknown."""

    factors: np.ndarray | None = None
    added: np.ndarray | None = None
    share: float = 1.0  # of its step that is taken, once it is old

    def step(self, gradient: np.ndarray) -> tuple[np.ndarray, float]:
        """The step, and the decrease that it promises."""
        assert self.factors is not None and self.added is not None
        step = -gradient
        _solve(self.factors, step.reshape(len(self.factors), 1, -1))
        return step, step @ (self.added.ravel() * step - gradient) / 2

    def judge(self, gain: float) -> None:
        """Shorten a step that fell short of its promise, and forget a curvature that is far off."""
        self.share = min(2 * self.share, 1.0) if gain > 0.25 else self.share / 4
        if self.share < MIN_SHARE or gain > MAX_GAIN:
            self.factors, self.share = None, 1.0


def levenberg_marquardt(
    objective: Objective,
    free: np.ndarray,
    tolerance: float,
    exact: bool,
    coupled: bool,
    kept: Curvature | None,
) -> Descent:
    """Solve (H + mu D) step = -gradient, where D is H's diagonal, so that units do not matter.

    A `kept` curvature serves, at the price of a gradient, for as long as its promises come true.
    """
    p, cost, damping, growth = objective.parameters, objective.cost(), FIRST_DAMPING, FIRST_GROWTH
    yield p, cost
    while True:
        while kept and kept.factors is not None:
            step, predicted = kept.step(objective.cost_and_gradient(p)[1] * free)
            if predicted <= tolerance * abs(cost):
                return Status.CONVERGED
            if not predicted < NEARBY * abs(cost):
                kept.factors = None
                break
            trial = p + kept.share * step
            trial_cost = objective.cost(trial)
            kept.judge((cost - trial_cost) / (predicted * kept.share * (2 - kept.share)))
            if trial_cost < cost:
                p, cost = trial, trial_cost
            yield p, cost
        _, gradient, hessian = objective.expand(p, exact, coupled)
        if not math.isfinite(cost + gradient.sum() + hessian.sum()):
            return Status.NOT_FINITE
        if not free.all():
            mask = free.reshape(len(hessian), -1)
            gradient, hessian = gradient * free, hessian * mask[:, None] * mask[:, :, None]
        diagonal = abs(hessian.diagonal(axis1=1, axis2=2))
        diagonal += 1e-6 * diagonal.mean() or 1.0  # for parameters that no trajectory uses
        gain = math.nan
        while not gain > 0:
            added = damping * diagonal
            model = Curvature(_damped_factors(hessian, added), added)
            if model.factors is not None:
                step, predicted = model.step(gradient)
                # A long step leaves this curvature behind.
                if kept and damping <= 1 and predicted < NEARBY * abs(cost):
                    kept.factors, kept.added = model.factors, added
                if predicted <= tolerance * abs(cost):
                    # Heavy damping promises little anywhere, as at a jump between regions.
                    return Status.CONVERGED if damping <= 1 else Status.NO_PROGRESS
                trial_cost = objective.cost(p + step)
                gain = (cost - trial_cost) / predicted
                if gain > 0:
                    p, cost = p + step, trial_cost
            damping, growth = update_damping(damping, growth, gain, MIN_DAMPING)
            if damping > MAX_DAMPING:
                return Status.NO_PROGRESS
            yield p, cost


def _damped_factors(hessian: np.ndarray, added: np.ndarray) -> np.ndarray | None:
    """None if a block is not positive definite."""
    factors = hessian.copy()
    return factors if _factorize(factors, added) else None


@compiled_allocating
def _factorize(blocks: np.ndarray, added: np.ndarray) -> bool:
    for block in range(len(blocks)):
        for i in range(blocks.shape[1]):
            blocks[block, i, i] += added[block, i]
        if not cholesky(blocks[block]):
            return False
    return True


@compiled_allocating
def _solve(factors: np.ndarray, sides: np.ndarray) -> None:
    for block in range(len(factors)):
        solve_rows(factors[block], sides[block])
