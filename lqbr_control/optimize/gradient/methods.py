"""Descent methods. Each is a generator that yields ever better (p, cost), and returns a Status.

It also yields after a rejected trial, with the same p, so that its caller can watch the clock.
"""

import math
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.jit import compiled_allocating
from lqbr_control.linear.dense import cholesky, solve_rows
from lqbr_control.linear.regularization import FIRST_GROWTH, update_damping
from lqbr_control.optimize.gradient.objective import Objective
from lqbr_control.status import Status

Descent = Generator[tuple[np.ndarray, float], None, Status]

# The Wolfe conditions of the first-order methods.
SUFFICIENT_DECREASE = 1e-4
CURVATURE_CONDITION = 0.9
MAX_TRIALS = 30  # in one line search
QUIET_STEPS = 3  # small decreases in a row; one alone proves no convergence

# The Newton methods' damping, relative to the Hessian's diagonal.
FIRST_DAMPING = 1e-3
MIN_DAMPING = 1e-9
MAX_DAMPING = 1e12

# When a Hessian that was kept from an earlier solve is dropped.
MIN_STEP_LENGTH = 1e-3
MAX_RATIO = 1.75  # of actual to predicted decrease, which a Hessian 4 times too large gives
MAX_KEPT_DECREASE = 0.02  # of the cost; a step that predicts more goes too far for an old Hessian


class _Point(NamedTuple):
    p: np.ndarray
    cost: float
    gradient: np.ndarray


def quasi_newton(objective: Objective, free: np.ndarray, tolerance: float, memory: int) -> Descent:
    """L-BFGS. With no memory, it is gradient descent with Barzilai-Borwein step lengths.

    `free` is 1 for each entry of p that may change, and 0 for the rest.
    """
    p = objective.parameters
    cost, gradient = objective.cost_and_gradient()
    gradient *= free
    yield p, cost
    if not math.isfinite(cost + gradient.sum()):
        return Status.NOT_FINITE
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=memory)
    # The first step predicts a decrease of a tenth of the cost.
    scale = 0.1 * (abs(cost) or 1.0) / (gradient @ gradient or 1.0)
    quiet_steps = 0
    while quiet_steps < QUIET_STEPS:
        direction = _two_loop(pairs, scale, gradient)
        if -(gradient @ direction) <= 1e-15 * abs(cost):
            break
        found = yield from _wolfe_search(objective, _Point(p, cost, gradient), direction, free)
        if found is None:
            if not pairs:
                return Status.CONVERGED if quiet_steps else Status.NO_PROGRESS
            pairs.clear()
            continue
        step = found.p - p
        change = found.gradient - gradient
        if (curvature := step @ change) > 0:
            pairs.append((step, change, curvature))
            scale = curvature / (change @ change)
        quiet_steps = quiet_steps + 1 if cost - found.cost <= tolerance * abs(cost) else 0
        p, cost, gradient = found
        yield p, cost
    return Status.CONVERGED


def _wolfe_search(
    objective: Objective, start: _Point, direction: np.ndarray, free: np.ndarray
) -> Generator[tuple[np.ndarray, float], None, _Point | None]:
    """Lengthen the step until the cost flattens, or else shorten it until the cost falls enough."""
    derivative = start.gradient @ direction
    length, shortening, found = 1.0, False, None
    for _ in range(MAX_TRIALS):
        p = start.p + length * direction
        cost, gradient = objective.cost_and_gradient(p)
        new_derivative = gradient @ direction
        decreased = cost <= start.cost + SUFFICIENT_DECREASE * length * derivative
        if decreased and math.isfinite(new_derivative):
            found = _Point(p, cost, gradient * free)
            if shortening or new_derivative >= CURVATURE_CONDITION * derivative:
                break
            length *= 4
        elif found is not None:
            break
        else:
            shortening = True
            length *= 0.3
            yield start.p, start.cost
    return found


def _two_loop(pairs: deque, scale: float, gradient: np.ndarray) -> np.ndarray:
    """The L-BFGS direction, by the two-loop recursion from the inverse Hessian `scale` I."""
    direction = -gradient
    amounts = []
    for step, change, curvature in reversed(pairs):
        amounts.append(step @ direction / curvature)
        direction -= amounts[-1] * change
    direction *= scale
    for step, change, curvature in pairs:
        direction += (amounts.pop() - change @ direction / curvature) * step
    return direction


@dataclass
class Curvature:
    """A factorized, damped Hessian H + mu D, which later Newton steps may reuse."""

    factors: np.ndarray | None = None  # Cholesky's, for each block; None if there are none yet
    added: np.ndarray | None = None  # the diagonal mu D
    step_length: float = 1.0  # the fraction of its step that is taken when it is reused

    def step(self, gradient: np.ndarray) -> tuple[np.ndarray, float]:
        """The step, and the decrease that it predicts."""
        assert self.factors is not None and self.added is not None
        step = -gradient
        _solve(self.factors, step.reshape(len(self.factors), 1, -1))
        return step, step @ (self.added.ravel() * step - gradient) / 2

    def adapt(self, ratio: float) -> None:
        """Adapt to the ratio of actual to predicted decrease, and drop factors that are far off."""
        self.step_length = min(2 * self.step_length, 1.0) if ratio > 0.25 else self.step_length / 4
        if self.step_length < MIN_STEP_LENGTH or ratio > MAX_RATIO:
            self.factors, self.step_length = None, 1.0


def levenberg_marquardt(
    objective: Objective,
    free: np.ndarray,
    tolerance: float,
    exact: bool,
    coupled: bool,
    kept: Curvature | None,
) -> Descent:
    """Solve (H + mu D) step = -gradient, where D is H's diagonal, so that units do not matter.

    A `kept` curvature serves, at the price of a gradient, for as long as it predicts well.
    """
    p, cost = objective.parameters, objective.cost()
    damping, growth = FIRST_DAMPING, FIRST_GROWTH
    yield p, cost
    while True:
        while kept and kept.factors is not None:
            _, gradient = objective.cost_and_gradient(p)
            step, predicted = kept.step(gradient * free)
            if predicted <= tolerance * abs(cost):
                return Status.CONVERGED
            if not predicted < MAX_KEPT_DECREASE * abs(cost):
                kept.factors = None
                break
            trial = p + kept.step_length * step
            trial_cost = objective.cost(trial)
            kept.adapt(
                (cost - trial_cost) / (predicted * kept.step_length * (2 - kept.step_length))
            )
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
        ratio = math.nan
        while not ratio > 0:
            added = damping * diagonal
            model = Curvature(_damped_factors(hessian, added), added)
            if model.factors is not None:
                step, predicted = model.step(gradient)
                # A long step leaves this curvature behind.
                if kept and damping <= 1 and predicted < MAX_KEPT_DECREASE * abs(cost):
                    kept.factors, kept.added = model.factors, added
                if predicted <= tolerance * abs(cost):
                    # Heavy damping predicts little anywhere, as at a jump between regions.
                    return Status.CONVERGED if damping <= 1 else Status.NO_PROGRESS
                trial_cost = objective.cost(p + step)
                ratio = (cost - trial_cost) / predicted
                if ratio > 0:
                    p, cost = p + step, trial_cost
            damping, growth = update_damping(damping, growth, ratio, MIN_DAMPING)
            if damping > MAX_DAMPING:
                return Status.NO_PROGRESS
            yield p, cost


def _damped_factors(hessian: np.ndarray, added: np.ndarray) -> np.ndarray | None:
    """None if a block is not positive definite."""
    factors = hessian.copy()
    return factors if _factorize(factors, added) else None


# A local policy has up to thousands of small blocks. These loops run LAPACK's dpotrf on them
# without the Python call for each block that scipy.linalg.cho_factor would make.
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
