"""Recursive identification: an iterated extended Kalman filter over the uncertain parameters.

Each joint's residual r, with the row h of the regressor matrix, is one scalar measurement:

    innovation = r + h (theta - linearized_at)
    theta     -= P h' innovation / (h P h' + REDUNDANCY)
    P         -= P h' h P / (h P h' + REDUNDANCY)
"""

import math

import numpy as np

from lqbr_control.identification.belief import (
    CHANGE_WINDOWS,
    CHANGES,
    OUTLIERS,
    REJECTED,
    USED,
    ParameterBelief,
    ParameterRanges,
    confine,
)
from lqbr_control.identification.regressor import OUTLIER_GATE, REDUNDANCY, Regressor, evaluate
from lqbr_control.kernels.jit import compiled

ITERATIONS = 3  # linearizations per window


@compiled
def identify(
    regressor: Regressor,
    samples: np.ndarray,
    last: int,
    belief: ParameterBelief,
    ranges: ParameterRanges,
    forgetting: float,
) -> None:
    """Learn from the window that ends at sample `last`.

    The covariance then moves the fraction `forgetting` of the way back to the prior's.
    """
    counts, n = belief.counts, belief.theta.size
    none_forgotten = n - n  # for a literal 0, Numba would compile a second copy of the update
    if _try_update(regressor, samples, last, belief, ranges, none_forgotten):
        counts[OUTLIERS] = max(counts[OUTLIERS] - 1, 0)
        if not regressor.moving[0]:  # at rest, stiction would repeat one small error for ever
            return
    else:
        counts[OUTLIERS] = min(counts[OUTLIERS] + 1, CHANGE_WINDOWS)
        # Only a payload usually changes at once, so it is forgotten first, and then everything.
        has_changed = counts[OUTLIERS] >= CHANGE_WINDOWS and (
            _try_update(regressor, samples, last, belief, ranges, ranges.payload_count)
            or _try_update(regressor, samples, last, belief, ranges, n)
        )
        if not has_changed:
            counts[REJECTED] += 1
            return
        counts[CHANGES] += 1
        counts[OUTLIERS] = 0
    counts[USED] += 1
    for i in range(n):
        belief.theta[i] = belief.trial_theta[i]
        for j in range(n):
            belief.covariance[i, j] = (1 - forgetting) * belief.trial_covariance[i, j]
        belief.covariance[i, i] += forgetting * ranges.deviation[i] ** 2


@compiled
def _try_update(
    regressor: Regressor,
    samples: np.ndarray,
    last: int,
    belief: ParameterBelief,
    ranges: ParameterRanges,
    forgotten: int,
) -> bool:
    """Update into the belief's trial fields, and return whether the trial explains the window.

    The first `forgotten` parameters start with their prior's variance again.
    """
    max_innovation = math.inf
    for iteration in range(ITERATIONS):
        for i in range(belief.theta.size):
            belief.linearized_at[i] = belief.trial_theta[i] if iteration else belief.theta[i]
        evaluate(regressor, samples, last, belief.linearized_at)
        max_innovation = _linear_update(regressor, belief, ranges, forgotten)
    return max_innovation < OUTLIER_GATE


@compiled
def _linear_update(
    regressor: Regressor, belief: ParameterBelief, ranges: ParameterRanges, forgotten: int
) -> float:
    """One Kalman update into the trial. Return the largest innovation, in standard deviations."""
    theta, P, Ph = belief.trial_theta, belief.trial_covariance, belief.cross_covariance
    n = theta.size
    for i in range(n):
        theta[i] = belief.theta[i]
        for j in range(n):
            P[i, j] = belief.covariance[i, j] if min(i, j) >= forgotten else 0.0
        if i < forgotten:
            P[i, i] = ranges.deviation[i] ** 2

    max_innovation = 0.0
    for joint in range(regressor.residual.size):
        h = regressor.jacobian[joint]
        innovation = regressor.residual[joint]
        hPh = 0.0
        for i in range(n):
            innovation += h[i] * (theta[i] - belief.linearized_at[i])
            Ph[i] = 0.0
            for j in range(n):
                Ph[i] += P[i, j] * h[j]
            hPh += h[i] * Ph[i]
        if not math.isfinite(innovation + hPh):
            return math.inf
        max_innovation = max(max_innovation, abs(innovation) / math.sqrt(hPh + 1.0))
        for i in range(n):
            theta[i] -= Ph[i] * innovation / (hPh + REDUNDANCY)
            for j in range(n):
                P[i, j] -= Ph[i] * Ph[j] / (hPh + REDUNDANCY)

    # Project onto the ranges in the metric of P, so that what one parameter cannot take goes to
    # those that are correlated with it.
    for i in range(n):
        excess = theta[i] - min(max(theta[i], ranges.lower[i]), ranges.upper[i])
        if excess != 0.0:
            for j in range(n):
                theta[j] -= excess * P[j, i] / P[i, i]
    confine(theta, ranges)
    return max_innovation
