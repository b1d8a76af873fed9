"""iLQR's passes on an ensemble: one time-varying policy for several weighted models.

Each model keeps its own trajectory and value function. At a knot, the policy minimizes the weighted
mean of their Q functions, about their mean state and effort. The step `a` then follows the gradient
of the mean cost, and K is best for a wide spread of states that is common to all models. So K is
never fitted to the few ways in which the models' own trajectories differ. docs/method.md has the
equations.
"""

import math

import numpy as np

from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled
from lqbr_control.kernels.lanes import dot_lanes
from lqbr_control.optimize.trajectory.box_qp import minimize_knot
from lqbr_control.optimize.trajectory.graphs import PREDICTED_DECREASE
from lqbr_control.optimize.trajectory.single_model import NEGLIGIBLE_COST
from lqbr_control.optimize.trajectory.workspace import Ensemble, Nominal, Sweep

STEP_LENGTHS = (1.0, 0.4, 0.1, 0.0)  # The last changes the gains alone.


@compiled
def roll_out(policy: Nominal, ensemble: Ensemble, step_length: float) -> float:
    """Run the policy on every model. Return the weighted mean cost, or infinity if one diverges."""
    kernels = ensemble.kernels
    ensemble.step_length[0] = step_length
    total = 0.0
    for batch in range(len(ensemble.weights)):
        states, costs = ensemble.states[batch], ensemble.knot_costs[batch]
        for i in range(policy.start.size):
            states[0, i, :] = policy.start[i]
        for k in range(policy.knots + 1):
            point = states[k], policy.knot_inputs[k], ensemble.parameters[batch], policy.weights
            if k < policy.knots:
                block = policy.states[k], policy.efforts[k], policy.gains[k], policy.limit
                outputs = ensemble.efforts[batch, k], states[k + 1], costs
                call(kernels.stage, *point, ensemble.step_length, *block, *outputs)
            else:
                call(kernels.end, *point, costs)
            for lane in range(costs.size):
                total += ensemble.weights[batch, lane] * costs[lane]
    return total if math.isfinite(total) else math.inf


@compiled
def sweep_back(sweep: Sweep, ensemble: Ensemble) -> float:
    """Write a new policy into `ensemble.draft`, and return the decrease that its step predicts.

    That is NaN if the mean Quu is not positive definite.
    """
    kernels, draft = ensemble.kernels, ensemble.draft
    end, nx, batches = draft.knots, draft.start.size, len(ensemble.weights)
    for batch in range(batches):
        state, parameters = ensemble.states[batch, end], ensemble.parameters[batch]
        point = state, draft.knot_inputs[end], parameters, draft.weights
        call(kernels.end_value, *point, ensemble.value[batch])
        _add_to_mean(state, ensemble.weights[batch], batch, draft.states[end])
    decrease = 0.0
    for k in range(end - 1, -1, -1):
        for batch in range(batches):
            state, effort = ensemble.states[batch, k], ensemble.efforts[batch, k]
            inputs = draft.knot_inputs[k], ensemble.parameters[batch]
            derivatives, weights = ensemble.derivatives[batch], ensemble.weights[batch]
            q = ensemble.q_input[batch], ensemble.q_state[batch]
            call(kernels.linearize, state, *inputs, draft.weights, effort, derivatives)
            call(kernels.expand, ensemble.value[batch], derivatives, *inputs, *q)
            _add_to_mean(state, weights, batch, draft.states[k])
            _add_to_mean(effort, weights, batch, draft.efforts[k])
            for j in range(draft.limit.size):
                up_to_diagonal = ensemble.q_input[batch, j, : 2 + nx + j]
                _add_to_mean(up_to_diagonal, weights, batch, sweep.q[nx + j])
        if not minimize_knot(draft, sweep, k):
            return math.nan
        decrease += sweep.report[PREDICTED_DECREASE, 0]
        block = draft.states[k], draft.efforts[k], draft.gains[k]
        for batch in range(batches):
            state, effort = ensemble.states[batch, k], ensemble.efforts[batch, k]
            q = ensemble.q_input[batch], ensemble.q_state[batch]
            call(kernels.evaluate, state, effort, *block, *q, ensemble.value[batch])
    return decrease


@compiled
def line_search(
    nominal: Nominal, ensemble: Ensemble, cost: float, predicted: float, converged: bool
) -> tuple[float, float, bool]:
    """Adopt the draft at the first step length that lowers the cost, or else at the best one.

    Return the new cost, the ratio of the decrease to the predicted one, and whether the draft was
    adopted. It is not if it raises the cost by more than the fraction `ensemble.max_rise`.
    """
    best_length, min_cost = 0.0, math.inf
    for length in STEP_LENGTHS:
        reached = roll_out(ensemble.draft, ensemble, length)
        if reached < min_cost:
            best_length, min_cost = length, reached
        if reached < cost or converged:
            break
    if min_cost > cost + ensemble.max_rise[0] * abs(cost) + NEGLIGIBLE_COST:
        return cost, math.nan, False
    _adopt(nominal, ensemble.draft, best_length)
    return min_cost, (cost - min_cost) / predicted, True


@compiled
def _add_to_mean(rows: np.ndarray, weights: np.ndarray, batch: int, mean: np.ndarray) -> None:
    """Add one batch's weighted lanes to `mean`. The first batch overwrites it."""
    for i in range(len(rows)):
        mean[i] = (0.0 if batch == 0 else mean[i]) + dot_lanes(rows[i], weights)


@compiled
def _adopt(nominal: Nominal, draft: Nominal, step_length: float) -> None:
    for k in range(nominal.knots + 1):
        for i in range(nominal.start.size):
            nominal.states[k, i] = draft.states[k, i]
    for k in range(nominal.knots):
        for j in range(nominal.limit.size):
            nominal.efforts[k, j] = draft.efforts[k, j] + step_length * draft.gains[k, j, 0]
            for i in range(nominal.gains.shape[2]):
                nominal.gains[k, j, i] = draft.gains[k, j, i]
