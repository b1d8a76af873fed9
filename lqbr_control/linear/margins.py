"""Classical stability margins at the plant's inputs.

With the other loops closed, an input has the complementary sensitivity T(s) = f inv(sI - Ac) b. Its
gain can be scaled to 1 - 1/T where T(jw) is real, and its loop gain is one where Re T(jw) = 1/2.
Both sets of frequencies are zeros of T(s) -/+ T(-s), so no grid can miss a narrow resonance.

For a delay of several inputs at once, T is a matrix, and its eigenvalues play the same part.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy  # Its subpackages load on first use, which spares every node the slow `optimize`.
from scipy import linalg

MAX_GROWTH = 1e-6  # 1/s: `delay_margin` takes a loop that grows no faster to be stable
GRID_POINTS = 400  # frequencies between which the crossovers of several inputs are sought


@dataclass(frozen=True)
class Margins:
    """What any one input can suffer, in every model, before the loop goes unstable."""

    gain: tuple[float, float]  # the minimum and maximum factors; (0, inf) if there is no limit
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
    """The margins of the one input u = -f x, which enters the stable `loop` through b."""
    T = _ComplementarySensitivity(loop, b[:, None], f[None], dt)
    responses = [T(w).item() for w in T.zeros(-1.0, 0.0)]
    real = [value.real for value in responses if abs(value.imag) <= 1e-4 * abs(value)]
    real += [T(0.0).item().real, T.D.item()]  # T is also real at zero and infinite frequency.
    factors = [float(1 - 1 / value) for value in real if abs(value) > 1e-9]
    lowest = max((factor for factor in factors if 1e-9 < factor < 1), default=0.0)
    highest = min((factor for factor in factors if factor > 1), default=math.inf)
    return Margins((lowest, highest), *T.phase_and_delay_margins())


def delay_margin(A: np.ndarray, B: np.ndarray, K: np.ndarray) -> float:
    """The delay [s] of all inputs at once that u = -K x survives on dx/dt = A x + B u.

    It is 0 if the loop is unstable without delay, and infinite if no delay makes it so.
    """
    loop = A - B @ K
    if np.linalg.eigvals(loop).real.max() > MAX_GROWTH:
        return 0.0
    _, delay = _ComplementarySensitivity(loop, B, K, 0.0).phase_and_delay_margins()
    return delay


class _ComplementarySensitivity:
    """T(s) = C inv(sI - A) B + D. A discrete loop is first mapped by z = (1 + s) / (1 - s)."""

    def __init__(self, loop: np.ndarray, B: np.ndarray, F: np.ndarray, dt: float) -> None:
        n, m = B.shape
        self.dt = dt
        self.D = np.zeros((m, m))
        system, _ = linalg.matrix_balance(np.block([[loop, B], [F, self.D]]), permute=False)
        self.A, self.B, self.C = system[:n, :n], system[:n, n:], system[n:, :n]
        if dt:
            G = np.linalg.inv(self.A + np.eye(n))
            self.D = -self.C @ G @ self.B
            self.A, self.B, self.C = np.eye(n) - 2 * G, G @ self.B, 2 * self.C @ G

    def __call__(self, w: float) -> np.ndarray:
        return self.C @ np.linalg.solve(1j * w * np.eye(len(self.A)) - self.A, self.B) + self.D

    def zeros(self, sign: float, constant: float) -> np.ndarray:
        """Each w > 0 at which T(jw) + sign T(-jw)' - constant I is singular."""
        n, m = self.B.shape
        pencil = linalg.block_diag(
            self.A, -self.A.T, self.D + sign * self.D.T - constant * np.eye(m)
        )
        pencil[:-m, -m:] = np.vstack([self.B, self.C.T])
        pencil[-m:, :-m] = np.hstack([self.C, -sign * self.B.T])
        zeros = linalg.eigvals(pencil, linalg.block_diag(np.eye(2 * n), np.zeros((m, m))))
        zeros = zeros[np.isfinite(zeros)]
        return zeros.imag[(zeros.imag > 0) & (abs(zeros.real) <= 1e-6 * abs(zeros))]

    def phase_and_delay_margins(self) -> tuple[float, float]:
        """In degrees, and in seconds."""
        phase = delay = math.inf
        for w in self._crossovers():
            values = np.linalg.eigvals(self(w))
            value = values[abs(values.real - 0.5).argmin()]
            # This lag turns the loop gain T / (1 - T) into -1.
            lag = float(np.angle(value / (value - 1))) % math.tau
            frequency = 2 * math.atan(w) / self.dt if self.dt else w
            phase = min(phase, math.degrees(min(lag, math.tau - lag)))
            delay = min(delay, lag / float(frequency))
        return phase, delay

    def _crossovers(self) -> list[float]:
        """Each w at which an eigenvalue of T(jw) has the real part 1/2."""
        zeros = self.zeros(1.0, 1.0)
        if len(self.D) == 1 or not len(zeros):
            return zeros.tolist()
        # With several inputs, these zeros only bound the crossovers from above. The grid includes
        # the closed loop's resonances, which its other points could step over.
        resonances = np.linalg.eigvals(self.A).imag
        grid = np.geomspace(1e-3 * zeros.min(), 1.01 * zeros.max(), GRID_POINTS)
        grid = np.union1d(grid, resonances[resonances > grid[0]])

        def excess(w: float) -> np.ndarray:
            return np.sort(np.linalg.eigvals(self(w)).real) - 0.5

        signs = np.array([excess(w) > 0 for w in grid])
        return [
            scipy.optimize.brentq(lambda w, rank=rank: excess(w)[rank], grid[k], grid[k + 1])
            for k, rank in np.argwhere(signs[:-1] != signs[1:])
        ]
