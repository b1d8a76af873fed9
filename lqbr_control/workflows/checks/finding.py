"""One thing that a check found."""

from typing import Literal, NamedTuple

from lqbr_control.workflows.starter.draft import listed

Level = Literal["error", "warning", "ok"]


class Finding(NamedTuple):
    level: Level
    topic: str
    message: str


def names(items: list[str]) -> str:
    return listed([repr(item) for item in items])
