"""Simulates one batch: as many trajectories as a vector has lanes (W).

Trajectory t is start t % starts on model t // starts % models; further rounds are noise samples.
"""

from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled


class RolloutInputs(NamedTuple):
    """What all threads read. K = horizon + 1 counts the knots."""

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
    shifts: np.ndarray  # (batches, K, constraint rows, W): multipliers over penalties
    costs: np.ndarray  # (batches, W): written by each rollout


class Batch(NamedTuple):
    """One thread's record of the batch that it is working on, for n states of the loop."""

    states: np.ndarray  # (K + 1, n, W)
    tape: np.ndarray  # (K, tape size, W)
    parameters: np.ndarray  # (plant parameters, W)
    shares: np.ndarray  # (W,): each trajectory's weight in the cost
    active: np.ndarray  # (K, W): the block in force
    blocks: np.ndarray  # the scenario's own; with regions, (K, block size x W), gathered by lane
    block_rows: np.ndarray  # (K,): each knot's row of `blocks`
    value: np.ndarray  # (W,)
    nearest: np.ndarray  # (W,)


class Addresses(NamedTuple):
    stage: int
    end: int


@compiled
def _load(scenario: RolloutInputs, batch: Batch, index: int) -> None:
    starts, models, width = len(scenario.starts), len(scenario.models), len(batch.shares)
    count, nx = starts * models * scenario.samples, scenario.starts.shape[1]
    for lane in range(width):
        trajectory = min(index * width + lane, count - 1)  # spare lanes repeat the last
        start, model = trajectory % starts, trajectory // starts % models
        share = scenario.start_weights[start] * scenario.model_weights[model] / scenario.samples
        batch.shares[lane] = share if index * width + lane < count else 0.0
        for i in range(nx):
            batch.states[0, i, lane] = scenario.starts[start, i]
        for i in range(len(batch.parameters)):
            batch.parameters[i, lane] = scenario.models[model, i]


@compiled
def simulate(
    step: Addresses, distance: int, scenario: RolloutInputs, batch: Batch, index: int
) -> float:
    """Fill `batch`, and return its share of the cost."""
    _load(scenario, batch, index)
    knots, width = batch.active.shape
    states, value, nearest, costs = batch.states, batch.value, batch.nearest, scenario.costs[index]
    for lane in range(width):
        costs[lane] = 0.0
    for k in range(knots):
        given = (
            batch.parameters,
            scenario.weights,
            scenario.reference[k],
            scenario.draws[index, k],
            scenario.shifts[index, k],
        )
        block = batch.blocks[batch.block_rows[k]]
        if distance:
            active = batch.active[k]
            for region in range(len(scenario.blocks)):
                call(distance, states[k], scenario.blocks[region], *given, value)
                for lane in range(width):
                    if region == 0 or value[lane] < nearest[lane]:
                        nearest[lane], active[lane] = value[lane], region
            for lane in range(width):
                for i in range(scenario.blocks.shape[1]):
                    block[i * width + lane] = scenario.blocks[active[lane], i]
        address = step.stage if k < knots - 1 else step.end
        call(address, states[k], block, *given, states[k + 1], value, batch.tape[k])
        for lane in range(width):
            costs[lane] += scenario.discounts[k] * value[lane]
    total = 0.0
    for lane in range(width):
        if batch.shares[lane] != 0.0:  # a trajectory without weight may diverge
            total += batch.shares[lane] * costs[lane]
    return total


@compiled
def run_knot(
    kernels: Addresses, scenario: RolloutInputs, batch: Batch, index: int, k: int, buffers: tuple
) -> None:
    """Run a kernel at knot k of the batch just simulated; `buffers` follow the common ports."""
    call(
        kernels.stage if k < len(batch.active) - 1 else kernels.end,
        batch.states[k],
        batch.blocks[batch.block_rows[k]],
        batch.parameters,
        scenario.weights,
        scenario.reference[k],
        scenario.draws[index, k],
        scenario.shifts[index, k],
        *buffers,
    )


@compiled
def total_cost(
    step: Addresses, distance: int, scenario: RolloutInputs, batch: Batch, first: int, last: int
) -> float:
    total = 0.0
    for index in range(first, last):
        total += simulate(step, distance, scenario, batch, index)
    return total


@compiled
def record(
    audit: Addresses, scenario: RolloutInputs, batch: Batch, index: int, out: np.ndarray
) -> None:
    """Write the audit kernel's outputs for the batch just simulated to out (K, outputs, W)."""
    for k in range(len(out)):
        run_knot(audit, scenario, batch, index, k, (out[k],))
