"""What a `ControlLoop` hands its user for the drive."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Command:
    """One command, in the order of `actuated_names`. What the drive does not take is None."""

    effort: np.ndarray | None = None
    position: np.ndarray | None = None
    velocity: np.ndarray | None = None
    stiffness: np.ndarray | None = None
    damping: np.ndarray | None = None
