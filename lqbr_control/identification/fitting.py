"""Fits the uncertain parameters to a whole recording, on the evidence that adaptation uses."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.identification.recursive import GATE, REDUNDANCY, Ranges, confine
from lqbr_control.identification.regressor import Regressor, build_evidence, tune_evidence, weigh
from lqbr_control.identification.windows import OVERLAP, mean_motion
from lqbr_control.kernels.jit import compiled
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.models.uncertainty import Uncertainty

MAX_WINDOWS = 5000
UNDETERMINED = 0.3  # of its range's deviation: a parameter with more left is not known


@dataclass(frozen=True)
class Fit:
    uncertainty: Uncertainty
    theta: np.ndarray  # the undetermined ones keep the configuration's value
    deviation: np.ndarray
    undetermined: list[str]
    at_a_bound: list[str]
    windows: int
    unexplained: tuple[float, float]  # N m: the RMS effort error before and after


def fit(robot: Robot, settings: Config, samples: np.ndarray) -> Fit:
    """A sample is (time, positions, efforts sent from then on). Gaps and bad rows are skipped."""
    u = Uncertainty(robot, settings.uncertain)
    if not len(u):
        raise ConfigError(
            "Nothing is uncertain: give each parameter to fit a range, such as "
            "uncertain.friction: [0, 2]."
        )
    samples = _in_order(samples, robot)
    evidence = build_evidence(robot, u)
    tune_evidence(evidence, robot, settings, float(np.median(np.diff(samples[:, 0]))))
    ends = _window_ends(samples[:, 0], evidence)

    def evaluate(theta: np.ndarray) -> list[np.ndarray]:
        count, nq = len(ends), robot.nq
        out = [np.zeros((count, *shape)) for shape in ((nq,), (nq, len(u)), (nq,), (1,))]
        _weigh_all(evidence, samples, ends, theta, *out)
        return out

    # Of a long rest, a few windows say all that there is: the rest would only repeat its stiction.
    moving = evaluate(u.start)[3].ravel() > 0
    ends = ends[moving | (np.arange(len(ends)) % max(len(ends) // OVERLAP, 1) == 0)]
    ends = ends[:: -(-len(ends) // MAX_WINDOWS)]
    before, _, noise, _ = evaluate(u.start)
    scaled = np.zeros(len(u))  # (theta - start) / deviation, with a standard normal prior
    bounds = (u.lower - u.start) / u.deviation, (u.upper - u.start) / u.deviation
    ranges = Ranges(u.lower, u.upper, u.deviation, u.payload_count, float(u.reach))
    for _ in range(30):  # reweighted Gauss-Newton; Cauchy's weights disarm pushes and bad samples
        errors, slopes, _, _ = evaluate(u.start + scaled * u.deviation)
        spread = max(1.0, np.median(np.abs(errors).max(axis=1)))
        trust = 1 / np.sqrt(1 + (np.abs(errors).max(axis=1) / (GATE * spread)) ** 2)
        trust /= spread * np.sqrt(REDUNDANCY)
        A = (trust[:, None, None] * slopes * u.deviation).reshape(-1, len(u))
        b = A @ scaled - (trust[:, None] * errors).ravel()
        information = A.T @ A + np.eye(len(u))
        root = np.linalg.cholesky(information)
        target = np.linalg.solve(root, A.T @ b)
        previous, scaled = scaled, lsq_linear(root.T, target, bounds, "bvls").x
        if np.abs(scaled - previous).max() < 1e-5:
            break
    left = np.sqrt(np.linalg.inv(information).diagonal())
    theta, known = u.start + scaled * u.deviation, left <= UNDETERMINED
    pinned = known & (np.minimum(theta - u.lower, u.upper - theta) < 1e-6 * u.deviation)
    theta = np.where(known, theta, u.start)
    confine(theta, ranges)
    after, _, noise_after, _ = evaluate(theta)
    return Fit(
        uncertainty=u,
        theta=theta,
        deviation=left * u.deviation,
        undetermined=np.array(u.names)[~known].tolist(),
        at_a_bound=np.array(u.names)[pinned & (u.lower + theta != 0)].tolist(),
        windows=len(ends),
        unexplained=(_rms(before * noise), _rms(after * noise_after)),
    )


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _in_order(samples: np.ndarray, robot: Robot) -> np.ndarray:
    samples = samples[(np.abs(samples) < 1e12).all(axis=1)]
    samples = samples[np.unique(samples[:, 0], return_index=True)[1]]
    if len(samples) < 2:
        raise ConfigError("The recording holds no positions with efforts: record the robot moving.")
    positions = samples[:, 1 : 1 + robot.nq]
    turns = nearest_turn(positions[1:], positions[:-1], robot.wraps) - positions[1:]
    positions[1:] += np.cumsum(turns, axis=0)
    samples[:, 0] -= samples[0, 0]
    return samples


def _window_ends(times: np.ndarray, evidence: Regressor) -> np.ndarray:
    _, longest_delay, half = evidence.known
    fresh = np.diff(times, prepend=-np.inf) >= half / 2
    unbroken = times - np.maximum.accumulate(np.where(fresh, times, -np.inf))
    usable = np.flatnonzero(unbroken > 2 * half + longest_delay + 1e-6)
    if not len(usable):
        raise ConfigError(
            f"The recording has no {2 * half + longest_delay:.2f} s without a gap: record longer, "
            "or raise adaptation.window."
        )
    return usable[np.unique(times[usable] // (2 * half / OVERLAP), return_index=True)[1]]


@compiled
def _weigh_all(
    e: Regressor, samples: np.ndarray, ends: np.ndarray, theta: np.ndarray, *out: np.ndarray
) -> None:
    errors, slopes, noise, moving = out
    for k in range(ends.size):
        mean_motion(samples, ends[k], e.known[2], e.motion)
        weigh(e, samples, ends[k], theta)
        moving[k, 0] = e.moving[0]
        for j in range(e.error.size):
            errors[k, j], noise[k, j] = e.error[j], e.noise[j]
            for i in range(theta.size):
                slopes[k, j, i] = e.slopes[j, i]
