"""From the user's weights, noises, discount and structure to a `LinearProblem`."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lqbr_control.errors import ProblemError
from lqbr_control.linear import matrices
from lqbr_control.linear.plants import StackedModels, model_weights
from lqbr_control.linear.problem import LinearProblem

PER_STATE = "a row and a column for each state"
PER_GAIN = "a row for each input, a column for each sensor, and both for each compensator state"


def gain_matrix(name: str, value: Any, problem: LinearProblem) -> np.ndarray:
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


class CostWeights(NamedTuple):
    """The matrices of x'Qx + 2 x'Nu + u'Ru as the user gave them, not yet checked."""

    Q: Any
    R: Any
    N: Any


class Covariances(NamedTuple):
    """E[x0 x0'], E[ww'], E[vv'] and E[wv'] as the user gave them. Each may be None."""

    X0: Any
    W: Any
    V: Any
    S: Any


def assemble(
    models: StackedModels,
    weights: Any,
    discrete: bool,
    decay: float,
    costs: CostWeights,
    covariances: Covariances,
) -> LinearProblem:
    """The problem of a static gain. Its noise allows for the discount, but its A and B do not."""
    Q, R, N = costs
    X0, W, V, S = covariances
    n = models.sizes[0]
    count, largest, m = models.B.shape
    p = models.C.shape[1]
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
    if V is None:
        V = np.zeros((p, p))
    else:
        V = matrices.weight("V", V, p, "a row and a column for each sensor")
    S = matrices.cross_weight(
        name + " S V", S, W, V, "a row for each state, a column for each sensor"
    )
    if decay:
        # Noise acts for the discounted duration. In discrete time, w takes effect one step late.
        duration = -1 / math.expm1(-2 * decay) if discrete else 0.5 / decay
        late = math.exp(-decay) if discrete else 1.0
        W = duration * late**2 * W + (0 if X0 is None else X0)
        V = duration * V
        S = duration * late * S

    if largest > n:
        extra = largest - n
        Q, W = np.pad(Q, (0, extra)), np.pad(W, (0, extra))
        N, S = np.pad(N, ((0, extra), (0, 0))), np.pad(S, ((0, extra), (0, 0)))
    weights = model_weights(weights, count)
    mask = np.ones((m, p))
    return LinearProblem(models.A, models.B, models.C, weights, Q, R, N, W, V, S, mask, discrete)


def structured(problem: LinearProblem, order: int, mask: Any, noisy: bool) -> LinearProblem:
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
        # White noise passed straight to a weighted input would have infinite cost.
        mask = problem.mask * ~np.outer(problem.R.diagonal() > 0, problem.V.diagonal() > 0)
        if not mask.any():
            raise ProblemError(
                "In continuous time, a static gain passes the white sensor noise V to the inputs "
                "at infinite cost. Filter it with a compensator (order=1 or more), or use "
                "discrete time."
            )
        problem = problem._replace(mask=mask)
    return problem
