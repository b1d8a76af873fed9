"""A first stabilizing gain: discount the cost until it is finite, descend, lessen the discount."""

from typing import NamedTuple

import numpy as np

from lqbr_control.linear.lyapunov import ADJOINT, FORWARD
from lqbr_control.linear.newton import descend
from lqbr_control.linear.problem import Problem

MAX_ROUNDS, STEPS_A_ROUND = 80, 4


class Scales(NamedTuple):
    """Sizes at which the loop's gain is about one, whatever the coordinates and units."""

    inputs: np.ndarray  # (m,)
    outputs: np.ndarray  # (p,)
    frequency: float  # where they were taken: rad/s, or rad per step


def draw_scales(problem: Problem, poles: np.ndarray, random: np.random.Generator) -> Scales:
    """Equilibrate the first model's response, at a random frequency among the plant's own."""
    growth = problem.growth(poles)
    speeds = np.minimum(np.hypot(growth, np.angle(poles)), 2.0) if problem.discrete else abs(poles)
    # Rounding scatters integrators' poles about zero.
    speeds = speeds[speeds > max(1e-5 * speeds.max(), 1e-7)]
    typical = random.choice(speeds) if speeds.size else 0.1 if problem.discrete else 1.0
    frequency = float(typical * np.exp(random.uniform(-1, 0.5)))
    point = max(growth.max(), 0.0) + frequency * (1 + 1j)
    resolvent = (np.exp(point) if problem.discrete else point) * np.eye(len(problem.Q)) - problem.A[
        0
    ]
    power = abs(problem.C[0] @ np.linalg.solve(resolvent, problem.B[0])) ** 2
    inputs = np.ones(power.shape[1])
    for _ in range(10):
        outputs = _or_one(power @ inputs)
        inputs = 1 / _or_one((1 / outputs) @ power)
    return Scales(np.sqrt(inputs), np.sqrt(outputs), frequency)


def _or_one(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, 1.0)


def guarded(problem: Problem, scales: Scales, K: np.ndarray, share: float) -> Problem:
    """Add weights on all sensors and inputs, and noise at all inputs, each `share` of K's cost.

    These see and excite every mode that a gain can move, so the cost rises without bound toward the
    edge of stability. The user's own cost need not, and descent on it alone can stall there.
    """
    at = descend(problem, K, 0.0, 0)
    if at.cost == np.inf:
        return problem
    sensed = (problem.C / scales.outputs[:, None]).reshape(-1, len(problem.Q))
    driven = np.hstack(list(problem.B * scales.inputs))
    Q, R, W = sensed.T @ sensed, np.diag(scales.inputs**-2.0), driven @ driven.T
    F = K @ problem.C[0]
    X, P = at.solutions[0, FORWARD], at.solutions[0, ADJOINT]
    charge, noise = (
        share * at.cost / added if at.cost > 0 and added > 0 else 1.0
        for added in (np.vdot(Q + F.T @ R @ F, X), np.vdot(W, P))
    )
    return problem._replace(
        Q=problem.Q + charge * Q, R=problem.R + charge * R, W=problem.W + noise * W
    )


def worst_growth(problem: Problem, K: np.ndarray) -> float:
    return float(problem.growth(np.linalg.eigvals(problem.loops(K))).max())


def stabilize(
    problem: Problem, K: np.ndarray, scales: Scales, share: float
) -> tuple[np.ndarray, int]:
    """Return a stabilizing gain, or the one at which the search stalled, and the steps taken."""
    growth, steps = worst_growth(problem, K), 0
    rate = growth + 0.3 * max(scales.frequency, abs(growth))
    guard = guarded(problem.discounted(rate), scales, K, share)._replace(A=problem.A, B=problem.B)
    for _ in range(MAX_ROUNDS):
        found = descend(guard.discounted(rate), K, 1e-3, STEPS_A_ROUND)
        K, steps = found.K, steps + found.iterations
        growth = worst_growth(problem, K)
        gap = rate - growth
        if growth < -0.01 * gap or gap < 1e-6 * abs(rate) or found.cost == np.inf:
            break
        rate = growth + 0.3 * gap
    return K, steps
