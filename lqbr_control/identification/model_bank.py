"""Multiple-model adaptive estimation: fixed models, each weighted by how well it has predicted.

A model's misfit is the sum of its squared residuals in one window. Its weight is proportional to
exp(-penalty), where

    penalty = (1 - forgetting) penalty + (misfit - best misfit) / (2 REDUNDANCY noise_scale).
"""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.identification.belief import (
    CHANGE_WINDOWS,
    OUTLIERS,
    REJECTED,
    USED,
    ParameterBelief,
)
from lqbr_control.identification.regressor import OUTLIER_GATE, REDUNDANCY, Regressor, evaluate
from lqbr_control.kernels.jit import compiled

# No model falls further behind the best than this, so that each can come back after a change.
MAX_PENALTY = 25.0
# The windows that one bad sample spoils then add less than half of that.
MAX_PENALTY_PER_WINDOW = MAX_PENALTY / CHANGE_WINDOWS / 2


class ModelBank(NamedTuple):
    """A fixed set of models, and how likely each is."""

    thetas: np.ndarray  # (models, len(theta))
    penalties: np.ndarray  # (models,): log(the best model's weight / this one's)
    weights: np.ndarray  # (models,), which sum to 1
    # Workspace for one window:
    misfits: np.ndarray  # (models,)
    noise: np.ndarray  # (nq,)

    @classmethod
    def of(cls, thetas: np.ndarray, nq: int) -> "ModelBank":
        count = len(thetas)
        return cls(thetas, np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(nq))


@compiled
def reweight(
    regressor: Regressor,
    samples: np.ndarray,
    last: int,
    belief: ParameterBelief,
    bank: ModelBank,
    forgetting: float,
) -> None:
    """Learn from one window, and leave the bank's mean and covariance in the belief."""
    count, nq = len(bank.thetas), regressor.residual.size
    evaluate(regressor, samples, last, belief.theta)
    max_residual = 0.0
    for j in range(nq):
        max_residual = max(max_residual, abs(regressor.residual[j]))
    if max_residual < OUTLIER_GATE and not regressor.moving[0]:
        return

    # All models are judged by the noise of the mean one. The noise grows with the load, so a heavy
    # model would otherwise excuse its errors.
    for j in range(nq):
        bank.noise[j] = regressor.noise[j]
    best_misfit = math.inf
    for model in range(count):
        evaluate(regressor, samples, last, bank.thetas[model])
        bank.misfits[model] = 0.0
        for j in range(nq):
            bank.misfits[model] += (regressor.residual[j] * regressor.noise[j] / bank.noise[j]) ** 2
        best_misfit = min(best_misfit, bank.misfits[model])
    if not math.isfinite(best_misfit):
        belief.counts[REJECTED] += 1
        return
    belief.counts[USED] += 1
    belief.counts[OUTLIERS] = 0

    # No model is the truth, so the error that even the best one makes is counted as noise.
    noise_scale = max(1.0, best_misfit / nq)
    min_penalty = math.inf
    for model in range(count):
        added = (bank.misfits[model] - best_misfit) / (2 * REDUNDANCY * noise_scale)
        remembered = (1 - forgetting) * bank.penalties[model]
        bank.penalties[model] = remembered + min(added, MAX_PENALTY_PER_WINDOW)
        min_penalty = min(min_penalty, bank.penalties[model])
    for model in range(count):
        bank.penalties[model] = min(bank.penalties[model] - min_penalty, MAX_PENALTY)
    _update_moments(belief, bank)


@compiled
def _update_moments(belief: ParameterBelief, bank: ModelBank) -> None:
    """Turn the penalties into weights, and the weights into theta's mean and covariance."""
    count, n = bank.thetas.shape
    total = 0.0
    for model in range(count):
        bank.weights[model] = math.exp(-bank.penalties[model])
        total += bank.weights[model]
    belief.theta[:] = 0.0
    for model in range(count):
        bank.weights[model] /= total
        for i in range(n):
            belief.theta[i] += bank.weights[model] * bank.thetas[model, i]
    belief.covariance[:] = 0.0
    for model in range(count):
        for i in range(n):
            weighted = bank.weights[model] * (bank.thetas[model, i] - belief.theta[i])
            for j in range(n):
                belief.covariance[i, j] += weighted * (bank.thetas[model, j] - belief.theta[j])
