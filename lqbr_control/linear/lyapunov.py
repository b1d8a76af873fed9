"""Both Lyapunov equations of a closed loop Ac, from one Schur form.

              discrete               continuous
    FORWARD   X = Ac X Ac' + M       Ac X + X Ac' + M = 0
    ADJOINT   P = Ac' P Ac + M       Ac' P + P Ac + M = 0

Each becomes L Y + Y L' + into M into' = 0, with L lower quasi-triangular and the solution
back' Y back. A discrete loop first goes through the Cayley map inv(Ac + I) (Ac - I).
"""

import math

import numpy as np

from lqbr_control.kernels.jit import compiled, compiled_allocating
from lqbr_control.linear.dense import assign, fortran, multiply

FORWARD = 0
ADJOINT = 1
SCALE_ONLY = ord("S")
WITH_VECTORS = ord("V")
UNSORTED = ord("N")
WORK_ROWS = 64  # dgees gets this much workspace per state, which lets it work in blocks
# A pole this near the boundary, relative to the fastest pole, cannot be told from one on it.
STABILITY_MARGIN = 1e-11


@compiled_allocating
def factorize(
    loop: np.ndarray, discrete: bool, L: np.ndarray, into: np.ndarray, back: np.ndarray
) -> bool:
    """Fill L, into and back, each (2, n, n), and say if `loop` is stable. It is overwritten."""
    n = loop.shape[0]
    T, vectors = L[FORWARD], back[FORWARD]
    spare, integers = np.empty((3 + WORK_ROWS, n)), np.empty((3, n), np.int32)
    scale, real, imaginary, work = spare[0], spare[1], spare[2], spare[3:]
    info, unused, pivots = integers[0], integers[1], integers[2]
    for i in range(n):
        for j in range(n):
            if not math.isfinite(loop[i, j]):
                return False
    # Balancing makes the accuracy independent of the states' units.
    fortran("dgebal", (SCALE_ONLY, n, loop, n, unused, pivots, scale, info))
    assign(T, 1.0, loop)
    if discrete:
        for i in range(n):
            T[i, i] -= 1.0
            loop[i, i] += 1.0
        fortran("dgesv", (n, n, loop, n, pivots, T, n, info))
        if info[0] != 0:
            return False
    # Fortran sees the transpose, so its upper Schur form is our lower one.
    fortran(
        "dgees",
        (WITH_VECTORS, UNSORTED, unused, n, T, n, unused, real, imaginary, vectors, n,
         work, work.size, pivots, info),
    )  # fmt: skip
    abscissa = -math.inf
    fastest = 1.0 if discrete else 0.0
    for i in range(n):
        abscissa = max(abscissa, real[i])
        fastest = max(fastest, abs(real[i]) + abs(imaginary[i]))
    if info[0] != 0 or not abscissa < -STABILITY_MARGIN * fastest:
        return False

    # Reversing the coordinates makes T' lower quasi-triangular too.
    for i in range(n):
        mirror = n - 1 - i
        for j in range(n):
            entry = vectors[i, j]
            L[ADJOINT, i, j] = T[n - 1 - j, mirror]
            into[FORWARD, i, j] = back[ADJOINT, mirror, j] = entry * scale[j]
            into[ADJOINT, mirror, j] = back[FORWARD, i, j] = entry / scale[j]
    if discrete:
        # The Cayley map turns M into G M G', with G = sqrt(2) inv(Ac + I) = (I - L) / sqrt(2).
        for side in range(2):
            assign(loop, math.sqrt(0.5), into[side])
            assign(into[side], 1.0, loop)
            multiply(into[side], 1.0, -1.0, L[side], False, loop, False)
    return True


@compiled
def substitute(L: np.ndarray, Y: np.ndarray) -> None:
    """Overwrite Y, which holds M, with the solution of L Y + Y L' + M + M' = 0.

    This is the back substitution of Bartels and Stewart. It solves in turn for each block of rows
    i to I and columns j to J. A complex pair of poles has I = i + 1, and a real pole has I = i.
    """
    n = L.shape[0]
    i = 0
    while i < n:
        I = i + 1 if i + 1 < n and L[i, i + 1] != 0.0 else i  # noqa: E741
        a, d = L[i, i], L[I, I]
        b, c = (L[i, I], L[I, i]) if i < I else (0.0, 0.0)
        j = 0
        while j <= i:
            J = j + 1 if j + 1 < n and L[j, j + 1] != 0.0 else j
            r00 = Y[i, j] + Y[j, i]
            if i == I and j == J:
                for k in range(j):
                    r00 += L[j, k] * Y[i, k]
                for k in range(i):
                    r00 += L[i, k] * Y[j, k]
                Y[i, j] = Y[j, i] = -r00 / (a + L[j, j])
                j += 1
                continue
            r01, r10, r11 = Y[i, J] + Y[J, i], Y[I, j] + Y[j, I], Y[I, J] + Y[J, I]
            for k in range(j):
                r00 += Y[i, k] * L[j, k]
                r01 += Y[i, k] * L[J, k]
                r10 += Y[I, k] * L[j, k]
                r11 += Y[I, k] * L[J, k]
            for k in range(i):
                r00 += L[i, k] * Y[j, k]
                r01 += L[i, k] * Y[J, k]
                r10 += L[I, k] * Y[j, k]
                r11 += L[I, k] * Y[J, k]
            e, h = L[j, j], L[J, J]
            f, g = (L[j, J], L[J, j]) if j < J else (0.0, 0.0)
            # For F Y + Y G' = -r with F = [a b; c d] and G = [e f; g h], Cayley-Hamilton gives
            # ((tr F + tr G) F + (det G - det F) I) Y = -(F r + r adjugate(G')).
            trace, gap = a + d + e + h, (e * h - f * g) - (a * d - b * c)
            m00, m01, m10, m11 = trace * a + gap, trace * b, trace * c, trace * d + gap
            s00, s01 = (a + h) * r00 + b * r10 - f * r01, (a + e) * r01 + b * r11 - g * r00
            s10, s11 = (d + h) * r10 + c * r00 - f * r11, (d + e) * r11 + c * r01 - g * r10
            inverse = -1.0 / (m00 * m11 - m01 * m10)
            Y[i, j] = Y[j, i] = inverse * (m11 * s00 - m01 * s10)
            Y[i, J] = Y[J, i] = inverse * (m11 * s01 - m01 * s11)
            Y[I, j] = Y[j, I] = inverse * (m00 * s10 - m10 * s00)
            Y[I, J] = Y[J, I] = inverse * (m00 * s11 - m10 * s01)
            j = J + 1
        i = I + 1


@compiled
def solve(
    L: np.ndarray, into: np.ndarray, back: np.ndarray, M: np.ndarray, work: np.ndarray
) -> None:
    """Overwrite M with the solution of one side's equation for (M + M') / 2. `work` is (n, n)."""
    multiply(work, 0.0, 0.5, into, False, M, False)
    multiply(M, 0.0, 1.0, work, False, into, True)
    substitute(L, M)
    multiply(work, 0.0, 1.0, M, False, back, False)
    multiply(M, 0.0, 1.0, back, True, work, False)
