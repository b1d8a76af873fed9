"""What is believed about the uncertain parameters theta, in the form that compiled loops take.

Those loops allocate nothing, so each record also holds the workspace that they need.
"""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.identification.windows import OVERLAP
from lqbr_control.kernels.jit import compiled
from lqbr_control.models.uncertainty import FIRST_OFFSET, PAYLOAD_MASS, Uncertainty

# One bad sample spoils OVERLAP windows, so this many outliers show that the robot has changed.
CHANGE_WINDOWS = OVERLAP + 1
MIN_DEVIATION = 1e-6  # of the prior's: keeps the Cholesky factor of a singular covariance finite

# The entries of `ParameterBelief.counts`.
USED = 0  # windows that were learned from
REJECTED = 1  # windows that were not explained
CHANGES = 2  # changes of the robot that were found
OUTLIERS = 3  # recent outliers, less one for each window that fitted since
COUNTS = 4


class ParameterRanges(NamedTuple):
    """The prior of theta: each entry's range, and the standard deviation of a draw from it."""

    lower: np.ndarray
    upper: np.ndarray
    deviation: np.ndarray
    payload_count: int  # the first entries of theta, which describe the payload
    scaled_offsets: int  # as in `Uncertainty`
    payload_reach: float  # m: how far its centre may lie from the stated one, along each axis

    @classmethod
    def of(cls, uncertainty: Uncertainty) -> "ParameterRanges":
        return cls(
            uncertainty.lower,
            uncertainty.upper,
            uncertainty.deviation,
            uncertainty.payload_count,
            uncertainty.scaled_offsets,
            float(uncertainty.payload_reach),
        )


class ParameterBelief(NamedTuple):
    """The mean and the covariance of theta, and counts of the windows behind them."""

    theta: np.ndarray  # (n,)
    covariance: np.ndarray  # (n, n)
    counts: np.ndarray  # (COUNTS,)
    # Workspace: an update that is not yet accepted, and what it takes to compute one.
    trial_theta: np.ndarray  # (n,)
    trial_covariance: np.ndarray  # (n, n)
    linearized_at: np.ndarray  # (n,)
    cross_covariance: np.ndarray  # (n,): of theta and one joint's residual

    @classmethod
    def zeros(cls, n: int) -> "ParameterBelief":
        return cls(*(np.zeros(shape) for shape in (n, (n, n), COUNTS, n, (n, n), n, n)))


@compiled
def confine(theta: np.ndarray, ranges: ParameterRanges) -> None:
    """Clip theta to its ranges, and the payload's centre to its reach."""
    for i in range(theta.size):
        theta[i] = min(max(theta[i], ranges.lower[i]), ranges.upper[i])
    for i in range(FIRST_OFFSET, FIRST_OFFSET + ranges.scaled_offsets):
        max_offset = ranges.payload_reach * theta[PAYLOAD_MASS]
        theta[i] = min(max(theta[i], -max_offset), max_offset)


@compiled
def sigma_points(
    belief: ParameterBelief, ranges: ParameterRanges, directions: np.ndarray, thetas: np.ndarray
) -> None:
    """Write theta + L direction into each row of `thetas`, where L L' is the covariance."""
    n = belief.theta.size
    L = belief.trial_covariance
    for i in range(n):
        for j in range(i + 1):
            remainder = belief.covariance[i, j]
            for k in range(j):
                remainder -= L[i, k] * L[j, k]
            if i == j:
                L[i, j] = math.sqrt(max(remainder, (MIN_DEVIATION * ranges.deviation[j]) ** 2))
            else:
                L[i, j] = remainder / L[j, j]
    for model in range(len(thetas)):
        for i in range(n):
            thetas[model, i] = belief.theta[i]
            for j in range(i + 1):
                thetas[model, i] += L[i, j] * directions[model, j]
        confine(thetas[model], ranges)
