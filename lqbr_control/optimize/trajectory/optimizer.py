"""iLQR: optimizes a time-varying affine policy from one start, within the input limits."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.cost import Cost
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.calls import CLOCK_GETTIME
from lqbr_control.kernels.jit import bound
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.trajectory import single_model, workspace
from lqbr_control.optimize.trajectory.graphs import Graphs
from lqbr_control.optimize.trajectory.ilqr import ilqr
from lqbr_control.optimize.trajectory.shift import shift_rows
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.time_varying import time_varying
from lqbr_control.status import Status

MAX_KNOTS = 10_000

# `ilqr` with its memory bound: (iterations, tolerance, deadline, clock) to (status, count, cost).
BoundIlqr = Callable[[int, float, float, int], tuple[int, int, float]]


class Outcome(NamedTuple):
    """Why a solve ended, and the cost of the policy that it left."""

    status: Status
    iterations: int
    cost: float
    seconds: float = 0.0


class TrajectoryOptimizer:
    """An iLQR solver, which improves u_k = efforts[k] + gains[k] (x - states[k]) in place.

    Write into the policy's arrays to make a guess, and into these to change the problem. Nothing is
    compiled again.

    Attributes:
        parameters, weights: The flat vectors of the plant and of the cost.
        reference: The cost's reference, with a row for each knot and one for the end.
        schedule: For each parameter that `with_schedule` named, its values in such rows.
        limit: The bound on |u|, of shape (nu,).
    """

    def __init__(self, plant: Plant, cost: Cost, horizon: int, width: int | None = None) -> None:
        _check_horizon(horizon)
        self.plant, self.cost = plant, cost
        self.parameters = plant.parameters.values()
        self.weights = cost.weights.values()
        self.limit = plant.input_limit.astype(float)
        self.structure = time_varying(plant)
        self._graphs = Graphs(plant, cost, width)
        self.resize(horizon)

    def resize(self, horizon: int) -> None:
        """Start afresh with this many knots, a zero policy, and the default rows."""
        _check_horizon(horizon)
        graphs = self._graphs
        self.horizon = horizon
        nominal = workspace.new_nominal(graphs, horizon, self.parameters, self.weights, self.limit)
        self.states = nominal.states[: horizon + 1]
        self.efforts = nominal.efforts[:horizon]
        self.gains = nominal.gains[:horizon, :, 1 : 1 + self.plant.nx]
        self.reference = nominal.knot_inputs[: horizon + 1, : len(self.cost.reference)]
        self._scheduled = nominal.knot_inputs[: horizon + 1, len(self.cost.reference) :]
        self.schedule = graphs.schedule.views(self._scheduled)
        self._nominal = nominal
        self._sweep = workspace.new_sweep(graphs, horizon)
        self._narrow = workspace.new_rollouts(graphs, horizon, graphs.narrow, 1)
        self._wide = workspace.new_rollouts(graphs, horizon, graphs.wide, graphs.width)
        self._single_model_ilqr = self._bind_ilqr(None)

    def solve(
        self,
        start: ArrayLike,
        max_iterations: int = 200,
        tolerance: float = 1e-9,
        time_budget: float = math.inf,
    ) -> Outcome:
        """Iterate until the predicted decrease is under `tolerance` times the cost.

        One iteration is made whatever the budget [s]. After NOT_FINITE the policy is unusable.
        """
        if np.shape(start) != self._nominal.start.shape:
            raise ProblemError(f"A start has {self.plant.nx} numbers, not shape {np.shape(start)}.")
        self._nominal.start[:] = start
        began = time.monotonic()
        status, iterations, cost = self._prepare_ilqr()(
            max_iterations, float(tolerance), began + time_budget, CLOCK_GETTIME
        )
        return Outcome(Status(status), iterations, cost, time.monotonic() - began)

    def stabilize(self) -> None:
        """Set the gains that hold the plant to `states` and `efforts`, as a guess for `solve`."""
        self._sweep.damping[0] = 0.0
        single_model.linearize(self._nominal, self._sweep)
        single_model.sweep_back(self._nominal, self._sweep)

    def shift(self, knots: float) -> None:
        """Move the policy forward in time, as the guess for a later start.

        The reference and the schedule stay as they are.
        """
        if not knots >= 0:
            raise ProblemError(f"A policy shifts forward only, not by {knots} knots.")
        nominal = self._nominal
        shift_rows(nominal.states, self.horizon + 1, float(knots))
        shift_rows(nominal.efforts, self.horizon, float(knots))
        shift_rows(nominal.gains.reshape(len(nominal.gains), -1), self.horizon, float(knots))

    def blocks(self, knots: int, nx: int | None = None) -> np.ndarray:
        """A copy of the first knots in `affine_layout`, over all states or the first `nx`."""
        gains = self.gains[:knots, :, :nx]
        parts = self.states[: len(gains), :nx], self.efforts[:knots], gains.reshape(len(gains), -1)
        return np.concatenate(parts, axis=1)

    def path(self) -> np.ndarray:
        """The predicted x and u, and any scheduled parameters, by knot. The last row's u is 0."""
        nx, nu = self.states.shape[1], self.efforts.shape[1]
        path = np.zeros((self.horizon + 1, nx + nu + self._scheduled.shape[1]))
        path[:, :nx] = self.states
        path[:-1, nx : nx + nu] = self.efforts
        if self.schedule:
            path[:, nx + nu :] = self._scheduled
        return path

    def steps(self) -> np.ndarray:
        """Each knot's dt [s], with one for the end, which only a cost can use."""
        if "dt" in self.schedule:
            return self.schedule["dt"].flatten()
        return np.repeat(self.parameters[self.plant.parameters.span("dt")], self.horizon + 1)

    def policy(self) -> Policy:
        steps = self.steps()[:-1]
        if (steps != steps[0]).any():
            raise ProblemError("A Policy has one dt, and these steps differ: use blocks(horizon).")
        return Policy(self.structure, self.blocks(self.horizon), float(steps[0]))

    def _prepare_ilqr(self) -> BoundIlqr:
        """The loop that `solve` is to run."""
        return self._single_model_ilqr

    def _bind_ilqr(self, ensemble: workspace.Ensemble | None) -> BoundIlqr:
        memory = self._nominal, self._sweep, self._narrow, self._wide, ensemble
        return bound(ilqr, memory, like=(0, 0.0, 0.0, 0))


def _check_horizon(horizon: int) -> None:
    if not 1 <= horizon <= MAX_KNOTS:
        raise ProblemError(f"The horizon must be 1 to {MAX_KNOTS} knots, not {horizon}.")
