"""Sets of models that cover the uncertain ranges evenly."""

import numpy as np

from lqbr_control.models.uncertainty import Uncertainty


def covering_thetas(uncertainty: Uncertainty, count: int) -> np.ndarray:
    """`count` rows of theta: the configured one, and then Sobol' points across the ranges.

    The points are not scrambled, so they are always the same. If nothing is uncertain, there is
    just the one empty row.
    """
    if not len(uncertainty):
        return uncertainty.start[None]
    from scipy.stats import qmc  # which is slow to import, and most robots never need

    points = qmc.Sobol(len(uncertainty), scramble=False).random_base2((count - 1).bit_length())
    # The sequence begins in a corner, and the configured model takes that point's place.
    return np.vstack([uncertainty.start, uncertainty.at(points[1:count])])
