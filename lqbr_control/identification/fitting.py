"""Fits the uncertain parameters to a whole recording, on the residuals that adaptation uses.

In the scaled parameters z = (theta - start) / deviation, whose prior is standard normal, it solves

    minimize  |z|^2 + the sum over the windows of |weight residual(theta)|^2   within the ranges

by iteratively reweighted Gauss-Newton steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyvander
from scipy.optimize import lsq_linear

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.identification.belief import ParameterRanges, confine
from lqbr_control.identification.regressor import (
    OUTLIER_GATE,
    REDUNDANCY,
    Regressor,
    build_regressor,
    evaluate,
    tuned,
)
from lqbr_control.identification.windows import (
    MAX_GAP,
    OVERLAP,
    STAMP_ROUNDING,
    mean_motion,
    sample_layout,
)
from lqbr_control.kernels.jit import compiled
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.models.uncertainty import Uncertainty, with_servo_ranges

MAX_WINDOWS = 5000
MAX_ITERATIONS = 30
MAX_SAMPLE = 1e12  # a row with a larger number, or with NaN, is skipped
# These three are fractions of a parameter's prior standard deviation.
STEP_TOLERANCE = 1e-5
BOUND_TOLERANCE = 1e-6
UNDETERMINED = 0.3  # a parameter that keeps more than this is not determined by the data


@dataclass(frozen=True)
class Fit:
    """The parameters that best explain a recording, and how well it determines them."""

    uncertainty: Uncertainty
    theta: np.ndarray  # the undetermined entries keep the configuration's value
    deviation: np.ndarray  # the standard deviation of each entry
    undetermined: list[str]
    at_a_bound: list[str]
    windows: int
    unexplained: tuple[float, float]  # the RMS error before and after: N m, or rad for a servo


class _Evaluation(NamedTuple):
    """The regressor's results for one theta, with one row per window."""

    residual: np.ndarray  # (windows, nq)
    jacobian: np.ndarray  # (windows, nq, len(theta))
    noise: np.ndarray  # (windows, nq)
    moving: np.ndarray  # (windows,) bool

    def rms_error(self) -> float:
        return float(np.sqrt(np.mean((self.residual * self.noise) ** 2)))


def fit(robot: Robot, settings: Config, samples: np.ndarray) -> Fit:
    """Fit whatever has a range to rows of `sample_layout`. Gaps and bad rows are skipped.

    Behind a servo, the rows hold its setpoints for their efforts, and the servo is always fitted.
    """
    ranges = with_servo_ranges(robot, settings.uncertain) if robot.has_servo else settings.uncertain
    uncertainty = Uncertainty(robot, ranges)
    if not len(uncertainty):
        raise ConfigError(
            "Nothing is uncertain: give each parameter to fit a range, such as "
            "uncertain.friction: [0, 2]."
        )
    samples = _cleaned(samples, robot)
    times = sample_layout(robot).views(samples).time.ravel()
    period = float(np.median(np.diff(times)))
    adds_gravity = bool(settings.robot.adds_gravity)
    regressor = build_regressor(robot, uncertainty, robot.has_servo, adds_gravity)
    regressor = tuned(regressor, robot, settings, period)
    ends = _window_ends(times, regressor)
    ends = _thinned(ends, _evaluate(regressor, samples, ends, uncertainty.start).moving)

    def evaluate_at(theta: np.ndarray) -> _Evaluation:
        windows = _evaluate(regressor, samples, ends, theta)
        if robot.has_servo:
            _remove_offsets(windows, times[ends], robot)
        return windows

    theta, information = _gauss_newton(evaluate_at, uncertainty)
    uncertainty_left = np.sqrt(np.linalg.inv(information).diagonal())
    determined = uncertainty_left <= UNDETERMINED
    to_bound = np.minimum(theta - uncertainty.lower, uncertainty.upper - theta)
    at_a_bound = determined & (to_bound < BOUND_TOLERANCE * uncertainty.deviation)
    theta = np.where(determined, theta, uncertainty.start)
    confine(theta, ParameterRanges.of(uncertainty))
    at_a_bound &= (uncertainty.lower != 0) | (theta != 0)  # no mass or friction lies below zero
    names = np.array(uncertainty.names)
    before, after = evaluate_at(uncertainty.start), evaluate_at(theta)
    return Fit(
        uncertainty=uncertainty,
        theta=theta,
        deviation=uncertainty_left * uncertainty.deviation,
        undetermined=names[~determined].tolist(),
        at_a_bound=names[at_a_bound].tolist(),
        windows=len(ends),
        unexplained=(before.rms_error(), after.rms_error()),
    )


def _remove_offsets(windows: _Evaluation, times: np.ndarray, robot: Robot) -> None:
    """Project a constant and a drift out of each servo's rows, since its setpoint may have both."""
    basis, _ = np.linalg.qr(polyvander(times, 1))
    for joint in robot.actuated:
        for rows in (windows.residual[:, joint], windows.jacobian[:, joint]):
            rows -= basis @ (basis.T @ rows)


def _gauss_newton(
    evaluate_at: Callable[[np.ndarray], _Evaluation], uncertainty: Uncertainty
) -> tuple[np.ndarray, np.ndarray]:
    """The best theta, and the information matrix (the inverse covariance) of z."""
    start, deviation, n = uncertainty.start, uncertainty.deviation, len(uncertainty)
    bounds = (uncertainty.lower - start) / deviation, (uncertainty.upper - start) / deviation
    z = np.zeros(n)
    for _ in range(MAX_ITERATIONS):
        windows = evaluate_at(start + z * deviation)
        # Cauchy's weights keep pushes and bad samples from bending the fit.
        worst_joint = np.abs(windows.residual).max(axis=1)
        noise_scale = max(1.0, np.median(worst_joint))
        weights = 1 / np.sqrt(1 + (worst_joint / (OUTLIER_GATE * noise_scale)) ** 2)
        weights /= noise_scale * np.sqrt(REDUNDANCY)
        # The linearized problem, |A z - b|^2 + |z|^2, is reduced to n rows by Cholesky's factor.
        A = (weights[:, None, None] * windows.jacobian * deviation).reshape(-1, n)
        b = A @ z - (weights[:, None] * windows.residual).ravel()
        information = A.T @ A + np.eye(n)
        L = np.linalg.cholesky(information)
        previous_z = z
        z = lsq_linear(L.T, np.linalg.solve(L, A.T @ b), bounds, "bvls").x
        if np.abs(z - previous_z).max() < STEP_TOLERANCE:
            break
    return start + z * deviation, information


def _cleaned(samples: np.ndarray, robot: Robot) -> np.ndarray:
    """A copy of the finite rows, in the order of their stamps, from time 0 and without wraps."""
    layout = sample_layout(robot)
    samples = samples[(np.abs(samples) < MAX_SAMPLE).all(axis=1)]
    stamps, first_with_stamp = np.unique(layout.views(samples).time.ravel(), return_index=True)
    samples = samples[first_with_stamp]
    if len(samples) < 2:
        raise ConfigError("The recording holds no positions with efforts: record the robot moving.")
    columns = layout.views(samples)
    columns.time -= stamps.min()
    earlier, later = columns.position[:-1], columns.position[1:]
    later += np.cumsum(nearest_turn(later, earlier, robot.wraps) - later, axis=0)
    return samples


def _window_ends(times: np.ndarray, regressor: Regressor) -> np.ndarray:
    """The last sample of each window that spans no gap, at OVERLAP windows per window length."""
    window = 2 * regressor.half_window
    needed = window + regressor.max_delay
    follows_gap = np.diff(times, prepend=-np.inf) >= MAX_GAP * window
    since_gap = times - np.maximum.accumulate(np.where(follows_gap, times, -np.inf))
    usable = np.flatnonzero(since_gap > needed + STAMP_ROUNDING)
    if not len(usable):
        raise ConfigError(
            f"The recording has no {needed:.2f} s without a gap: record longer, "
            "or raise adaptation.window."
        )
    _, first_in_interval = np.unique(times[usable] // (window / OVERLAP), return_index=True)
    return usable[first_in_interval]


def _thinned(ends: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """At most MAX_WINDOWS windows, and few at rest, where more would only repeat the stiction."""
    rest_stride = max(len(ends) // OVERLAP, 1)
    ends = ends[moving | (np.arange(len(ends)) % rest_stride == 0)]
    return ends[:: math.ceil(len(ends) / MAX_WINDOWS)]


def _evaluate(
    regressor: Regressor, samples: np.ndarray, ends: np.ndarray, theta: np.ndarray
) -> _Evaluation:
    count, (nq, n) = len(ends), regressor.jacobian.shape
    result = _Evaluation(
        residual=np.zeros((count, nq)),
        jacobian=np.zeros((count, nq, n)),
        noise=np.zeros((count, nq)),
        moving=np.zeros(count, bool),
    )
    _evaluate_windows(regressor, samples, ends, theta, result)
    return result


@compiled
def _evaluate_windows(
    regressor: Regressor,
    samples: np.ndarray,
    ends: np.ndarray,
    theta: np.ndarray,
    result: _Evaluation,
) -> None:
    for window in range(ends.size):
        mean_motion(samples, ends[window], regressor.half_window, regressor.means)
        evaluate(regressor, samples, ends[window], theta)
        result.moving[window] = regressor.moving[0] > 0
        for joint in range(regressor.residual.size):
            result.residual[window, joint] = regressor.residual[joint]
            result.noise[window, joint] = regressor.noise[joint]
            for i in range(theta.size):
                result.jacobian[window, joint, i] = regressor.jacobian[joint, i]
