"""Multiple-model adaptation: fixed models, each weighted by how well it has predicted."""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.identification.recursive import (
    GATE,
    PATIENCE,
    REDUNDANCY,
    REJECTED,
    STREAK,
    USED,
    Belief,
)
from lqbr_control.identification.regressor import Regressor, weigh
from lqbr_control.kernels.jit import compiled

MAX_PENALTY = 25.0  # no model falls further behind, so that each can come back after a change
MAX_A_WINDOW = MAX_PENALTY / PATIENCE / 2  # so that one bad sample overturns nothing


class Bank(NamedTuple):
    thetas: np.ndarray  # (models, len(theta))
    penalties: np.ndarray  # minus the log of each weight, over the best
    weights: np.ndarray
    misfits: np.ndarray  # of the latest window


@compiled
def reweight(
    e: Regressor, samples: np.ndarray, last: int, b: Belief, bank: Bank, fading: float
) -> None:
    """Learn from one window, and leave the bank's mean and covariance in the belief."""
    weigh(e, samples, last, b.theta)
    worst, nq = 0.0, e.error.size
    for j in range(nq):
        worst = max(worst, abs(e.error[j]))
    if worst < GATE and not e.moving[0]:
        return
    # One noise for all, or a heavy model would excuse its own errors.
    noise, best = bank.misfits[len(bank.thetas) :], math.inf
    for j in range(nq):
        noise[j] = e.noise[j]
    for m in range(len(bank.thetas)):
        weigh(e, samples, last, bank.thetas[m])
        bank.misfits[m] = 0.0
        for j in range(nq):
            bank.misfits[m] += (e.error[j] * e.noise[j] / noise[j]) ** 2
        best = min(best, bank.misfits[m])
    if not math.isfinite(best):
        b.counts[REJECTED] += 1
        return
    b.counts[USED], b.counts[STREAK] = b.counts[USED] + 1, 0
    # No model is the truth: the best one's misfit shows how much error is not noise.
    scale, least = 2 * REDUNDANCY * max(1.0, best / nq), math.inf
    for m in range(len(bank.thetas)):
        added = (bank.misfits[m] - best) / scale
        bank.penalties[m] = (1 - fading) * bank.penalties[m] + min(added, MAX_A_WINDOW)
        least = min(least, bank.penalties[m])
    for m in range(len(bank.thetas)):
        bank.penalties[m] = min(bank.penalties[m] - least, MAX_PENALTY)
    _summarize(b, bank)


@compiled
def _summarize(b: Belief, bank: Bank) -> None:
    count, n = bank.thetas.shape
    total = 0.0
    for m in range(count):
        bank.weights[m] = math.exp(-bank.penalties[m])
        total += bank.weights[m]
    b.theta[:], b.covariance[:] = 0.0, 0.0
    for m in range(count):
        bank.weights[m] /= total
        for i in range(n):
            b.theta[i] += bank.weights[m] * bank.thetas[m, i]
    for m in range(count):
        for i in range(n):
            weighted = bank.weights[m] * (bank.thetas[m, i] - b.theta[i])
            for j in range(n):
                b.covariance[i, j] += weighted * (bank.thetas[m, j] - b.theta[j])
