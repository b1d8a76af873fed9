"""What a driver says of the joints."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class JointReading(NamedTuple):
    """The content of one joint state. It may name any of the joints, in any order."""

    names: Sequence[str]
    positions: Any  # a sequence of numbers, in rad or m
    velocities: Any  # likewise, or empty if the driver sends none
