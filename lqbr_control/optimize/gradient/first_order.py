"""The first-order sweep, with each trajectory's weight and discount folded into V:

Qs = Ls + fs' Vs+,   Qa = La + fa' Vs+,   Vs = Qs + As' Qa,   Vp = Vp+ + Ap' Qa
"""

from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.jit import compiled
from lqbr_control.optimize.gradient.rollout import (
    Addresses,
    Batch,
    RolloutInputs,
    run_knot,
    simulate,
)


class Slopes(NamedTuple):
    """One thread's sweep, for q tunable numbers a block."""

    costates: np.ndarray  # (K + 1, n, W): Vs
    weights: np.ndarray  # (K, W): share times discount
    sums: np.ndarray  # (q W,): Vp since each lane entered its block
    gradient: np.ndarray  # (blocks, q)


@compiled
def sweep(
    adjoint: Addresses, scenario: RolloutInputs, batch: Batch, index: int, out: Slopes
) -> None:
    """Add the gradient of the batch just simulated to `out`."""
    knots, width = batch.active.shape
    sums, gradient = out.sums, out.gradient
    for i in range(len(sums)):
        sums[i] = 0.0
    for k in range(knots - 1, -1, -1):
        for lane in range(width):
            out.weights[k, lane] = batch.shares[lane] * scenario.discounts[k]
        buffers = (batch.tape[k], out.costates[k + 1], out.weights[k], sums, out.costates[k], sums)
        run_knot(adjoint, scenario, batch, index, k, buffers)
        # Lanes are added up only when they leave a block.
        for lane in range(width):
            block = batch.active[k, lane]
            if (k == 0 or block != batch.active[k - 1, lane]) and batch.shares[lane] != 0.0:
                for j in range(gradient.shape[1]):
                    gradient[block, j] += sums[j * width + lane]
                    sums[j * width + lane] = 0.0


@compiled
def total_gradient(
    step: Addresses,
    distance: int,
    adjoint: Addresses,
    scenario: RolloutInputs,
    batch: Batch,
    out: Slopes,
    first: int,
    last: int,
) -> float:
    """Add these batches' gradient to `out`, and return their cost."""
    total = 0.0
    for index in range(first, last):
        total += simulate(step, distance, scenario, batch, index)
        sweep(adjoint, scenario, batch, index, out)
    return total
