"""The cost of a gain, its gradient, and all that its Hessian needs.

With F = K C, Ac = A - B F, and the equations of lyapunov.py:

    P = ADJOINT(Q + F'RF - NF - F'N'),    X = FORWARD(W - BKS' - SK'B' + BKVK'B' =: Wc)

           discrete                    continuous
    cost   tr(P Wc) + tr(K'RKV)        tr(P Wc)
    E      RF - N' - B'P Ac            RF - N' - B'P
    Z      Ac X C' - BKV + S           X C' - BKV + S
    T[D]   (R + B'PB) D (CXC' + V)     R D CXC' + B'PB D V

    gradient = 2 (E X C' + (RK + B'PBK) V - B'PS),  without RKV in continuous time
"""

import math
from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.jit import compiled_allocating
from lqbr_control.linear import lyapunov
from lqbr_control.linear.dense import add, assign, inner, multiply
from lqbr_control.linear.lyapunov import ADJOINT, FORWARD
from lqbr_control.linear.problem import LinearProblem

# The two stacks of rows in each side's `ports`, which hessian.py describes.
SOURCE = 0
PROBE = 1


class GainExpansion(NamedTuple):
    """The cost's expansion about one gain. An axis of 2 after the models' is FORWARD, ADJOINT."""

    weights: np.ndarray  # (models,)
    gradient: np.ndarray  # (m, p)
    solutions: np.ndarray  # (models, 2, n, n): X and P
    L: np.ndarray  # (models, 2, n, n): the Schur forms
    ports: np.ndarray  # (models, 2, 2, m + p, n): see hessian.py
    left: np.ndarray  # (2 models, m, m): the weighted T[D] is the sum of left D right
    right: np.ndarray  # (2 models, p, p)


@compiled_allocating
def new_expansion(problem: LinearProblem) -> GainExpansion:
    models, n, m = problem.B.shape
    p = problem.C.shape[1]
    return GainExpansion(
        problem.weights,
        np.empty((m, p)),
        np.empty((models, 2, n, n)),
        np.empty((models, 2, n, n)),
        np.empty((models, 2, 2, m + p, n)),
        np.empty((2 * models, m, m)),
        np.empty((2 * models, p, p)),
    )


@compiled_allocating
def expand(problem: LinearProblem, K: np.ndarray, out: GainExpansion) -> float:
    """Fill `out` and return the weighted cost, or infinity if any model's loop is unstable."""
    R, V, discrete = problem.R, problem.V, problem.discrete
    m, p = K.shape
    n = problem.Q.shape[0]
    # The temporaries are cut from few arrays, since allocating would outlast a small design.
    squares, rows = np.empty((7, n, n)), np.empty((4, m + p, n))
    loop, work, Wc = squares[0], squares[1], squares[2]
    into, back = squares[3:5], squares[5:]
    BZ, EC = rows[0], rows[1]  # [B'; Z'] and [E; C]
    Bt, Zt, E = BZ[:m], BZ[m:], EC[:m]
    F, CX = rows[2, :m], rows[2, m:]
    BP, KB = rows[3, :m], rows[3, m:]  # B'P and K'B'
    KV = np.empty((m, p))
    multiply(KV, 0.0, 1.0, K, False, V, False)
    assign(out.gradient, 0.0, K)
    cost = 0.0
    for model in range(problem.weights.shape[0]):
        weight = problem.weights[model]
        B, C = problem.B[model], problem.C[model]
        L = out.L[model]
        X, P = out.solutions[model, FORWARD], out.solutions[model, ADJOINT]
        multiply(F, 0.0, 1.0, K, False, C, False)
        assign(loop, 1.0, problem.A[model])
        multiply(loop, 1.0, -1.0, B, False, F, False)
        assign(work, 1.0, loop)
        if not lyapunov.factorize(work, discrete, L, into, back):
            return math.inf

        # Form the right sides of both Lyapunov equations, and solve them.
        for k in range(n):
            for i in range(m):
                Bt[i, k], E[i, k] = B[k, i], -problem.N[k, i]
            for j in range(p):
                Zt[j, k], EC[m + j, k] = problem.S[k, j], C[j, k]
        multiply(E, 1.0, 1.0, R, False, F, False)
        assign(P, 1.0, problem.Q)
        multiply(P, 1.0, 1.0, F, True, E, False)
        multiply(P, 1.0, -1.0, problem.N, False, F, False)
        multiply(Zt, 1.0, -1.0, KV, True, Bt, False)
        multiply(KB, 0.0, 1.0, K, True, Bt, False)
        assign(Wc, 1.0, problem.W)
        multiply(Wc, 1.0, -1.0, KB, True, Zt, False)
        multiply(Wc, 1.0, -1.0, problem.S, False, KB, False)
        assign(X, 1.0, Wc)
        for side in range(2):
            lyapunov.solve(L[side], into[side], back[side], out.solutions[model, side], work)
        cost += weight * inner(P, Wc)

        # Complete E and Z, and form the gradient and the factors of T.
        left, right = out.left[2 * model : 2 * model + 2], out.right[2 * model : 2 * model + 2]
        multiply(BP, 0.0, 1.0, Bt, False, P, False)
        multiply(CX, 0.0, 1.0, C, False, X, False)
        assign(left[0], weight, R)
        multiply(left[1], 0.0, weight, BP, False, B, False)
        multiply(right[0], 0.0, 1.0, CX, False, C, True)
        assign(right[1], 1.0, V)
        multiply(out.gradient, 1.0, -2.0 * weight, BP, False, Zt, True)
        if discrete:
            add(left[0], 1.0, left[1])
            add(right[0], 1.0, V)
            assign(left[1], 0.0, R)
            multiply(E, 1.0, -1.0, BP, False, loop, False)
            multiply(Zt, 1.0, 1.0, CX, False, loop, True)
        else:
            add(E, -1.0, BP)
            add(Zt, 1.0, CX)
        multiply(out.gradient, 1.0, 2.0 * weight, E, False, CX, True)
        for side in range(2):
            source, probe = (BZ, EC) if side == FORWARD else (EC, BZ)
            multiply(out.ports[model, side, SOURCE], 0.0, 1.0, source, False, into[side], True)
            multiply(out.ports[model, side, PROBE], 0.0, 1.0, probe, False, back[side], True)

    if discrete:
        RKV = np.empty((m, p))
        multiply(RKV, 0.0, 1.0, R, False, KV, False)
        cost += inner(K, RKV)
        add(out.gradient, 2.0, RKV)
    for i in range(m):
        for j in range(p):
            out.gradient[i, j] *= problem.mask[i, j]
    # Only rounding, on a loop at the edge of stability, can make the cost negative.
    return cost if cost >= 0.0 else math.inf
