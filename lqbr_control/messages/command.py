"""What a `ControlLoop` hands its user for the drive."""

from dataclasses import dataclass

import numpy as np

from lqbr_control.drives import Drive


@dataclass(frozen=True, slots=True)
class Command:
    """One command, in the order of `actuated_names`. What the drive does not take is None."""

    effort: np.ndarray | None = None
    position: np.ndarray | None = None
    velocity: np.ndarray | None = None
    stiffness: np.ndarray | None = None
    damping: np.ndarray | None = None

    @classmethod
    def of(cls, drive: Drive, numbers: np.ndarray) -> "Command":
        """Name the parts of a flat command."""
        return cls(**dict(zip(drive.interfaces, drive.split(numbers), strict=True)))

    def numbers(self, drive: Drive) -> np.ndarray:
        """The flat command, as `drives.py` lays it out."""
        return np.concatenate([getattr(self, interface) for interface in drive.interfaces])
