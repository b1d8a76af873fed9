"""The first-order (adjoint) sweep, with each trajectory's weight and discount folded into V:

Qs = Ls + fs' Vs+,   Qa = La + fa' Vs+,   Vs = Qs + As' Qa,   Vp = Vp+ + Ap' Qa

Here s is the loop's state, a = A(s, p) the policy's action, and + marks the next knot. rollout.py
defines the sizes K, n and W.
"""

from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.jit import compiled
from lqbr_control.optimize.gradient.rollout import (
    Batch,
    KnotKernels,
    RolloutInputs,
    run_knot,
    simulate,
)


class FirstOrderSweep(NamedTuple):
    """One thread's memory for the sweep, with q tunable numbers in each block."""

    costates: np.ndarray  # (K + 1, n, W): Vs
    weights: np.ndarray  # (K, W): probability times discount
    sums: np.ndarray  # (q W,): Vp since each lane entered its block
    gradient: np.ndarray  # (blocks, q)


@compiled
def sweep(
    adjoint: KnotKernels, inputs: RolloutInputs, batch: Batch, index: int, out: FirstOrderSweep
) -> None:
    """Add the gradient of the batch just simulated to `out`."""
    knots, width = batch.active.shape
    sums, gradient = out.sums, out.gradient
    for i in range(len(sums)):
        sums[i] = 0.0
    for k in range(knots - 1, -1, -1):
        for lane in range(width):
            out.weights[k, lane] = batch.probabilities[lane] * inputs.discounts[k]
        buffers = (batch.tape[k], out.costates[k + 1], out.weights[k], sums, out.costates[k], sums)
        run_knot(adjoint, inputs, batch, index, k, buffers)
        # Lanes are added up only when they leave a block.
        for lane in range(width):
            block = batch.active[k, lane]
            if (k == 0 or block != batch.active[k - 1, lane]) and batch.probabilities[lane] != 0.0:
                for j in range(gradient.shape[1]):
                    gradient[block, j] += sums[j * width + lane]
                    sums[j * width + lane] = 0.0


@compiled
def total_gradient(
    step: KnotKernels,
    distance: int,
    adjoint: KnotKernels,
    inputs: RolloutInputs,
    batch: Batch,
    out: FirstOrderSweep,
    first: int,
    last: int,
) -> float:
    """Add these batches' gradient to `out`, and return their cost."""
    total = 0.0
    for index in range(first, last):
        total += simulate(step, distance, inputs, batch, index)
        sweep(adjoint, inputs, batch, index, out)
    return total
