"""Optimizes a time-varying affine policy from one start, within the plant's input limits."""

import math
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.cost import Cost
from lqbr_control.errors import ProblemError
from lqbr_control.kernels.calls import CLOCK_GETTIME
from lqbr_control.kernels.jit import bound
from lqbr_control.kernels.kernel import aligned_zeros, padded
from lqbr_control.models.plant import Plant
from lqbr_control.optimize.trajectory.graphs import Graphs, RolloutKernels
from lqbr_control.optimize.trajectory.iterate import improve_trajectory, shift_rows
from lqbr_control.optimize.trajectory.sweep import linearize, sweep_back
from lqbr_control.optimize.trajectory.workspace import Sweep, Trajectory, Trial
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.time_varying import time_varying
from lqbr_control.status import Status

MAX_KNOTS = 10_000
LIMITS = (0, 0.0, 0.0, 0)  # the types of iterations, tolerance, deadline and clock


class Outcome(NamedTuple):
    status: Status
    iterations: int
    cost: float
    seconds: float = 0.0


class TrajectoryOptimizer:
    """Holds the policy u_k = efforts[k] + gains[k] (x - states[k]), and improves it in place.

    Write into `parameters`, `weights`, `reference` (a row a knot, and one for the end) and `limit`
    to change the problem, and into the policy's arrays to guess. Nothing is compiled again.
    """

    def __init__(self, plant: Plant, cost: Cost, horizon: int, width: int | None = None) -> None:
        self.plant, self.cost = plant, cost
        self.parameters, self.weights = plant.parameters.values(), cost.weights.values()
        self.limit = plant.input_limit.astype(float)
        self.structure = time_varying(plant)
        _check_horizon(horizon)
        self._graphs = Graphs(plant, cost, width)
        self.resize(horizon)

    def resize(self, horizon: int) -> None:
        """Start afresh with this many knots, a zero policy and the default references."""
        _check_horizon(horizon)
        graphs, nx, nu = self._graphs, self.plant.nx, self.plant.nu
        rows = padded(horizon + 1, graphs.width)
        self.horizon = horizon
        self._trajectory = t = Trajectory(
            knots=horizon,
            states=aligned_zeros(rows, nx),
            efforts=aligned_zeros(rows, nu),
            gains=aligned_zeros(rows, nu, graphs.gain_columns),
            reference=np.tile(self.cost.reference.values(), (rows, 1)),
            parameters=self.parameters,
            weights=self.weights,
            limit=self.limit,
            start=np.zeros(nx),
        )
        self.states, self.efforts = t.states[: horizon + 1], t.efforts[:horizon]
        self.gains, self.reference = t.gains[:horizon, :, 1 : 1 + nx], t.reference[: horizon + 1]
        sweep = Sweep(
            kernels=graphs.sweep,
            records=aligned_zeros(rows, graphs.record_size),
            value=aligned_zeros(nx, graphs.gain_columns),
            q=aligned_zeros(nx + nu, graphs.q_columns),
            first=aligned_zeros(graphs.width),
            damping=np.zeros(1),
            bounds=np.zeros((2, nu)),
            sides=np.zeros(nu),
            report=aligned_zeros(2 + nu, graphs.width),
        )
        sweep.first[0] = 1.0

        def trial(kernels: RolloutKernels, lanes: int) -> Trial:
            states, efforts = (
                aligned_zeros(horizon + 1, nx, lanes),
                aligned_zeros(horizon, nu, lanes),
            )
            return Trial(kernels, aligned_zeros(lanes), states, efforts, aligned_zeros(2, lanes))

        self._workspace = t, sweep, trial(graphs.narrow, 1), trial(graphs.wide, graphs.width)
        self._iterate = bound(improve_trajectory, self._workspace, LIMITS)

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
        if np.shape(start) != self._trajectory.start.shape:
            raise ProblemError(f"A start has {self.plant.nx} numbers, not shape {np.shape(start)}.")
        self._trajectory.start[:] = start
        began = time.monotonic()
        limits = max_iterations, float(tolerance), began + time_budget
        status, iterations, cost = self._improve(*limits)
        return Outcome(Status(status), iterations, cost, time.monotonic() - began)

    def _improve(
        self, iterations: int, tolerance: float, deadline: float
    ) -> tuple[int, int, float]:
        return self._iterate(iterations, tolerance, deadline, CLOCK_GETTIME)

    def stabilize(self) -> None:
        """Set the gains that hold the plant to `states` and `efforts`, as a guess for `solve`."""
        trajectory, sweep = self._workspace[:2]
        linearize(trajectory, sweep)
        sweep_back(trajectory, sweep, 0.0)

    def shift(self, knots: float) -> None:
        """Move the policy forward in time, as the guess for a later start."""
        if not knots >= 0:
            raise ProblemError(f"A policy shifts forward only, not by {knots} knots.")
        t = self._trajectory
        shift_rows(t.states, t.knots + 1, float(knots))
        shift_rows(t.efforts, t.knots, float(knots))
        shift_rows(t.gains.reshape(len(t.gains), -1), t.knots, float(knots))

    def blocks(self, knots: int, nx: int | None = None) -> np.ndarray:
        """A copy of the first knots, as the blocks of `structure`; with `nx`, of so many states."""
        gains = self.gains[:knots, :, :nx]
        parts = self.states[: len(gains), :nx], self.efforts[:knots], gains.reshape(len(gains), -1)
        return np.concatenate(parts, axis=1)

    def path(self) -> np.ndarray:
        """The predicted (x, u), a row a knot. The last has no input."""
        nx, nu = self.states.shape[1], self.efforts.shape[1]
        path = np.zeros((self.horizon + 1, nx + nu))
        path[:, :nx], path[:-1, nx:] = self.states, self.efforts
        return path

    def policy(self) -> Policy:
        dt = self.parameters[self.plant.parameters.span("dt").start]
        return Policy(self.structure, self.blocks(self.horizon), float(dt))


def _check_horizon(horizon: int) -> None:
    if not 1 <= horizon <= MAX_KNOTS:
        raise ProblemError(f"The horizon must be 1 to {MAX_KNOTS} knots, not {horizon}.")
