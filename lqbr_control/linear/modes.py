"""The Hautus test for modes that the sensors cannot see, or that the inputs cannot reach."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from lqbr_control.linear.lyapunov import STABILITY_MARGIN

# A row of A that is smaller than this fraction of A's norm may be rounding, and is not magnified.
MIN_ROW_NORM = 1e-6


class Eigenmode(NamedTuple):
    """A pole and its eigenvector. It prints as "mode at 0.5 +/- 2j (mostly state 3)"."""

    pole: complex
    shape: np.ndarray

    @property
    def main_state(self) -> int:
        return int(abs(self.shape).argmax())

    def __str__(self) -> str:
        imaginary = f" +/- {abs(self.pole.imag):.4g}j" if self.pole.imag else ""
        return f"mode at {self.pole.real:.4g}{imaginary} (mostly state {self.main_state})"


def growth_rates(poles: np.ndarray, discrete: bool) -> np.ndarray:
    """Each pole's exponential rate, per step or per second. It is negative for a stable pole."""
    return np.log(np.maximum(abs(poles), 1e-300)) if discrete else poles.real


def hidden_mode(
    A: np.ndarray, C: np.ndarray, discrete: bool = False, tolerance: float = 1e-8
) -> Eigenmode | None:
    """A mode of A that is not stable and that y = C x does not show, or None if there is none.

    A mode is hidden if [A - pole I; C] is within `tolerance` of losing rank. For a mode that the
    inputs cannot reach, pass A' and B'.

    Scaling the states keeps the rank, so the mode must look hidden both in the caller's units and
    in balanced ones. Either alone can mislead: the caller's units may be far apart, and balancing
    shrinks a state without limit if it acts only through rounding, as an arm's last joint does.
    """
    balanced, (state_scale, _) = linalg.matrix_balance(A, permute=False, separate=True)
    poles = np.linalg.eigvals(balanced)
    margin = STABILITY_MARGIN * (np.linalg.norm(balanced, 1) or 1.0)
    not_stable = growth_rates(poles, discrete) > -margin
    for pole in np.unique(poles[not_stable & (poles.imag >= 0)]):
        if _null_direction(balanced, C * state_scale, pole, tolerance) is None:
            continue
        if (shape := _null_direction(A, C, pole, tolerance)) is not None:
            return Eigenmode(complex(pole), shape)
    return None


def _null_direction(
    A: np.ndarray, C: np.ndarray, pole: complex, tolerance: float
) -> np.ndarray | None:
    """A unit vector that [A - pole I; C] all but annuls, if there is one.

    Each row is scaled by its own size. Dividing all of A by its norm would let one stiff state make
    every slow mode look hidden.
    """
    min_norm = MIN_ROW_NORM * (np.linalg.norm(A, 1) or 1.0)
    row_norms = np.maximum(abs(A).sum(axis=1) + abs(pole), min_norm)
    dynamics = (A - pole * np.eye(len(A))) / row_norms[:, None]
    stacked = np.vstack([dynamics, _row_basis(C, tolerance)])
    _, singular_values, directions = np.linalg.svd(stacked, full_matrices=False)
    return directions[-1] if singular_values[-1] <= tolerance else None


def _row_basis(rows: np.ndarray, tolerance: float) -> np.ndarray:
    """Orthonormal rows with the same span, whatever the size of each of these."""
    rows = rows[rows.any(axis=1)]
    if not len(rows):
        return rows
    return linalg.orth(rows.T / np.linalg.norm(rows, axis=1), rcond=tolerance).T
