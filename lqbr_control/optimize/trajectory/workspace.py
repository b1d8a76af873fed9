"""The arrays that iLQR's compiled loops work in, for vectors of W lanes.

Where a shape says `rows`, it is the knots and the end, rounded up to a multiple of W.
"""

from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.kernel import aligned_zeros, padded
from lqbr_control.optimize.trajectory.graphs import (
    FIRST_GRADIENT,
    Graphs,
    RolloutKernels,
    SweepKernels,
)
from lqbr_control.optimize.trajectory.robust_graphs import RobustGraphs, RobustKernels


class Nominal(NamedTuple):
    """The nominal trajectory, the policy about it, and the inputs of the problem that it solves."""

    knots: int
    states: np.ndarray  # (rows, nx)
    efforts: np.ndarray  # (rows, nu)
    gains: np.ndarray  # (rows, nu, columns): the feedforward step a, the gain K, and padding
    knot_inputs: np.ndarray  # (rows, any): the cost's reference, then the scheduled parameters
    parameters: np.ndarray  # of the plant
    weights: np.ndarray  # of the cost
    limit: np.ndarray  # (nu,): the bound on |u|
    start: np.ndarray  # (nx,)


class Rollouts(NamedTuple):
    """The rollouts of a line search, with one step length in each lane."""

    kernels: RolloutKernels
    step_lengths: np.ndarray  # (lanes,)
    states: np.ndarray  # (knots + 1, nx, lanes)
    efforts: np.ndarray  # (knots, nu, lanes)
    knot_costs: np.ndarray  # (lanes,)
    total_costs: np.ndarray  # (lanes,)


class Sweep(NamedTuple):
    """The backward pass's memory. graphs.py gives the layout of each array."""

    kernels: SweepKernels
    derivatives: np.ndarray  # (rows, any): each knot's Jacobian, and its cost's expansion
    value: np.ndarray  # (nx, columns): [Vx, Vxx]
    q: np.ndarray  # (nx + nu, columns): the gradient and Hessian of Q
    first_lane: np.ndarray  # (W,): 1, 0, 0, ...
    damping: np.ndarray  # (1,)
    bounds: np.ndarray  # (2, nu): the rows IS_FREE and CLAMPED_STEP
    sides: np.ndarray  # (nu,): its sign is the limit at which an input is clamped; 0 if it is free
    report: np.ndarray  # (FIRST_GRADIENT + nu, W), of which the first lane counts


class Ensemble(NamedTuple):
    """The memory for several models, which fill the lanes of one batch after another."""

    kernels: RobustKernels
    draft: Nominal  # the policy that the sweep proposes
    parameters: np.ndarray  # (batches, parameters, W)
    weights: np.ndarray  # (batches, W), with sum 1; a spare lane repeats a model and has weight 0
    states: np.ndarray  # (batches, knots + 1, nx, W)
    efforts: np.ndarray  # (batches, knots, nu, W)
    knot_costs: np.ndarray  # (batches, W)
    derivatives: np.ndarray  # (batches, any, W): of the present knot
    value: np.ndarray  # (batches, any, W): Vx and Vxx
    q_input: np.ndarray  # (batches, nu, 1 + nx + nu, W): [Qu, Qux, Quu]
    q_state: np.ndarray  # (batches, any, W): Qx and Qxx
    step_length: np.ndarray  # (1,)
    max_rise: np.ndarray  # (1,): see `RobustOptimizer`


def new_nominal(
    graphs: Graphs, horizon: int, parameters: np.ndarray, weights: np.ndarray, limit: np.ndarray
) -> Nominal:
    """A zero policy, with the default reference and schedule."""
    nx, nu = graphs.plant.nx, graphs.plant.nu
    rows = padded(horizon + 1, graphs.width)
    knot_inputs = np.append(graphs.cost.reference.values(), graphs.schedule.defaults)
    return Nominal(
        knots=horizon,
        states=aligned_zeros(rows, nx),
        efforts=aligned_zeros(rows, nu),
        gains=aligned_zeros(rows, nu, graphs.gain_columns),
        knot_inputs=np.tile(knot_inputs, (rows, 1)),
        parameters=parameters,
        weights=weights,
        limit=limit,
        start=np.zeros(nx),
    )


def new_rollouts(graphs: Graphs, horizon: int, kernels: RolloutKernels, lanes: int) -> Rollouts:
    return Rollouts(
        kernels=kernels,
        step_lengths=aligned_zeros(lanes),
        states=aligned_zeros(horizon + 1, graphs.plant.nx, lanes),
        efforts=aligned_zeros(horizon, graphs.plant.nu, lanes),
        knot_costs=aligned_zeros(lanes),
        total_costs=aligned_zeros(lanes),
    )


def new_sweep(graphs: Graphs, horizon: int) -> Sweep:
    nx, nu = graphs.plant.nx, graphs.plant.nu
    first_lane = aligned_zeros(graphs.width)
    first_lane[0] = 1.0
    return Sweep(
        kernels=graphs.sweep,
        derivatives=aligned_zeros(padded(horizon + 1, graphs.width), graphs.derivatives_size),
        value=aligned_zeros(nx, graphs.gain_columns),
        q=aligned_zeros(nx + nu, graphs.q_columns),
        first_lane=first_lane,
        damping=np.zeros(1),
        bounds=np.zeros((2, nu)),
        sides=np.zeros(nu),
        report=aligned_zeros(FIRST_GRADIENT + nu, graphs.width),
    )


def new_ensemble(graphs: RobustGraphs, nominal: Nominal, batches: int) -> Ensemble:
    knots, nx, nu = nominal.knots, nominal.start.size, nominal.limit.size

    def per_model(*shape: int) -> np.ndarray:
        return aligned_zeros(batches, *shape, graphs.width)

    return Ensemble(
        kernels=graphs.kernels,
        draft=nominal._replace(
            states=aligned_zeros(*nominal.states.shape),
            efforts=aligned_zeros(*nominal.efforts.shape),
            gains=aligned_zeros(*nominal.gains.shape),
        ),
        parameters=per_model(nominal.parameters.size),
        weights=per_model(),
        states=per_model(knots + 1, nx),
        efforts=per_model(knots, nu),
        knot_costs=per_model(),
        derivatives=per_model(graphs.derivatives_size),
        value=per_model(graphs.value_size),
        q_input=per_model(nu, 1 + nx + nu),
        q_state=per_model(graphs.value_size),
        step_length=np.zeros(1),
        max_rise=np.zeros(1),
    )
