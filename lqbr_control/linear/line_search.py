"""A line search that needs no new Schur form.

Along a step D the cost is rational in the length t: J(K + tD) = J + t J' + t^2 h(t), with a pole
where the loop loses stability. A parabola fits that badly, but a Pade approximant of h fits well.
Each Taylor term of h takes one back substitution. As in objective.py, with X(t) = sum X_k t^k:

    h_k = 2 <D, E X_{k+1} C'> + <D, left D C X_k C'>,    or <D, T[D]> for the second term at k = 0
    X_{k+1} = FORWARD(-B D Z_k' - Z_k D'B' + B D Y_{k-1} D'B')

Z_0 = Z, and later Z_k = X_k C' (times Ac in discrete time). Y_0 = V in continuous time, where later
Y_k are zero; in discrete time Y_0 = CXC' + V and Y_k = C X_k C'.
"""

import math

import numpy as np

from lqbr_control.kernels.jit import compiled, compiled_allocating
from lqbr_control.linear.dense import assign, inner, multiply
from lqbr_control.linear.lyapunov import FORWARD, substitute
from lqbr_control.linear.objective import PROBE, SOURCE, GainExpansion

TERMS = 6
# The lengths that are tried form a geometric series, which includes 1.
SHORTEST = 2.0**-6
LONGEST = 2.0**8
SPACING = 2.0**0.25


@compiled_allocating
def taylor_terms(
    expansion: GainExpansion, model: int, discrete: bool, D: np.ndarray, h: np.ndarray
) -> None:
    """Fill `h` with one model's weighted terms."""
    m, p = D.shape
    n = expansion.L.shape[2]
    L = expansion.L[model, FORWARD]
    source = expansion.ports[model, FORWARD, SOURCE]
    probe = expansion.ports[model, FORWARD, PROBE]
    # The temporaries are cut from few arrays, since allocating would outlast a small design.
    rows, squares = np.empty((4, p, n)), np.empty((3, p, p))
    DB, DE, Zt, CX = rows[0], rows[1], rows[2], rows[3]
    C = probe[m:]
    curvature, Y, CXC = squares[0], squares[1], squares[2]
    X, weighted = np.empty((n, n)), np.empty((m, p))
    multiply(DB, 0.0, 1.0, D, True, source[:m], False)
    multiply(DE, 0.0, 2.0 * expansion.weights[model], D, True, probe[:m], False)
    assign(Zt, 1.0, source[m:])
    carried = 0.0
    for term in range(2 * model + 1, 2 * model - 1, -1):
        multiply(weighted, 0.0, 1.0, expansion.left[term], False, D, False)
        multiply(curvature, 0.0, 1.0, D, True, weighted, False)
        carried += inner(curvature, expansion.right[term])
    assign(Y, 1.0, expansion.right[2 * model if discrete else 2 * model + 1])
    for k in range(h.shape[0]):
        if k == 1 or (discrete and k > 1):
            multiply(Zt, 1.0, -0.5, Y, False, DB, False)
            assign(Y, 1.0, CXC)
        multiply(X, 0.0, -1.0, DB, True, Zt, False)
        substitute(L, X)
        multiply(CX, 0.0, 1.0, C, False, X, False)
        multiply(CXC, 0.0, 1.0, CX, False, C, True)
        h[k] = carried + inner(DE, CX)
        carried = inner(curvature, CXC)
        assign(Zt, math.sqrt(0.5) if discrete else 1.0, CX)
        if discrete:  # in the Cayley map's coordinates, Ac acts as (I + L) / sqrt(2)
            multiply(Zt, 1.0, math.sqrt(0.5), CX, False, L, True)


@compiled
def _to_fraction(series: np.ndarray, divisor: np.ndarray, a: np.ndarray) -> None:
    """Fill `a` so that the series is a0 / (1 + a1 t / (1 + a2 t / ...)), by Viskovatov's method."""
    count = a.shape[0]
    for k in range(count):
        a[k] = 0.0
        divisor[k] = 1.0 if k == 0 else 0.0
    for k in range(count):
        # A fraction of lower order has matched every term.
        if series[0] == 0.0 or (k > 1 and abs(series[0]) < 1e-9 * abs(a[1])):
            return
        a[k] = series[0]
        for i in range(count - k - 1):
            divisor[i] = series[i] / a[k]
            series[i] = divisor[i + 1] - series[i + 1] / a[k]


@compiled
def _change(fractions: np.ndarray, derivative: float, t: float) -> float:
    """The estimate of J(K + tD) - J, or infinity past a pole."""
    total = derivative * t
    for model in range(fractions.shape[0]):
        denominator, numerator = 1.0, 1.0
        for k in range(fractions.shape[1] - 1, 0, -1):
            denominator, numerator = denominator + fractions[model, k] * t * numerator, denominator
        if not denominator > 0.0:
            return math.inf
        total += t * t * fractions[model, 0] * numerator / denominator
    return total


@compiled_allocating
def step_length(
    expansion: GainExpansion, discrete: bool, D: np.ndarray, cost: float, longest: float
) -> float:
    """The first minimum of the estimated cost along D, up to `longest`."""
    fractions, spare = np.empty((expansion.L.shape[0], TERMS)), np.empty((2, TERMS))
    for model in range(expansion.L.shape[0]):
        taylor_terms(expansion, model, discrete, D, spare[0])
        _to_fraction(spare[0], spare[1], fractions[model])
    derivative = inner(expansion.gradient, D)
    # The changes in cost at t / SPACING, t and t * SPACING are `before`, `best` and `after`.
    t = SHORTEST
    before, best = 0.0, _change(fractions, derivative, t)
    while t * SPACING < longest * 1.001:
        after = _change(fractions, derivative, t * SPACING)
        if not -cost < after < math.inf:
            return t / SPACING
        if after >= best:  # Take the vertex of the parabola through the three points.
            low, high = t - t / SPACING, t * SPACING - t
            fall, rise = max(before - best, 0.0) * high, (after - best) * low
            return t + 0.5 * (fall * high - rise * low) / (fall + rise) if fall > 0.0 else t
        t *= SPACING
        before, best = best, after
    return t
