"""The cost's exact second derivatives, in the notation of objective.py.

    dP = ADJOINT(E'DC + C'D'E),    dX = FORWARD(BDZ' + ZD'B')
    Hessian[D] = 2 (T[D] - B' dP Z - E dX C')

D is a change of the gain, and the responses dP and dX are the changes that it makes in P and X.
Both have one form, and stay in Schur coordinates. For each, `ports` holds two stacks of rows. The
SOURCE makes its right side ([E; C] or [B'; Z']), and the PROBE reads its solution (the others).
"""

import numpy as np

from lqbr_control.kernels.jit import compiled, compiled_allocating
from lqbr_control.linear.dense import assign, multiply
from lqbr_control.linear.lyapunov import ADJOINT, substitute
from lqbr_control.linear.objective import PROBE, SOURCE, GainExpansion


@compiled
def _subtract_response(
    out: np.ndarray,
    weight: float,
    L: np.ndarray,
    probe: np.ndarray,
    Y: np.ndarray,
    thin: np.ndarray,
) -> None:
    """Solve for the right side Y + Y', and take twice what the probe reads from `out`."""
    m = out.shape[0]
    substitute(L, Y)
    multiply(thin, 0.0, 1.0, probe[:m], False, Y, False)
    multiply(out, 1.0, -2.0 * weight, thin, False, probe[m:], True)


@compiled_allocating
def hessian_product(
    expansion: GainExpansion, D: np.ndarray, responses: bool, out: np.ndarray
) -> None:
    """out = Hessian[D], unmasked, at two solves per model. Without `responses`, only 2 T[D]."""
    m, p = D.shape
    n = expansion.L.shape[2]
    Y, thin, half = np.empty((n, n)), np.empty((m, n)), np.empty((m, p))
    assign(out, 0.0, D)
    for term in range(expansion.left.shape[0]):
        multiply(half, 0.0, 2.0, expansion.left[term], False, D, False)
        multiply(out, 1.0, 1.0, half, False, expansion.right[term], False)
    if not responses:
        return
    for model in range(expansion.L.shape[0]):
        for side in range(2):
            source = expansion.ports[model, side, SOURCE]
            probe = expansion.ports[model, side, PROBE]
            multiply(thin, 0.0, 1.0, D, False, source[m:], False)
            multiply(Y, 0.0, 1.0, source[:m], True, thin, False)
            _subtract_response(
                out, expansion.weights[model], expansion.L[model, side], probe, Y, thin
            )


@compiled_allocating
def dense_hessian(expansion: GainExpansion, free: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the Hessian in the gains whose (row, column) are the rows of `free`.

    The two responses are each other's transposes, so one solve per gain and model is enough.
    """
    m, p = expansion.gradient.shape
    n = expansion.L.shape[2]
    count = free.shape[0]
    Y, thin, response = np.empty((n, n)), np.empty((m, n)), np.empty((m, p))
    for a in range(count):
        i, j = free[a, 0], free[a, 1]
        assign(response, 0.0, expansion.gradient)
        for model in range(expansion.L.shape[0]):
            source = expansion.ports[model, ADJOINT, SOURCE]
            probe = expansion.ports[model, ADJOINT, PROBE]
            for row in range(n):
                for column in range(n):
                    Y[row, column] = source[i, row] * source[m + j, column]
            _subtract_response(
                response, expansion.weights[model], expansion.L[model, ADJOINT], probe, Y, thin
            )
        for b in range(count):
            total = response[free[b, 0], free[b, 1]]
            for term in range(expansion.left.shape[0]):
                total += expansion.left[term, i, free[b, 0]] * expansion.right[term, j, free[b, 1]]
            out[a, b] = total
    for a in range(count):
        for b in range(a + 1):
            out[a, b] = out[b, a] = out[a, b] + out[b, a]
