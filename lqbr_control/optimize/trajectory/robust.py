"""Optimizes one time-varying policy for several weighted models."""

import numpy as np

from lqbr_control.costs.cost import Cost
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.calls import CLOCK_GETTIME
from lqbr_control.kernels.jit import bound
from lqbr_control.kernels.kernel import aligned_zeros, padded
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.trajectory.optimizer import LIMITS, TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust_graphs import RobustGraphs
from lqbr_control.optimize.trajectory.robust_iterate import Models, improve_shared_policy

MAX_MODELS = 1024


class RobustOptimizer(TrajectoryOptimizer):
    """Write rows of the plant's parameters into `models`, and their shares into `model_weights`.

    `states` is then the models' mean trajectory. While `robust` is false, `solve` takes the one
    model in `parameters`, which is the quick way to a first guess.
    """

    def __init__(self, plant: Plant, cost: Cost, horizon: int, count: int) -> None:
        if not 1 <= count <= MAX_MODELS:
            raise ProblemError(f"There must be 1 to {MAX_MODELS} models, not {count}.")
        self.models = np.tile(plant.parameters.values(), (count, 1))
        self.model_weights, self.robust = np.ones(count), True
        self._robust_graphs: RobustGraphs | None = None
        super().__init__(plant, cost, horizon)

    def resize(self, horizon: int) -> None:
        super().resize(horizon)
        graphs = self._robust_graphs or RobustGraphs(self.plant, self.cost, self._graphs)
        self._robust_graphs, t = graphs, self._trajectory
        nx, nu, width, count = self.plant.nx, self.plant.nu, self._graphs.width, len(self.models)
        self._lanes = np.minimum(np.arange(padded(count, width)), count - 1).reshape(-1, width)
        shapes = [
            (self.models.shape[1],),
            (),
            (horizon + 1, nx),
            (horizon, nu),
            (),
            (graphs.record_size,),
            (graphs.value_size,),
            (nu, 1 + nx + nu),
            (graphs.value_size,),
        ]
        arrays = [aligned_zeros(len(self._lanes), *shape, width) for shape in shapes]
        self._models = Models._make([graphs.kernels, *arrays, np.zeros(1)])
        draft = t._replace(
            states=aligned_zeros(*t.states.shape),
            efforts=aligned_zeros(*t.efforts.shape),
            gains=aligned_zeros(*t.gains.shape),
        )
        arguments = t, draft, self._workspace[1], self._models
        self._iterate_shared = bound(improve_shared_policy, arguments, LIMITS)

    def _improve(
        self, iterations: int, tolerance: float, deadline: float
    ) -> tuple[int, int, float]:
        if not self.robust:
            return super()._improve(iterations, tolerance, deadline)
        models, weights, sweep = self._models, self.model_weights, self._workspace[1]
        models.parameters[:] = self.models[self._lanes].transpose(0, 2, 1)
        models.weights.ravel()[: len(weights)] = weights / weights.sum()
        sweep.q[: self.plant.nx] = 0.0  # only the inputs' rows are pooled
        return self._iterate_shared(iterations, tolerance, deadline, CLOCK_GETTIME)
