"""Online adaptation: from the controller's reports to the best model, and others around it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from lqbr_control.config.config import Config
from lqbr_control.identification.belief import (
    CHANGES,
    REJECTED,
    USED,
    ParameterBelief,
    ParameterRanges,
    sigma_points,
)
from lqbr_control.identification.history import SampleHistory
from lqbr_control.identification.model_bank import ModelBank, reweight
from lqbr_control.identification.recursive import identify
from lqbr_control.identification.regressor import Regressor, build_regressor, tuned
from lqbr_control.identification.sampling import covering_thetas
from lqbr_control.identification.windows import OVERLAP, mean_motion
from lqbr_control.kernels.jit import bound, compiled
from lqbr_control.messages.report import ARMED, Report
from lqbr_control.models.robot import Robot
from lqbr_control.models.uncertainty import MAX_UNCERTAIN, Uncertainty

REVISION_STEP = 0.05  # of a parameter's prior standard deviation


class Adaptation:
    """Learns a robot's uncertain parameters while it moves.

    `observe` only stores a report. `update` learns from what has gathered, and sets `model`, a
    vector of the dynamics' parameters. `revision` changes whenever that has moved noticeably.
    `models_about` and `weights` give the models of a robust plan. If nothing is uncertain, nothing
    is compiled and the model stays as configured.
    """

    def __init__(self, robot: Robot, settings: Config) -> None:
        self._robot = robot
        self._settings = settings.adaptation
        # A servo is learned in the controller, whose monitor needs it at every tick.
        ranges = replace(settings.uncertain, servo_gain=(), servo_lag=())
        self.uncertainty = uncertainty = Uncertainty(robot, ranges)
        self.model = uncertainty.nominal.copy()
        self.revision = 0
        self._theta_at_revision = uncertainty.start.copy()

        model_count = settings.mpc.models
        self.weights = np.full(model_count, 1 / model_count)
        self._planning_thetas = np.tile(uncertainty.start, (model_count, 1))
        self._directions = _opposite_corners(model_count, len(uncertainty))

        self._ranges = ParameterRanges.of(uncertainty)
        self._belief = ParameterBelief.zeros(len(uncertainty))
        self._bank = ModelBank.of(covering_thetas(uncertainty, settings.adaptation.bank), robot.nq)
        self._regressor = build_regressor(robot, uncertainty) if len(uncertainty) else None
        self._history = SampleHistory(robot, self._regressor.max_delay if self._regressor else 0.0)
        if self._regressor and model_count > 1:
            like = self._directions, self._planning_thetas
            self._sigma_points = bound(sigma_points, (self._belief, self._ranges), like)
        self.reset()
        self.retune(settings)

    def retune(self, settings: Config) -> None:
        """Take new settings. A change of the method resets the estimates."""
        method_changed = settings.adaptation.method != self._settings.method
        self._settings = settings.adaptation
        if self._regressor is None:
            return
        regressor = tuned(self._regressor, self._robot, settings, 1 / settings.controller.rate)
        self._history.set_half_window(regressor.half_window)
        time_per_window = 2 * regressor.half_window / OVERLAP
        forgetting = min(time_per_window / self._settings.memory, 1.0)
        use_bank = self._settings.method == "bank"
        records = regressor, self._history.samples, self._belief, self._ranges, self._bank
        # Binding loads the compiled loops now, so that no plan is late for them.
        self._learn = bound(_learn, (*records, use_bank, forgetting), (np.zeros(0, np.int64),))
        if method_changed:
            self.reset()
        else:
            self._update_models()

    def reset(self) -> None:
        """Go back to the configured model, with all of its uncertainty."""
        self._belief.theta[:] = self.uncertainty.start
        self._belief.covariance[:] = np.diag(self.uncertainty.deviation**2)
        self._belief.counts[:] = 0.0
        self._bank.penalties[:] = 0.0
        self._history.take_windows()
        self._update_models()

    def observe(self, report: Report) -> None:
        if self._regressor is None:
            return
        if self._settings.frozen or report.mode not in ARMED:
            self._history.interrupt()
        else:
            self._history.add(report)

    def update(self) -> None:
        if self._regressor and (window_ends := self._history.take_windows()):
            self._learn(np.array(window_ends, np.int64))
            self._update_models()

    def models_about(self, parameters: np.ndarray) -> np.ndarray:
        """Copies of a plant's parameters, one for each of `weights`, spread by the uncertainty."""
        if len(self.weights) == 1:
            return parameters[None]
        models = parameters[None].repeat(len(self.weights), axis=0)
        models[:, self.uncertainty.indices] = self._planning_thetas
        return models

    @property
    def values(self) -> dict[str, Any]:
        """The estimates, by their key under `robot`."""
        return self.uncertainty.settings(self._belief.theta)

    @property
    def status(self) -> dict[str, Any]:
        """Each parameter's standard deviation over that of its range, and counts of windows."""
        if self._regressor is None:
            return {}
        belief = self._belief
        deviations = np.sqrt(np.abs(np.diag(belief.covariance)))
        return {
            "uncertainty_left": (deviations / self.uncertainty.deviation).tolist(),
            "windows_used": belief.counts.item(USED),
            "windows_rejected": belief.counts.item(REJECTED),
            "changes": belief.counts.item(CHANGES),
        }

    def _update_models(self) -> None:
        """Set `model` to the belief's mean, and spread the planning models around it."""
        if self._regressor is None:
            return
        theta, bank = self._belief.theta, self._bank
        self.model[self.uncertainty.indices] = theta
        if (abs(theta - self._theta_at_revision) > REVISION_STEP * self._ranges.deviation).any():
            self.revision += 1
            self._theta_at_revision = theta.copy()
        count, spread = len(self.weights), self._settings.spread
        if count == 1:
            return
        bank_has_learned = self._settings.method == "bank" and self._belief.counts[USED]
        if bank_has_learned and count <= len(bank.thetas):
            likeliest = np.argsort(bank.penalties)[:count]
            self._planning_thetas[:] = theta + min(spread, 1.0) * (bank.thetas[likeliest] - theta)
            self.weights[:] = bank.weights[likeliest] / bank.weights[likeliest].sum()
        else:
            self._sigma_points(spread * self._directions, self._planning_thetas)
            self.weights[:] = 1 / count


def _opposite_corners(count: int, dimensions: int) -> np.ndarray:
    """Rows of +-1 in opposite pairs, so that their mean is zero. An odd count ends with zeros."""
    corners = hadamard(MAX_UNCERTAIN)[: count // 2, :dimensions]
    return np.vstack([corners, -corners, np.zeros((count % 2, dimensions))])


@compiled
def _learn(
    regressor: Regressor,
    samples: np.ndarray,
    belief: ParameterBelief,
    ranges: ParameterRanges,
    bank: ModelBank,
    use_bank: bool,
    forgetting: float,
    window_ends: np.ndarray,
) -> None:
    for index in range(window_ends.size):
        last = window_ends[index]
        mean_motion(samples, last, regressor.half_window, regressor.means)
        if use_bank:
            reweight(regressor, samples, last, belief, bank, forgetting)
        else:
            identify(regressor, samples, last, belief, ranges, forgetting)
