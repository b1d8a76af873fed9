"""Simulates one batch: as many trajectories as a vector has lanes (W).

Trajectory t is start t % starts on model t // starts % models; further rounds are noise samples.
In shapes, K = horizon + 1 counts the knots, and n the loop's states.
"""

from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled


class RolloutInputs(NamedTuple):
    """The problem and the policy as arrays, which all threads read."""

    starts: np.ndarray  # (starts, nx)
    start_weights: np.ndarray
    models: np.ndarray  # (models, plant parameters)
    model_weights: np.ndarray
    samples: int
    discounts: np.ndarray  # (K,)
    blocks: np.ndarray  # (blocks, block size)
    weights: np.ndarray
    reference: np.ndarray  # (K, references)
    draws: np.ndarray  # (batches, K, noisy states, W), of unit variance
    shifts: np.ndarray  # (batches, K, constraint rows, W): multipliers divided by penalties
    costs: np.ndarray  # (batches, W): written by each rollout


class Batch(NamedTuple):
    """One thread's record of the batch that it is working on."""

    states: np.ndarray  # (K + 1, n, W)
    tape: np.ndarray  # (K, tape size, W)
    parameters: np.ndarray  # (plant parameters, W)
    probabilities: np.ndarray  # (W,): each trajectory's weight in the cost
    active: np.ndarray  # (K, W): the block in force
    blocks: np.ndarray  # those of the inputs, or with regions (K, block size x W), gathered by lane
    block_rows: np.ndarray  # (K,): each knot's row of `blocks`
    output: np.ndarray  # (W,): the distance or cost that a kernel has just written
    min_distance: np.ndarray  # (W,): to the regions tried so far


class KnotKernels(NamedTuple):
    """The addresses of one job's kernels: for a stage, and for the last knot."""

    stage: int
    end: int


@compiled
def _load(inputs: RolloutInputs, batch: Batch, index: int) -> None:
    """Give each lane its start, its model and its weight in the cost."""
    starts, nx = inputs.starts.shape
    models = len(inputs.models)
    width = len(batch.probabilities)
    count = starts * models * inputs.samples
    for lane in range(width):
        trajectory = min(index * width + lane, count - 1)  # spare lanes repeat the last
        start, model = trajectory % starts, trajectory // starts % models
        probability = inputs.start_weights[start] * inputs.model_weights[model] / inputs.samples
        batch.probabilities[lane] = probability if index * width + lane < count else 0.0
        for i in range(nx):
            batch.states[0, i, lane] = inputs.starts[start, i]
        for i in range(len(batch.parameters)):
            batch.parameters[i, lane] = inputs.models[model, i]


@compiled
def simulate(
    step: KnotKernels, distance: int, inputs: RolloutInputs, batch: Batch, index: int
) -> float:
    """Fill `batch`, and return its weighted cost."""
    _load(inputs, batch, index)
    knots, width = batch.active.shape
    states, output, min_distance = batch.states, batch.output, batch.min_distance
    costs = inputs.costs[index]
    for lane in range(width):
        costs[lane] = 0.0
    for k in range(knots):
        settings = (
            batch.parameters,
            inputs.weights,
            inputs.reference[k],
            inputs.draws[index, k],
            inputs.shifts[index, k],
        )
        block = batch.blocks[batch.block_rows[k]]
        if distance:  # Each lane gathers the block of its nearest region.
            active = batch.active[k]
            for region in range(len(inputs.blocks)):
                call(distance, states[k], inputs.blocks[region], *settings, output)
                for lane in range(width):
                    if region == 0 or output[lane] < min_distance[lane]:
                        min_distance[lane], active[lane] = output[lane], region
            for lane in range(width):
                for i in range(inputs.blocks.shape[1]):
                    block[i * width + lane] = inputs.blocks[active[lane], i]
        address = step.stage if k < knots - 1 else step.end
        call(address, states[k], block, *settings, states[k + 1], output, batch.tape[k])
        for lane in range(width):
            costs[lane] += inputs.discounts[k] * output[lane]
    total = 0.0
    for lane in range(width):
        if batch.probabilities[lane] != 0.0:  # a trajectory without weight may diverge
            total += batch.probabilities[lane] * costs[lane]
    return total


@compiled
def run_knot(
    kernels: KnotKernels, inputs: RolloutInputs, batch: Batch, index: int, k: int, buffers: tuple
) -> None:
    """Run a kernel at knot k of the batch just simulated; `buffers` follow the common ports."""
    call(
        kernels.stage if k < len(batch.active) - 1 else kernels.end,
        batch.states[k],
        batch.blocks[batch.block_rows[k]],
        batch.parameters,
        inputs.weights,
        inputs.reference[k],
        inputs.draws[index, k],
        inputs.shifts[index, k],
        *buffers,
    )


@compiled
def total_cost(
    step: KnotKernels, distance: int, inputs: RolloutInputs, batch: Batch, first: int, last: int
) -> float:
    """The weighted cost of the batches from `first` up to `last`."""
    total = 0.0
    for index in range(first, last):
        total += simulate(step, distance, inputs, batch, index)
    return total


@compiled
def record(
    audit: KnotKernels, inputs: RolloutInputs, batch: Batch, index: int, out: np.ndarray
) -> None:
    """Write the audit kernel's outputs for the batch just simulated to out (K, outputs, W)."""
    for k in range(len(out)):
        run_knot(audit, inputs, batch, index, k, (out[k],))
