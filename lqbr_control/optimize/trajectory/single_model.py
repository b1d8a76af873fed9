"""iLQR's passes on one model: linearize, sweep backward, and search along the step."""

import math

import numpy as np

from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled
from lqbr_control.optimize.trajectory.box_qp import minimize_knot
from lqbr_control.optimize.trajectory.graphs import PREDICTED_DECREASE
from lqbr_control.optimize.trajectory.workspace import Nominal, Rollouts, Sweep

MIN_STEP_LENGTH = 2.0**-8
SUFFICIENT_RATIO = 0.1  # of the predicted decrease: a full step must gain this to end the search
NEGLIGIBLE_COST = 1e-14


@compiled
def simulate(nominal: Nominal, narrow: Rollouts) -> float:
    """Run the policy from the start and return its cost. A finite path becomes the nominal one."""
    lane, cost = _roll_out(nominal, narrow, 0.0)
    if math.isfinite(cost):
        _copy_lane(narrow.states, lane, nominal.states)
        _copy_lane(narrow.efforts, lane, nominal.efforts)
    return cost


@compiled
def linearize(nominal: Nominal, sweep: Sweep) -> None:
    """Fill `sweep.derivatives`, with one knot in each lane."""
    settings = nominal.parameters, nominal.weights
    for k in range(0, nominal.knots, sweep.first_lane.size):
        point = nominal.states[k], nominal.efforts[k], nominal.knot_inputs[k]
        call(sweep.kernels.linearize, *point, *settings, sweep.derivatives[k])


@compiled
def sweep_back(nominal: Nominal, sweep: Sweep) -> float:
    """Set the gains, and return the predicted decrease, or NaN if Quu is not positive definite."""
    kernels, end = sweep.kernels, nominal.knots
    settings = nominal.parameters, nominal.weights
    call(kernels.end, nominal.states[end], nominal.knot_inputs[end], *settings, sweep.value)
    decrease = 0.0
    for k in range(end - 1, -1, -1):
        derivatives = sweep.derivatives[k], sweep.derivatives[k]  # as scalars, and as tiles
        inputs = nominal.knot_inputs[k], nominal.parameters
        call(kernels.expand, sweep.value, *derivatives, sweep.first_lane, *inputs, sweep.q)
        if not minimize_knot(nominal, sweep, k):
            return math.nan
        decrease += sweep.report[PREDICTED_DECREASE, 0]
    return decrease


@compiled
def line_search(
    nominal: Nominal, narrow: Rollouts, wide: Rollouts, cost: float, predicted: float
) -> tuple[float, float]:
    """Take the full step, or else the best shorter one.

    Return the new cost, and the ratio of the actual decrease to the predicted one. That is NaN if
    no step lowers the cost. The full step usually succeeds, so it is tried alone on one lane.
    """
    rollouts, longest = narrow, 1.0
    while longest >= MIN_STEP_LENGTH:
        lane, reached = _roll_out(nominal, rollouts, longest)
        length = rollouts.step_lengths[lane]
        ratio = (cost - reached) / (predicted * length * (2.0 - length))
        if ratio > (SUFFICIENT_RATIO if longest == 1.0 else 0.0):
            _copy_lane(rollouts.states, lane, nominal.states)
            _copy_lane(rollouts.efforts, lane, nominal.efforts)
            return reached, ratio
        longest *= 0.5**rollouts.step_lengths.size
        rollouts = wide
    return cost, math.nan


@compiled
def _roll_out(nominal: Nominal, rollouts: Rollouts, longest: float) -> tuple[int, float]:
    """Try the lengths longest, longest / 2, ... in the lanes. Return the best lane and its cost."""
    kernels, lengths, states = rollouts.kernels, rollouts.step_lengths, rollouts.states
    totals, costs = rollouts.total_costs, rollouts.knot_costs
    for lane in range(totals.size):
        lengths[lane] = longest * 0.5**lane
        totals[lane] = 0.0
        for i in range(nominal.start.size):
            states[0, i, lane] = nominal.start[i]
    for k in range(nominal.knots + 1):
        point = states[k], nominal.knot_inputs[k], nominal.parameters, nominal.weights
        if k < nominal.knots:
            policy = nominal.states[k], nominal.efforts[k], nominal.gains[k], nominal.limit
            call(kernels.stage, *point, lengths, *policy, rollouts.efforts[k], states[k + 1], costs)
        else:
            call(kernels.end, *point, costs)
        for lane in range(totals.size):
            totals[lane] += costs[lane]
    best_lane, min_cost = 0, math.inf
    for lane in range(totals.size):
        if totals[lane] < min_cost:
            best_lane, min_cost = lane, totals[lane]
    return best_lane, min_cost


@compiled
def _copy_lane(source: np.ndarray, lane: int, target: np.ndarray) -> None:
    for k in range(source.shape[0]):
        for i in range(source.shape[1]):
            target[k, i] = source[k, i, lane]
