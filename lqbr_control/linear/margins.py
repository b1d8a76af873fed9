"""Classical stability margins at the plant's inputs, one loop at a time.

With the other loops closed, input i has the complementary sensitivity T(s) = f inv(sI - Ac) b. Its
gain can be scaled to 1 - 1/T where T(jw) is real, and its loop gain is one where Re T(jw) = 1/2.
Both sets of frequencies are zeros of T(s) -/+ T(-s), so no grid can miss a narrow resonance.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import linalg


@dataclass(frozen=True)
class Margins:
    """What any one input can suffer, in every model, before the loop goes unstable."""

    gain: tuple[float, float]  # the least and greatest factors; (0, inf) if there is no limit
    phase: float  # degrees of lag or lead
    delay: float  # seconds, or steps if the period is unknown


NO_MARGINS = Margins((1.0, 1.0), 0.0, 0.0)


def worst_margins(margins: Iterable[Margins]) -> Margins:
    each = list(margins)
    return Margins(
        (max(one.gain[0] for one in each), min(one.gain[1] for one in each)),
        min(one.phase for one in each),
        min(one.delay for one in each),
    )


def loop_margins(loop: np.ndarray, b: np.ndarray, f: np.ndarray, dt: float) -> Margins:
    """The margins of the input u = -f x, which enters the stable `loop` through b."""
    n, d = len(loop), 0.0
    system = linalg.matrix_balance(np.block([[loop, b[:, None]], [f, 0.0]]), permute=False)[0]
    A, b, f = system[:n, :n], system[:n, n], system[n, :n]
    if dt:  # z = (1 + s) / (1 - s) maps the unit circle to the imaginary axis
        G = np.linalg.inv(A + np.eye(n))
        A, b, f, d = np.eye(n) - 2 * G, G @ b, 2 * f @ G, -f @ G @ b

    def crossings(sign: float, constant: float) -> list[tuple[float, complex]]:
        """Each (w, T(jw)) at which T(jw) + sign T(-jw) = constant."""
        pencil = linalg.block_diag(A, -A, (1 + sign) * d - constant)
        pencil[:-1, -1], pencil[-1, :-1] = np.concatenate([b, b]), np.concatenate([f, -sign * f])
        zeros = linalg.eigvals(pencil, np.diag([1.0] * (2 * n) + [0.0]))
        zeros = zeros[np.isfinite(zeros)]
        on_axis = zeros.imag[(zeros.imag > 0) & (abs(zeros.real) <= 1e-6 * abs(zeros))]
        return [(w, f @ np.linalg.solve(1j * w * np.eye(n) - A, b) + d) for w in on_axis]

    real = [T.real for _, T in crossings(-1.0, 0.0) if abs(T.imag) <= 1e-4 * abs(T)]
    real += [d - f @ np.linalg.solve(A, b), d]  # at zero and infinite frequency
    factors = [float(1 - 1 / T) for T in real if abs(T) > 1e-9]
    lowest = max((k for k in factors if 1e-9 < k < 1), default=0.0)
    highest = min((k for k in factors if k > 1), default=math.inf)

    phase = delay = math.inf
    for w, T in crossings(1.0, 1.0):
        lag = float(np.angle(T / (T - 1))) % math.tau  # that turns the loop gain T / (1 - T) to -1
        phase = min(phase, math.degrees(min(lag, math.tau - lag)))
        delay = min(delay, lag / float(2 * math.atan(w) / dt if dt else w))
    return Margins((lowest, highest), phase, delay)
