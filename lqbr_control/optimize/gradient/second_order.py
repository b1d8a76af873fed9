"""The second-order sweep, in the coordinates (s, da) of a `KnotExpansion`:

    Q = hessian + G' Vss+ G,    [Qsp; Qap] = G' Vsp+,    G = d s+ / d(s, da)
    Vss = Qss,    Vsp = Qsp + Qsa Ap + Qa.Asp,    Vpp = Vpp+ + E + E' + Qa.App
    E = Ap' (Qap + Qaa Ap / 2)

Qa.Asp and Qa.App are the `policy_hessian`: the actions' second derivatives, weighted by Qa.

Only the sum of E is stored. Without coupling, Vsp covers the active block alone and is dropped when
a trajectory leaves it, which gives a block-diagonal Hessian at a cost free of the number of blocks.
"""

from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.jit import compiled
from lqbr_control.kernels.kernel import aligned_zeros
from lqbr_control.linear.dense import multiply
from lqbr_control.optimize.gradient.first_order import FirstOrderSweep
from lqbr_control.optimize.gradient.knots import SparsityPattern
from lqbr_control.optimize.gradient.rollout import Batch, KnotKernels, RolloutInputs, run_knot

STACK = 64  # knots whose terms of E go into one matrix product


class SecondOrderSweep(NamedTuple):
    """One thread's memory, for m actions of at most c parameters each, and r columns of Vsp."""

    jacobian: np.ndarray  # (W, n, n + m)
    hessian: np.ndarray  # (W, n + m, n + m)
    action_jacobian: np.ndarray  # (W, m, c)
    policy_hessian: np.ndarray  # (W, nonzeros)
    Vss: np.ndarray  # (W, n, n)
    Vsp: np.ndarray  # (W, 2, n + m, r): even and odd knots; Qap lies below Vsp
    VG: np.ndarray  # (n, n + m)
    left: np.ndarray  # (m, STACK, c): rows of Ap
    right: np.ndarray  # (m, STACK, r): rows of Qap + Qaa Ap / 2
    product: np.ndarray  # (c, r)
    half: np.ndarray  # (blocks, q, r): the Hessian is this plus its transpose


def new_second_order_sweep(
    first_order: FirstOrderSweep, pattern: SparsityPattern, coupled: bool
) -> SecondOrderSweep:
    _, n, width = first_order.costates.shape
    m, c = pattern.columns.shape
    blocks, q = first_order.gradient.shape
    r = blocks * q if coupled else q
    return SecondOrderSweep(
        jacobian=aligned_zeros(width, n, n + m),
        hessian=aligned_zeros(width, n + m, n + m),
        action_jacobian=aligned_zeros(width, m, c),
        policy_hessian=aligned_zeros(width, len(pattern.policy_hessian)),
        Vss=aligned_zeros(width, n, n),
        Vsp=aligned_zeros(width, 2, n + m, r),
        VG=aligned_zeros(n, n + m),
        left=aligned_zeros(m, STACK, c),
        right=aligned_zeros(m, STACK, r),
        product=aligned_zeros(c, r),
        half=aligned_zeros(blocks, q, r),
    )


@compiled
def _flush(out: SecondOrderSweep, columns: np.ndarray, block: int, depth: int) -> None:
    """Add the stacked terms of E. An action has few of the parameters, so each goes alone."""
    product = out.product
    for action in range(len(columns)):
        left, right = out.left[action][:depth], out.right[action][:depth]
        multiply(product, 0.0, 1.0, left, True, right, False)
        for j in range(columns.shape[1]):
            row = out.half[block, columns[action, j]]
            for i in range(len(row)):
                row[i] += product[j, i]


@compiled
def _clear(matrix: np.ndarray) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@compiled
def sweep_hessian(
    expand: KnotKernels,
    pattern: SparsityPattern,
    inputs: RolloutInputs,
    batch: Batch,
    index: int,
    first_order: FirstOrderSweep,
    out: SecondOrderSweep,
) -> None:
    """Add to `out.half` for the batch whose first-order sweep has just ended."""
    knots, width = batch.active.shape
    _, q, r = out.half.shape
    n = out.VG.shape[0]
    columns = pattern.columns
    coupled = r > q
    m, c = columns.shape
    stacked_block, depth = 0, 0
    for k in range(knots - 1, -1, -1):
        adjoint_inputs = (batch.tape[k], first_order.costates[k + 1], first_order.weights[k])
        records = (out.jacobian, out.hessian, out.action_jacobian, out.policy_hessian)
        run_knot(expand, inputs, batch, index, k, adjoint_inputs + records)
        for lane in range(width):
            if batch.probabilities[lane] == 0.0:
                continue
            G, Q = out.jacobian[lane], out.hessian[lane]
            Ap = out.action_jacobian[lane]
            Vss, Vsp = out.Vss[lane], out.Vsp[lane, k & 1]
            block = batch.active[k, lane]
            if k < knots - 1:
                multiply(out.VG, 0.0, 1.0, Vss, False, G, False)
                multiply(Q, 1.0, 1.0, G, True, out.VG, False)
            for i in range(n):
                for j in range(n):
                    Vss[i, j] = Q[i, j]
            if k == knots - 1 or (not coupled and block != batch.active[k + 1, lane]):
                _clear(Vsp)
            else:
                multiply(Vsp, 0.0, 1.0, G, True, out.Vsp[lane, 1 - (k & 1)][:n], False)
            if k == knots - 1:
                continue

            offset = block * q if coupled else 0
            for i in range(n + m):
                row = Vsp[i][offset:]
                for action in range(m):
                    factor = Q[i, n + action] * (1.0 if i < n else 0.5)
                    for j in range(c):
                        row[columns[action, j]] += factor * Ap[action, j]
            for entry in range(len(pattern.policy_hessian)):
                i, j = pattern.policy_hessian[entry, 0], offset + pattern.policy_hessian[entry, 1]
                if i < n:
                    Vsp[i, j] += out.policy_hessian[lane, entry]
                else:
                    out.half[block, i - n, j] += 0.5 * out.policy_hessian[lane, entry]

            if depth == STACK or (depth > 0 and block != stacked_block):
                _flush(out, columns, stacked_block, depth)
                depth = 0
            for action in range(m):
                for j in range(c):
                    out.left[action, depth, j] = Ap[action, j]
                for j in range(r):
                    out.right[action, depth, j] = Vsp[n + action, j]
            stacked_block, depth = block, depth + 1
    if depth > 0:
        _flush(out, columns, stacked_block, depth)
