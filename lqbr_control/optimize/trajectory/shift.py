"""Moves values that belong to the knots forward in time, as a receding horizon needs."""

import numpy as np

from lqbr_control.kernels.jit import compiled


@compiled
def shift_rows(rows: np.ndarray, count: int, shift: float) -> None:
    """Row k becomes the first `count` rows interpolated at k + shift. The last row is held."""
    whole = int(min(shift, count))
    fraction = min(shift, count) - whole
    for k in range(count):
        row = rows[k]
        before = rows[min(k + whole, count - 1)]
        after = rows[min(k + whole + 1, count - 1)]
        for i in range(row.size):
            row[i] = before[i] + fraction * (after[i] - before[i])
