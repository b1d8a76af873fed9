"""The result of a check."""

from typing import Literal, NamedTuple

from lqbr_control.workflows.starter.draft import listed

Level = Literal["error", "warning", "ok"]


class Finding(NamedTuple):
    """One line of what `lqbr check` prints."""

    level: Level
    topic: str
    message: str


def quoted(names: list[str]) -> str:
    """Return the names of joints or links as a list in a sentence."""
    return listed([repr(name) for name in names])
