"""A first stabilizing gain: discount the cost until it is finite, descend, lessen the discount."""

from typing import NamedTuple

import numpy as np

from lqbr_control.linear.lyapunov import ADJOINT, FORWARD
from lqbr_control.linear.newton import descend
from lqbr_control.linear.problem import LinearProblem

MAX_ROUNDS = 80
STEPS_PER_ROUND = 4


class Scales(NamedTuple):
    """Sizes at which the loop's gain is about one, whatever the coordinates and units."""

    inputs: np.ndarray  # (m,)
    outputs: np.ndarray  # (p,)
    frequency: float  # where they were taken: rad/s, or rad per step


def draw_scales(problem: LinearProblem, poles: np.ndarray, random: np.random.Generator) -> Scales:
    """Equilibrate the first model's response, at the frequency of one of its poles, at random."""
    growth = problem.growth(poles)
    speeds = np.minimum(np.hypot(growth, np.angle(poles)), 2.0) if problem.discrete else abs(poles)
    # Rounding scatters integrators' poles about zero.
    speeds = speeds[speeds > max(1e-5 * speeds.max(), 1e-7)]
    typical = random.choice(speeds) if speeds.size else 0.1 if problem.discrete else 1.0
    frequency = float(typical * np.exp(random.uniform(-1, 0.5)))
    # The response is taken to the right of every pole, where it is finite.
    s = max(growth.max(), 0.0) + frequency * (1 + 1j)
    point = np.exp(s) if problem.discrete else s
    A, B, C = problem.A[0], problem.B[0], problem.C[0]
    power = abs(C @ np.linalg.solve(point * np.eye(len(A)) - A, B)) ** 2
    inputs = np.ones(power.shape[1])
    for _ in range(10):  # Sinkhorn's iteration
        outputs = _or_one(power @ inputs)
        inputs = 1 / _or_one((1 / outputs) @ power)
    return Scales(np.sqrt(inputs), np.sqrt(outputs), frequency)


def _or_one(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, 1.0)


def guarded(
    problem: LinearProblem, scales: Scales, K: np.ndarray, fraction: float
) -> LinearProblem:
    """Add weights on all sensors and inputs, and noise at all inputs, each `fraction` of the cost.

    These see and excite every mode that a gain can move, so the cost rises without bound toward the
    edge of stability. The user's own cost need not, and descent on it alone can stall there.
    """
    present = descend(problem, K, 0.0, 0)
    if present.cost == np.inf:
        return problem
    sensed = (problem.C / scales.outputs[:, None]).reshape(-1, len(problem.Q))
    driven = np.hstack(list(problem.B * scales.inputs))
    Q, R, W = sensed.T @ sensed, np.diag(scales.inputs**-2.0), driven @ driven.T
    F = K @ problem.C[0]
    X, P = present.solutions[0, FORWARD], present.solutions[0, ADJOINT]

    def scale_for(added_cost: float) -> float:
        return fraction * present.cost / added_cost if present.cost > 0 and added_cost > 0 else 1.0

    weight_scale = scale_for(np.vdot(Q + F.T @ R @ F, X))
    noise_scale = scale_for(np.vdot(W, P))
    return problem._replace(
        Q=problem.Q + weight_scale * Q,
        R=problem.R + weight_scale * R,
        W=problem.W + noise_scale * W,
    )


def worst_growth(problem: LinearProblem, K: np.ndarray) -> float:
    """The growth rate of the least stable closed-loop pole, over all models."""
    return float(problem.growth(np.linalg.eigvals(problem.loops(K))).max())


def stabilize(
    problem: LinearProblem, K: np.ndarray, scales: Scales, fraction: float
) -> tuple[np.ndarray, int]:
    """Return a stabilizing gain, or the one at which the search stalled, and the steps taken."""
    growth = worst_growth(problem, K)
    steps = 0
    rate = growth + 0.3 * max(scales.frequency, abs(growth))
    guard = guarded(problem.discounted(rate), scales, K, fraction)._replace(
        A=problem.A, B=problem.B
    )
    for _ in range(MAX_ROUNDS):
        found = descend(guard.discounted(rate), K, 1e-3, STEPS_PER_ROUND)
        K = found.K
        steps += found.iterations
        growth = worst_growth(problem, K)
        gap = rate - growth
        if growth < -0.01 * gap or gap < 1e-6 * abs(rate) or found.cost == np.inf:
            break
        rate = growth + 0.3 * gap
    return K, steps
