"""What a command found."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CommandResult:
    """A command's answer, as data and as text."""

    values: dict[str, Any]  # printed with --json
    text: str  # printed without it
    ok: bool = True  # the exit code is 1 if not
