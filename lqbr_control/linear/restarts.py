"""The best of several descents: the cost is not convex, and its stable region may be in pieces."""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.errors import ProblemError
from lqbr_control.linear import conditions
from lqbr_control.linear.continuation import Scales, draw_scales, guarded, stabilize, worst_growth
from lqbr_control.linear.modes import Eigenmode
from lqbr_control.linear.newton import Descent, descend
from lqbr_control.linear.problem import LinearProblem
from lqbr_control.status import Status

# The extra weights of the interior path, as fractions of the cost.
GUARD_FRACTIONS = (1e-1, 1e-3, 1e-5, 1e-7)


class SearchOptions(NamedTuple):
    """How many descents are made, and when each ends."""

    restarts: int | None = None  # By default none after a trusted gain, else `usual_restarts`.
    seed: int = 0
    tolerance: float = 1e-8
    max_iterations: int = 200


def usual_restarts(states: int) -> int:
    """Fewer for a larger plant, since a descent's time grows with the cube of its states."""
    if states <= 20:
        return 32
    return 8 if states <= 60 else 3


def has_full_state(problem: LinearProblem) -> bool:
    """Whether any state feedback can be had, so that LQR is the one minimum."""
    models, p, n = problem.C.shape
    if models > 1 or p < n or problem.V.any() or not problem.mask.all():
        return False
    C = problem.C[0]
    is_diagonal = np.count_nonzero(C) == np.count_nonzero(C.diagonal()) == n
    return is_diagonal or np.linalg.matrix_rank(C) == n


def minimize(
    problem: LinearProblem, first: np.ndarray | None, options: SearchOptions, *, trusted: bool
) -> Descent:
    """Descend from `first` (or zero) and from random gains; `iterations` counts every step.

    A `trusted` first gain, the user's or a known optimum, needs no restarts if it stabilizes.
    """
    full_state = has_full_state(problem)

    def finish(K: np.ndarray) -> Descent:
        return descend(problem, K, options.tolerance, options.max_iterations, full_state)

    best = finish(np.zeros(problem.mask.shape) if first is None else first)
    restarts = options.restarts
    if restarts is None:
        settled = best.cost < math.inf and (full_state or (trusted and first is not None))
        restarts = 0 if settled else usual_restarts(len(problem.Q))
    if best.status is Status.CONVERGED and (full_state or not restarts):
        return best

    random = np.random.default_rng(options.seed)
    poles = np.linalg.eigvals(problem.A[0])
    steps = best.iterations
    start = best  # Attempt 0 goes on from the first gain, and each later one from a random gain.
    for attempt in range(restarts + 1):
        scales = draw_scales(problem, poles, random)
        K = np.zeros(problem.mask.shape) if first is None else first * problem.mask
        if attempt:
            size = 10 ** random.uniform(-1.5, 1) * np.outer(scales.inputs, 1 / scales.outputs)
            K = random.normal(size=K.shape) * size * problem.mask
            start = finish(K)
            steps += start.iterations
        found = start
        if found.cost == math.inf:
            K, taken = stabilize(problem, K, scales, 10 ** random.uniform(-2, 1))
            found = finish(K)
            steps += taken + found.iterations
        if found.cost < math.inf and found.status is not Status.CONVERGED:
            inside, taken = _keep_off_the_edge(problem, K, scales, options)
            second = finish(inside)
            found = _better(found, second)
            steps += taken + second.iterations
        if found.cost == best.cost == math.inf:
            if not attempt:
                conditions.require_stabilizable(problem, conditions.CERTAIN)
            best = min(best, found, key=lambda failed: worst_growth(problem, failed.K))
        else:
            best = _better(best, found)
        if full_state and best.status is Status.CONVERGED:
            break
    if best.cost == math.inf:
        conditions.require_stabilizable(problem, conditions.LIKELY)
        raise ProblemError(_explain_failure(problem, best.K, restarts + 1))
    return best._replace(iterations=steps)


def _keep_off_the_edge(
    problem: LinearProblem, K: np.ndarray, scales: Scales, options: SearchOptions
) -> tuple[np.ndarray, int]:
    """Follow an interior path from K, for a cost that stays finite at the edge of stability."""
    steps = 0
    for fraction in GUARD_FRACTIONS:
        found = descend(
            guarded(problem, scales, K, fraction), K, 0.01 * fraction, options.max_iterations // 4
        )
        K = found.K
        steps += found.iterations
    return K, steps


def _better(old: Descent, new: Descent) -> Descent:
    """The cheaper, except that rounding does not outweigh convergence or displace the earlier."""

    def merit(descent: Descent) -> float:
        return descent.cost * (1.0 if descent.status is Status.CONVERGED else 1 + 1e-5)

    return new if merit(new) < merit(old) * (1 - 1e-10) else old


def _explain_failure(problem: LinearProblem, K: np.ndarray, starts: int) -> str:
    poles, shapes = np.linalg.eig(problem.loops(K))
    model, index = np.unravel_index(problem.growth(poles).argmax(), poles.shape)
    mode = Eigenmode(complex(poles[model, index]), shapes[model, :, index])
    where = f" of model {model}" if len(poles) > 1 else ""
    return (
        f"No stabilizing gain was found from {starts} starts: at best the closed loop's "
        f"{mode}{where} stays unstable or marginal. The plant may not be stabilizable through "
        "these outputs with this structure. Add a sensor, free more gains, raise the compensator's "
        "order or restarts, or give a stabilizing K0."
    )
