"""Multi-model iLQR: optimizes one time-varying policy for several weighted models."""

from functools import cached_property

import numpy as np

from lqbr_control.costs.cost import Cost
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.kernel import padded
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.trajectory.optimizer import BoundIlqr, TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust_graphs import RobustGraphs
from lqbr_control.optimize.trajectory.workspace import new_ensemble

MAX_MODELS = 1024
MAX_RISE = 0.5


class RobustOptimizer(TrajectoryOptimizer):
    """An iLQR solver for the weighted mean cost over `count` models of one plant.

    `states` is the models' mean trajectory. A schedule is the same for every model.

    Attributes:
        models: A row of the plant's parameters for each model.
        model_weights: Their weights in the cost, which need not sum to 1.
        robust: While this is false, `solve` takes the one model in `parameters`, which is the quick
            way to a first guess.
        max_rise: The fraction by which a solve's last iteration may raise the cost. The sweep's
            gains are chosen to reject any disturbance. The cost sees only these models from one
            start, so it can favour the stiffer gains of an earlier tuning. More is refused.
    """

    def __init__(self, plant: Plant, cost: Cost, horizon: int, count: int) -> None:
        if not 1 <= count <= MAX_MODELS:
            raise ProblemError(f"There must be 1 to {MAX_MODELS} models, not {count}.")
        self.models = np.tile(plant.parameters.values(), (count, 1))
        self.model_weights = np.ones(count)
        self.robust = True
        self.max_rise = MAX_RISE
        super().__init__(plant, cost, horizon)

    def resize(self, horizon: int) -> None:
        super().resize(horizon)
        width, count = self._graphs.width, len(self.models)
        # Spare lanes repeat the last model, so that they stay finite.
        self._lane_models = np.minimum(np.arange(padded(count, width)), count - 1).reshape(
            -1, width
        )
        self._ensemble = new_ensemble(self._robust_graphs, self._nominal, len(self._lane_models))
        self._multi_model_ilqr = self._bind_ilqr(self._ensemble)

    @cached_property
    def _robust_graphs(self) -> RobustGraphs:
        return RobustGraphs(self._graphs)

    def _prepare_ilqr(self) -> BoundIlqr:
        if not self.robust:
            return self._single_model_ilqr
        ensemble, weights = self._ensemble, self.model_weights
        ensemble.parameters[:] = self.models[self._lane_models].transpose(0, 2, 1)
        ensemble.weights.ravel()[: len(weights)] = weights / weights.sum()
        ensemble.max_rise[0] = self.max_rise
        self._sweep.q[: self.plant.nx] = 0.0  # Only the inputs' rows are averaged.
        return self._multi_model_ilqr
