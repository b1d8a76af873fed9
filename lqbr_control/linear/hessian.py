"""The cost's exact second derivatives, in the notation of objective.py.

    dP = ADJOINT(E'DC + C'D'E),    dX = FORWARD(BDZ' + ZD'B')
    Hessian[D] = 2 (T[D] - B' dP Z - E dX C')

Both responses have one form, and stay in Schur coordinates: a side's `ports` are the stacked rows
that make its right side ([E; C] or [B'; Z']) and those that read its solution (the other pair).
"""

import numpy as np

from lqbr_control.kernels.jit import compiled, compiled_allocating
from lqbr_control.linear.dense import assign, multiply
from lqbr_control.linear.lyapunov import ADJOINT, substitute
from lqbr_control.linear.objective import Expansion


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
def hessian_product(at: Expansion, D: np.ndarray, responses: bool, out: np.ndarray) -> None:
    """out = Hessian[D], unmasked, at two solves a model; only 2 T[D] without `responses`."""
    (m, p), n = D.shape, at.L.shape[2]
    Y, thin, half = np.empty((n, n)), np.empty((m, n)), np.empty((m, p))
    assign(out, 0.0, D)
    for term in range(at.left.shape[0]):
        multiply(half, 0.0, 2.0, at.left[term], False, D, False)
        multiply(out, 1.0, 1.0, half, False, at.right[term], False)
    for model in range(at.L.shape[0] if responses else 0):
        for side in range(2):
            source, probe = at.ports[model, side, 0], at.ports[model, side, 1]
            multiply(thin, 0.0, 1.0, D, False, source[m:], False)
            multiply(Y, 0.0, 1.0, source[:m], True, thin, False)
            _subtract_response(out, at.weights[model], at.L[model, side], probe, Y, thin)


@compiled_allocating
def dense_hessian(at: Expansion, free: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the Hessian in the gains whose (row, column) are the rows of `free`.

    The two responses are each other's transposes, so one solve a gain and model is enough.
    """
    (m, p), n, count = at.gradient.shape, at.L.shape[2], free.shape[0]
    Y, thin, response = np.empty((n, n)), np.empty((m, n)), np.empty((m, p))
    for a in range(count):
        i, j = free[a, 0], free[a, 1]
        assign(response, 0.0, at.gradient)
        for model in range(at.L.shape[0]):
            source, probe = at.ports[model, ADJOINT, 0], at.ports[model, ADJOINT, 1]
            for row in range(n):
                for column in range(n):
                    Y[row, column] = source[i, row] * source[m + j, column]
            _subtract_response(response, at.weights[model], at.L[model, ADJOINT], probe, Y, thin)
        for b in range(count):
            total = response[free[b, 0], free[b, 1]]
            for term in range(at.left.shape[0]):
                total += at.left[term, i, free[b, 0]] * at.right[term, j, free[b, 1]]
            out[a, b] = total
    for a in range(count):
        for b in range(a + 1):
            out[a, b] = out[b, a] = out[a, b] + out[b, a]
