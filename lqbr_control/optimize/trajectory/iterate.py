"""The forward pass, and the loop that alternates it with the sweep."""

import math

import numpy as np

from lqbr_control.kernels.calls import call, monotonic
from lqbr_control.kernels.jit import compiled
from lqbr_control.linear.regularization import FIRST_GROWTH, update_damping
from lqbr_control.optimize.trajectory.sweep import linearize, sweep_back
from lqbr_control.optimize.trajectory.workspace import Sweep, Trajectory, Trial
from lqbr_control.status import Status

MIN_DAMPING, MAX_DAMPING = 1e-3, 1e6  # relative to Quu's diagonal
MIN_SHARE = 2.0**-8
SUFFICIENT_GAIN = 0.1
NEGLIGIBLE_COST = 1e-14


@compiled
def _roll_out(t: Trajectory, trial: Trial, share: float) -> tuple[int, float]:
    """Try share, share / 2, ... of the step, one a lane. Return the best lane and its cost."""
    kernels, totals, costs = trial.kernels, trial.costs[0], trial.costs[1]
    for lane in range(totals.size):
        trial.shares[lane], totals[lane] = share * 0.5**lane, 0.0
        for i in range(t.start.size):
            trial.states[0, i, lane] = t.start[i]
    for k in range(t.knots + 1):
        common = trial.states[k], t.reference[k], t.parameters, t.weights
        if k < t.knots:
            policy = trial.shares, t.states[k], t.efforts[k], t.gains[k], t.limit
            call(kernels.stage, *common, *policy, trial.efforts[k], trial.states[k + 1], costs)
        else:
            call(kernels.end, *common, costs)
        for lane in range(totals.size):
            totals[lane] += costs[lane]
    best, least = 0, math.inf
    for lane in range(totals.size):
        if totals[lane] < least:
            best, least = lane, totals[lane]
    return best, least


@compiled
def _copy_lane(source: np.ndarray, lane: int, target: np.ndarray) -> None:
    for k in range(source.shape[0]):
        for i in range(source.shape[1]):
            target[k, i] = source[k, i, lane]


@compiled
def _line_search(
    t: Trajectory, narrow: Trial, wide: Trial, cost: float, predicted: float
) -> tuple[float, float]:
    """Take the whole step, or else the best shorter one. Return the cost and the step's gain."""
    trial, share = narrow, 1.0
    while share >= MIN_SHARE:
        lane, reached = _roll_out(t, trial, share)
        taken = trial.shares[lane]
        gain = (cost - reached) / (predicted * taken * (2.0 - taken))
        if gain > (SUFFICIENT_GAIN if share == 1.0 else 0.0):
            _copy_lane(trial.states, lane, t.states)
            _copy_lane(trial.efforts, lane, t.efforts)
            return reached, gain
        trial, share = wide, share * 0.5**trial.shares.size
    return cost, math.nan


@compiled
def improve_trajectory(
    t: Trajectory,
    s: Sweep,
    narrow: Trial,
    wide: Trial,
    max_iterations: int,
    tolerance: float,
    deadline: float,
    clock: int,
) -> tuple[int, int, float]:
    """Run the present policy from the start, and improve it. Return (status, iterations, cost)."""
    lane, cost = _roll_out(t, narrow, 0.0)
    if not math.isfinite(cost):
        return Status.NOT_FINITE.value, 0, cost
    _copy_lane(narrow.states, lane, t.states)
    _copy_lane(narrow.efforts, lane, t.efforts)
    damping, growth, moved = 0.0, FIRST_GROWTH, True
    for iteration in range(1, max_iterations + 1):
        began = monotonic(clock)
        if moved:
            linearize(t, s)
        predicted = sweep_back(t, s, damping)
        while not math.isfinite(predicted):
            damping, growth = update_damping(damping, growth, math.nan, MIN_DAMPING)
            if damping > MAX_DAMPING:
                return Status.NOT_FINITE.value, iteration, cost
            predicted = sweep_back(t, s, damping)
        if predicted <= tolerance * abs(cost) + NEGLIGIBLE_COST:
            # Strong damping predicts little anywhere.
            return (
                (Status.CONVERGED if damping < 1.0 else Status.NO_PROGRESS).value,
                iteration,
                cost,
            )
        cost, gain = _line_search(t, narrow, wide, cost, predicted)
        damping, growth = update_damping(damping, growth, gain, MIN_DAMPING)
        moved = gain > 0.0
        if damping > MAX_DAMPING:
            return Status.NO_PROGRESS.value, iteration, cost
        if 2.0 * monotonic(clock) - began > deadline:  # another such iteration would overrun
            return Status.OUT_OF_TIME.value, iteration, cost
    return Status.MAX_ITERATIONS.value, max_iterations, cost


@compiled
def shift_rows(rows: np.ndarray, count: int, shift: float) -> None:
    """Row k becomes the first `count` rows interpolated at k + shift, the last one held."""
    whole = int(min(shift, count))
    part = min(shift, count) - whole
    for k in range(count):
        row, before, after = (
            rows[k],
            rows[min(k + whole, count - 1)],
            rows[min(k + whole + 1, count - 1)],
        )
        for i in range(row.size):
            row[i] = before[i] + part * (after[i] - before[i])
