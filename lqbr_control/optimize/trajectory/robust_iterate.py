"""One time-varying policy for several weighted models.

Each model keeps its own trajectory and value function. At a knot the policy minimizes the weighted
mean of their Q functions, about their mean state and effort: the step `a` has the exact gradient
of the mean cost, and K is best for a wide spread of states that all models share. K is therefore
never fitted to the few ways in which the models' own trajectories differ.
"""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.calls import call, monotonic
from lqbr_control.kernels.jit import compiled
from lqbr_control.kernels.lanes import dot_lanes
from lqbr_control.optimize.trajectory.iterate import NEGLIGIBLE_COST
from lqbr_control.optimize.trajectory.robust_graphs import RobustKernels
from lqbr_control.optimize.trajectory.sweep import minimize_knot
from lqbr_control.optimize.trajectory.workspace import Sweep, Trajectory
from lqbr_control.status import Status

DAMPINGS = (0.0, 1e-3, 1e-1, 1e1)
SHARES = (1.0, 0.4, 0.1, 0.0)
# New gains serve states off the models' trajectories too, so these may cost this much more.
TOLERATED_RISE = 1.5


class Models(NamedTuple):
    """Every array but `share` leads with the batch and ends with the lane."""

    kernels: RobustKernels
    parameters: np.ndarray
    weights: np.ndarray  # 0 for a spare lane, which repeats a model
    states: np.ndarray  # (batches, knots + 1, nx, lanes)
    efforts: np.ndarray  # (batches, knots, nu, lanes)
    costs: np.ndarray
    record: np.ndarray
    value: np.ndarray
    pooled: np.ndarray  # (batches, nu, 1 + nx + nu, lanes)
    rest: np.ndarray
    share: np.ndarray  # (1,)


@compiled
def _roll_out(t: Trajectory, m: Models, share: float) -> float:
    m.share[0], total = share, 0.0
    for b in range(len(m.weights)):
        states, costs = m.states[b], m.costs[b]
        for i in range(t.start.size):
            states[0, i, :] = t.start[i]
        for k in range(t.knots + 1):
            common = states[k], t.reference[k], m.parameters[b], t.weights
            if k < t.knots:
                policy = m.share, t.states[k], t.efforts[k], t.gains[k], t.limit
                call(m.kernels.stage, *common, *policy, m.efforts[b, k], states[k + 1], costs)
            else:
                call(m.kernels.end, *common, costs)
            for lane in range(costs.size):
                total += m.weights[b, lane] * costs[lane]
    return total if math.isfinite(total) else math.inf


@compiled
def _add_mean(rows: np.ndarray, weights: np.ndarray, first: bool, mean: np.ndarray) -> None:
    for i in range(len(rows)):
        mean[i] = (0.0 if first else mean[i]) + dot_lanes(rows[i], weights)


@compiled
def _sweep_back(draft: Trajectory, s: Sweep, m: Models, damping: float) -> float:
    """Write the new policy into `draft`. Return the decrease that its feedforward promises."""
    kernels, end, nx, decrease = m.kernels, draft.knots, draft.start.size, 0.0
    s.damping[0] = damping
    for b in range(len(m.weights)):
        common = m.states[b, end], draft.reference[end], m.parameters[b], draft.weights
        call(kernels.end_value, *common, m.value[b])
        _add_mean(m.states[b, end], m.weights[b], b == 0, draft.states[end])
    for k in range(end - 1, -1, -1):
        for b in range(len(m.weights)):
            common = m.states[b, k], draft.reference[k], m.parameters[b], draft.weights
            call(kernels.linearize, *common, m.efforts[b, k], m.record[b])
            call(kernels.expand, m.value[b], m.record[b], m.parameters[b], m.pooled[b], m.rest[b])
            _add_mean(m.states[b, k], m.weights[b], b == 0, draft.states[k])
            _add_mean(m.efforts[b, k], m.weights[b], b == 0, draft.efforts[k])
            for j in range(draft.limit.size):
                _add_mean(m.pooled[b, j, : 2 + nx + j], m.weights[b], b == 0, s.q[nx + j])
        if not minimize_knot(draft, s, k):
            return math.nan
        decrease += s.report[0, 0]
        policy = draft.states[k], draft.efforts[k], draft.gains[k]
        for b in range(len(m.weights)):
            own = m.states[b, k], m.efforts[b, k]
            call(kernels.evaluate, *own, *policy, m.pooled[b], m.rest[b], m.value[b])
    return decrease


@compiled
def _adopt(t: Trajectory, draft: Trajectory, share: float) -> None:
    for k in range(t.knots + 1):
        for i in range(t.start.size):
            t.states[k, i] = draft.states[k, i]
    for k in range(t.knots):
        for j in range(t.limit.size):
            t.efforts[k, j] = draft.efforts[k, j] + share * draft.gains[k, j, 0]
            for i in range(t.gains.shape[2]):
                t.gains[k, j, i] = draft.gains[k, j, i]


@compiled
def improve_shared_policy(
    t: Trajectory,
    draft: Trajectory,
    s: Sweep,
    m: Models,
    max_iterations: int,
    tolerance: float,
    deadline: float,
    clock: int,
) -> tuple[int, int, float]:
    """Return (status, iterations, the weighted mean cost)."""
    cost = _roll_out(t, m, 0.0)
    if not math.isfinite(cost):
        return Status.NOT_FINITE.value, 0, cost
    for iteration in range(1, max_iterations + 1):
        began, predicted = monotonic(clock), math.nan
        for damping in DAMPINGS:
            if not math.isfinite(predicted):
                predicted = _sweep_back(draft, s, m, damping)
        if not math.isfinite(predicted):
            return Status.NOT_FINITE.value, iteration, cost
        converged = predicted <= tolerance * abs(cost) + NEGLIGIBLE_COST
        best, least = 0.0, math.inf
        for share in SHARES:
            reached = _roll_out(draft, m, share)
            if reached < least:
                best, least = share, reached
            if reached < cost or converged:
                break
        if least > TOLERATED_RISE * cost + NEGLIGIBLE_COST:
            return Status.NO_PROGRESS.value, iteration, cost
        _adopt(t, draft, best)
        if converged or least >= cost:
            return (Status.CONVERGED if converged else Status.NO_PROGRESS).value, iteration, least
        cost = least
        if 2.0 * monotonic(clock) - began > deadline:
            return Status.OUT_OF_TIME.value, iteration, cost
    return Status.MAX_ITERATIONS.value, max_iterations, cost
