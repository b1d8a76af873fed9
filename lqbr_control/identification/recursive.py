"""Recursive identification: an iterated Kalman filter over the uncertain parameters."""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.identification.regressor import Regressor, weigh
from lqbr_control.identification.windows import OVERLAP
from lqbr_control.kernels.jit import compiled

REDUNDANCY = OVERLAP / 2  # overlapping windows share their noise
GATE = 4.0  # deviations of the worst joint beyond which a window is a surprise
# One bad sample spoils OVERLAP windows; a surprise that lasts longer is a change of the robot.
PATIENCE = OVERLAP + 1
ITERATIONS = 3
USED, REJECTED, CHANGES, STREAK = range(4)


class Ranges(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    deviation: np.ndarray
    payload_count: int
    reach: float


class Belief(NamedTuple):
    theta: np.ndarray
    covariance: np.ndarray
    counts: np.ndarray  # of windows: used, rejected; changes found; surprises in a row
    trial: np.ndarray  # (3, len(theta)): the candidate, where it was linearized, a gain
    trial_covariance: np.ndarray


@compiled
def confine(theta: np.ndarray, r: Ranges) -> None:
    """Into the ranges, with the payload's centre within its reach."""
    for i in range(theta.size):
        theta[i] = min(max(theta[i], r.lower[i]), r.upper[i])
    for i in range(1, r.payload_count):
        theta[i] = min(max(theta[i], -r.reach * theta[0]), r.reach * theta[0])


@compiled
def _correct(e: Regressor, b: Belief, r: Ranges, reopened: int) -> float:
    """One linear update into the trial, with the first `reopened` parameters unknown again.

    Return the largest innovation, in deviations.
    """
    theta, point, gain, P, n = b.trial[0], b.trial[1], b.trial[2], b.trial_covariance, b.theta.size
    for i in range(n):
        theta[i] = b.theta[i]
        for j in range(n):
            P[i, j] = b.covariance[i, j] if min(i, j) >= reopened else 0.0
        if i < reopened:
            P[i, i] = r.deviation[i] ** 2
    worst = 0.0
    for row in range(e.error.size):
        slopes, miss, spread = e.slopes[row], e.error[row], 0.0
        for i in range(n):
            miss += slopes[i] * (theta[i] - point[i])
            gain[i] = 0.0
            for j in range(n):
                gain[i] += P[i, j] * slopes[j]
            spread += slopes[i] * gain[i]
        if not math.isfinite(miss + spread):
            return math.inf
        worst = max(worst, abs(miss) / math.sqrt(spread + 1.0))
        for i in range(n):
            theta[i] -= gain[i] * miss / (spread + REDUNDANCY)
            for j in range(n):
                P[i, j] -= gain[i] * gain[j] / (spread + REDUNDANCY)
    for i in range(n):  # what one parameter cannot take goes to those that resemble it
        excess = theta[i] - min(max(theta[i], r.lower[i]), r.upper[i])
        if excess != 0.0:
            for j in range(n):
                theta[j] -= excess * P[j, i] / P[i, i]
    confine(theta, r)
    return worst


@compiled
def _attempt(
    e: Regressor, samples: np.ndarray, last: int, b: Belief, r: Ranges, reopened: int
) -> bool:
    """Whether the trial explains the window."""
    worst = math.inf
    for iteration in range(ITERATIONS):
        for i in range(b.theta.size):
            b.trial[1, i] = b.trial[0, i] if iteration else b.theta[i]
        weigh(e, samples, last, b.trial[1])
        worst = _correct(e, b, r, reopened)
    return worst < GATE


@compiled
def identify(
    e: Regressor, samples: np.ndarray, last: int, b: Belief, r: Ranges, fading: float
) -> None:
    """Learn from one window. `fading` is the share of the prior's variance that it brings back."""
    counts, n = b.counts, b.theta.size
    if _attempt(e, samples, last, b, r, 0):
        counts[STREAK] = max(counts[STREAK] - 1, 0)
        if not e.moving[0]:  # at rest, stiction would repeat one small error for ever
            return
    else:
        counts[STREAK] = min(counts[STREAK] + 1, PATIENCE)
        # A payload is what changes at once, so it is asked first.
        if counts[STREAK] < PATIENCE or not (
            _attempt(e, samples, last, b, r, r.payload_count) or _attempt(e, samples, last, b, r, n)
        ):
            counts[REJECTED] += 1
            return
        counts[CHANGES] += 1
        counts[STREAK] = 0
    counts[USED] += 1
    for i in range(n):
        b.theta[i] = b.trial[0, i]
        for j in range(n):
            b.covariance[i, j] = (1 - fading) * b.trial_covariance[i, j]
        b.covariance[i, i] += fading * r.deviation[i] ** 2
