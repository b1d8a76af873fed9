"""A built-in policy structure, described by plain values that a file can hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from lqbr_control.errors import ProblemError

STRUCTURES = ("linear", "features", "local", "dynamic", "time_varying")
MAX_MEMORY = 64


@dataclass(frozen=True)
class Recipe:
    """The choice of a built-in structure and its options, from which a robot's policy is built."""

    structure: str = "linear"
    # State names such as "pole.position", or "position" or "velocity" for every joint's.
    # With none, the policy reads the whole state.
    sensors: Sequence[str] = ()
    # "decentralized", or 1 for each free gain, with a row per input and a column per sensor.
    mask: Sequence[Sequence[float]] | str | None = None
    memory: int | None = None  # states of `dynamic`; by default, as many as the robot has
    features: Sequence[str] = ()  # sets that `features` adds to the sensors' errors
    tune_effort: bool = False  # whether the feedforward may leave the effort that holds the goal

    def __post_init__(self) -> None:
        if self.structure not in STRUCTURES:
            raise ProblemError(
                f"No policy structure is named {self.structure!r}: use {', '.join(STRUCTURES)}."
            )
        for key in ("sensors", "features"):
            names = getattr(self, key)
            if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
                raise ProblemError(f"{key} takes a list of names, but is {names!r}.")
        if self.memory is not None:
            if self.structure != "dynamic":
                raise ProblemError(f"{self.structure} has no memory: use the dynamic structure.")
            if not (isinstance(self.memory, int) and 1 <= self.memory <= MAX_MEMORY):
                raise ProblemError(f"memory must be 1 to {MAX_MEMORY} states: got {self.memory!r}.")
        if self.features and self.structure != "features":
            raise ProblemError(f"{self.structure} takes no features: use the features structure.")
        if self.structure in ("local", "time_varying") and (self.sensors or self.mask is not None):
            raise ProblemError(
                f"{self.structure} reads the whole state: drop sensors and mask, or use linear."
            )
