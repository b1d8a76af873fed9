"""From the user's weights, noises, discount and structure to a `Problem`."""

import math
from numbers import Real
from typing import Any

import numpy as np

from lqbr_control.errors import ProblemError
from lqbr_control.linear import matrices
from lqbr_control.linear.plants import Models, model_weights
from lqbr_control.linear.problem import Problem

PER_STATE = "a row and a column for each state"
PER_GAIN = "a row for each input, a column for each sensor, and both for each compensator state"


def gain_matrix(name: str, value: Any, problem: Problem) -> np.ndarray:
    rows, columns = problem.mask.shape
    return matrices.matrix(name, value, rows, columns, PER_GAIN)


def decay_rate(discount: Any, discrete: bool) -> float:
    """The rate by which the discount lessens every pole's growth."""
    if discount is None:
        return 0.0
    value = float(discount) if isinstance(discount, Real) else math.nan
    if discrete and 0 < value <= 1:
        return -0.5 * math.log(value)
    if not discrete and 0 <= value < math.inf:
        return 0.5 * value
    meaning = "a factor per step, above 0 and up to 1" if discrete else "a rate in 1/s, 0 or more"
    raise ProblemError(f"discount must be {meaning}: got {discount!r}.")


def assemble(
    models: Models, weights: Any, discrete: bool, decay: float, costs: tuple, noises: tuple
) -> Problem:
    """The static problem for costs (Q, R, N) and noises (X0, W, V, S); A and B undiscounted."""
    (Q, R, N), (X0, W, V, S) = costs, noises
    n, (count, largest, m), p = models.sizes[0], models.B.shape, models.C.shape[1]
    Q = matrices.weight("Q", Q, n, PER_STATE)
    R = matrices.weight("R", R, m, "a row and a column for each input")
    N = matrices.cross_weight("Q N R", N, Q, R, "a row for each state, a column for each input")

    if X0 is not None and W is not None and not decay:
        raise ProblemError(
            "With process noise W the undiscounted cost is a steady rate, in which X0 has no part. "
            "Leave X0 out, or give a discount."
        )
    if X0 is not None:
        X0 = matrices.weight("X0", X0, n, PER_STATE)
    elif W is None:
        X0 = matrices.identity(n)
    name = "W" if decay or W is not None else "X0"
    if W is not None:
        W = matrices.weight("W", W, n, PER_STATE)
    else:
        W = np.zeros((n, n)) if decay else X0
    V = (
        np.zeros((p, p))
        if V is None
        else matrices.weight("V", V, p, "a row and a column for each sensor")
    )
    S = matrices.cross_weight(
        name + " S V", S, W, V, "a row for each state, a column for each sensor"
    )
    if decay:
        # In the total, noise acts for the discounted duration; in discrete time, w a step late.
        duration = -1 / math.expm1(-2 * decay) if discrete else 0.5 / decay
        late = math.exp(-decay) if discrete else 1.0
        W, V, S = (
            duration * late**2 * W + (0 if X0 is None else X0),
            duration * V,
            duration * late * S,
        )

    if largest > n:
        extra = largest - n
        Q, W = np.pad(Q, (0, extra)), np.pad(W, (0, extra))
        N, S = np.pad(N, ((0, extra), (0, 0))), np.pad(S, ((0, extra), (0, 0)))
    shares, mask = model_weights(weights, count), np.ones((m, p))
    return Problem(models.A, models.B, models.C, shares, Q, R, N, W, V, S, mask, discrete)


def structured(problem: Problem, order: int, mask: Any, noisy: bool) -> Problem:
    """Add the compensator's states z, so that K = -[Dk Ck; Bk Ak] acts on [y; z], and the mask."""
    if order:
        problem = problem.extended(np.zeros((order, order)), driven=True, measured=True)
    if mask is not None:
        mask = gain_matrix("mask", mask, problem)
        if (mask * (mask - 1)).any() or not mask.any():
            raise ProblemError(
                "mask must hold 1 for a free gain and 0 for the rest, and free at least one."
            )
        problem = problem._replace(mask=mask)
    if noisy and not problem.discrete:
        # White noise passed straight to a charged input would cost infinitely much.
        mask = problem.mask * ~np.outer(problem.R.diagonal() > 0, problem.V.diagonal() > 0)
        if not mask.any():
            raise ProblemError(
                "In continuous time, a static gain passes the white sensor noise V to the inputs "
                "at infinite cost. Filter it with a compensator (order=1 or more), or use "
                "discrete time."
            )
        problem = problem._replace(mask=mask)
    return problem
