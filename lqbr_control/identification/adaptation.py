"""From the controller's reports: the best model of the robot, and a spread of others."""

import math
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from lqbr_control.config.config import Config
from lqbr_control.identification.model_bank import Bank, reweight
from lqbr_control.identification.recursive import (
    CHANGES,
    REJECTED,
    USED,
    Belief,
    Ranges,
    confine,
    identify,
)
from lqbr_control.identification.regressor import Regressor, build_evidence, tune_evidence
from lqbr_control.identification.windows import OVERLAP, mean_motion
from lqbr_control.kernels.jit import compiled
from lqbr_control.messages.report import ARMED, Report
from lqbr_control.models.robot import Robot
from lqbr_control.models.uncertainty import MAX_UNCERTAIN, Uncertainty

SAMPLES = 4096
MAX_DUE = 64  # windows that wait for a plan; older ones are dropped
REVISION_STEP = 0.05  # of a range's deviation


class Adaptation:
    """`observe` only stores. `update` learns from what has gathered, and sets `model`, a vector
    of the dynamics' parameters. `revision` changes whenever that has moved noticeably.
    """

    def __init__(self, robot: Robot, settings: Config) -> None:
        self._robot, self._settings = robot, settings.adaptation
        self.uncertainty = u = Uncertainty(robot, settings.uncertain)
        n, count, size = len(u), settings.mpc.models, settings.adaptation.bank
        self.model, self._thetas = u.nominal.copy(), np.tile(u.start, (count, 1))
        self.revision, self._revised = 0, u.start.copy()
        self.weights = np.full(count, 1 / count)
        self._ranges = Ranges(u.lower, u.upper, u.deviation, u.payload_count, float(u.reach))
        self._belief = Belief(*(np.zeros(shape) for shape in ([n], [n, n], [4], [3, n], [n, n])))
        thetas = np.vstack([u.start, u.at(even_shares(size - 1, n))])
        self._bank = Bank(thetas, *map(np.zeros, (size, size, size + robot.nq)))
        # Opposite pairs of corners, so that the models' mean is the estimate.
        corners = hadamard(MAX_UNCERTAIN)[: count // 2, :n]
        self._corners = np.vstack([corners, -corners, np.zeros((count % 2, n))])
        self._samples = np.zeros((SAMPLES, 1 + robot.nq + robot.nu))
        self._count, self._due = 0, list[int]()
        self._latest = self._next_window = self._half = -math.inf
        self._evidence = build_evidence(robot, u) if n else None
        self.retune(settings)
        self.reset()
        if self._evidence:  # load the compiled loops now, so that no plan is late for them
            self._learn(self._evidence, [])

    def retune(self, settings: Config) -> None:
        if self._evidence:
            tune_evidence(self._evidence, self._robot, settings, 1 / settings.controller.rate)
            if self._half != self._evidence.known[2]:
                self._latest, self._half = -math.inf, self._evidence.known.item(2)
                self._due.clear()
        old, self._settings = self._settings, settings.adaptation
        if old.method != self._settings.method:
            self.reset()
        self._spread_models()

    def reset(self) -> None:
        """Back to the configured model, with all of its uncertainty."""
        belief, u = self._belief, self.uncertainty
        belief.theta[:], belief.covariance[:] = u.start, np.diag(u.deviation**2)
        belief.counts[:], self._bank.penalties[:] = 0.0, 0.0
        self._due.clear()
        self._spread_models()

    def observe(self, report: Report) -> None:
        if self._evidence is None or (time := report.time) == self._latest:
            return
        if self._settings.frozen or report.mode not in ARMED:
            self._latest = -math.inf
            return
        if not 0 < time - self._latest < self._half / 2:  # no window may span a gap
            self._next_window = time + 2 * self._half + self._evidence.known.item(1) + 1e-6
        nq, row = len(report.residual), self._samples[self._count % SAMPLES]
        row[0], row[1 + nq :] = time, report.applied
        np.add(report.state[:nq], report.residual, out=row[1 : 1 + nq])
        if time >= self._next_window:
            self._next_window = time + 2 * self._half / OVERLAP - 1e-6
            self._due = [*self._due[-MAX_DUE:], self._count]
        self._count, self._latest = self._count + 1, time

    def update(self) -> None:
        if self._evidence and self._due:
            self._learn(self._evidence, [i for i in self._due if self._count - i < SAMPLES // 2])
            self._due.clear()
            self._spread_models()

    def models_about(self, parameters: np.ndarray) -> np.ndarray:
        """Copies of a plant's parameters, one for each of `weights`, spread by the uncertainty."""
        if len(self._thetas) == 1:
            return parameters[None]
        models = parameters[None].repeat(len(self._thetas), axis=0)
        models[:, self.uncertainty.places] = self._thetas
        return models

    @property
    def values(self) -> dict[str, Any]:
        """The estimates, by their key under `robot`."""
        return self.uncertainty.settings(self._belief.theta)

    @property
    def status(self) -> dict[str, Any]:
        if self._evidence is None:
            return {}
        belief = self._belief
        deviations = np.sqrt(np.abs(np.diag(belief.covariance))) / self.uncertainty.deviation
        return {
            "uncertainty_left": deviations.tolist(),
            "windows_used": belief.counts.item(USED),
            "windows_rejected": belief.counts.item(REJECTED),
            "changes": belief.counts.item(CHANGES),
        }

    def _learn(self, evidence: Regressor, ends: list[int]) -> None:
        own = self._settings
        fading = 2 * self._half / OVERLAP / own.memory
        parts = self._belief, self._ranges, self._bank, own.method == "bank", min(fading, 1.0)
        _learn(evidence, self._samples, np.array(ends, np.int64), *parts)

    def _spread_models(self) -> None:
        belief, places, bank = self._belief, self.uncertainty.places, self._bank
        if self._evidence is None:
            return
        self.model[places] = belief.theta
        if (abs(belief.theta - self._revised) > REVISION_STEP * self._ranges.deviation).any():
            self.revision, self._revised = self.revision + 1, belief.theta.copy()
        if len(self._thetas) == 1:
            return
        spread, count = self._settings.spread, len(self._thetas)
        thetas, self.weights[:] = np.empty((count, len(places))), 1 / count
        _corners(belief, self._ranges, spread * self._corners, thetas)
        if self._settings.method == "bank" and belief.counts[USED] and count <= len(bank.thetas):
            likeliest = np.argsort(bank.penalties)[:count]
            thetas = belief.theta + min(spread, 1.0) * (bank.thetas[likeliest] - belief.theta)
            self.weights[:] = bank.weights[likeliest] / bank.weights[likeliest].sum()
        self._thetas = thetas


def even_shares(count: int, size: int) -> np.ndarray:
    """Points that fill the unit cube evenly: steps by the powers of a generalized golden ratio."""
    ratio = 2.0
    for _ in range(50):
        ratio = (1 + ratio) ** (1 / (size + 2))
    return (0.5 + np.outer(np.arange(count), ratio ** -np.arange(1.0, size + 1))) % 1


@compiled
def _learn(
    e: Regressor,
    samples: np.ndarray,
    ends: np.ndarray,
    belief: Belief,
    ranges: Ranges,
    bank: Bank,
    use_bank: bool,
    fading: float,
) -> None:
    for index in range(ends.size):
        mean_motion(samples, ends[index], e.known[2], e.motion)
        if use_bank:
            reweight(e, samples, ends[index], belief, bank, fading)
        else:
            identify(e, samples, ends[index], belief, ranges, fading)


@compiled
def _corners(b: Belief, r: Ranges, corners: np.ndarray, thetas: np.ndarray) -> None:
    """theta + L corner, where L L' is the covariance, which may be singular."""
    L, n = b.trial_covariance, b.theta.size
    for i in range(n):
        for j in range(i + 1):
            rest = b.covariance[i, j]
            for k in range(j):
                rest -= L[i, k] * L[j, k]
            least = 1e-6 * r.deviation[j]
            L[i, j] = math.sqrt(max(rest, least**2)) if i == j else rest / L[j, j]
    for m in range(len(thetas)):
        for i in range(n):
            thetas[m, i] = b.theta[i]
            for j in range(i + 1):
                thetas[m, i] += L[i, j] * corners[m, j]
        confine(thetas[m], r)
