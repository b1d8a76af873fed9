"""One thing that a check found."""

from typing import Literal, NamedTuple

Level = Literal["error", "warning", "ok"]


class Finding(NamedTuple):
    level: Level
    topic: str
    message: str


def names(items: list[str]) -> str:
    return ", ".join(map(repr, items))
