"""A configuration with a comment on each setting, and its text."""

import re
import sys
import textwrap
from dataclasses import dataclass, field
from typing import Any

import yaml

from lqbr_control.config import schema
from lqbr_control.config.config import Config

GUESS, WIDTH = "GUESS", 100
PLAIN = re.compile(r"[A-Za-z_/][\w/.-]*", re.ASCII)
BOOLEANS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "nan", "infinity"}


@dataclass
class Draft:
    values: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, list[str]] = field(default_factory=dict)  # a key with no value is left open
    guesses: list[str] = field(default_factory=list)

    def set(self, key: str, value: Any, comment: str = "") -> None:
        self.values[key] = value.tolist() if hasattr(value, "tolist") else value
        self.note(key, comment)

    def note(self, key: str, comment: str) -> None:
        self.comments.setdefault(key, []).extend([comment] if comment else [])

    def guess(self, key: str, comment: str) -> None:
        self.note(key, f"{GUESS}: {comment}")
        self.guesses.append(f"{key}: {comment}")

    def config(self) -> Config:
        return schema.changed(Config(), self.values)

    def text(self, heading: str) -> str:
        lines = [*_comment(heading, ""), "/**:", "  ros__parameters:"]
        section = ""
        for key in (key for key in schema.KEYS if key in self.comments):
            if not key.startswith(f"{section}."):
                section = key.split(".")[0]
                lines.append(f"    {section}:")
            for comment in self.comments[key]:
                lines += _comment(comment, 6 * " ")
            name = key.split(".")[1]
            known = key in self.values
            lines.append(
                f"      {name}: {_yaml(self.values[key])}" if known else f"      # {name}:"
            )
        return "\n".join(lines)


def listed(names: list[str]) -> str:
    shown = ", ".join(names[:8])
    return shown if len(names) <= 8 else f"{shown} and {len(names) - 8} more"


def _comment(text: str, indent: str) -> list[str]:
    # A line break in a joint's name would otherwise end the comment, and begin a setting.
    printable = "".join(c if c.isprintable() else "?" for c in text)
    start = f"{indent}# "
    return textwrap.wrap(printable, WIDTH, initial_indent=start, subsequent_indent=start)


def _yaml(value: Any) -> str:
    """On one line, and read alike by ROS, which wants a point in every number of a double list."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if not isinstance(value, str):
        return yaml.safe_dump(value).splitlines()[0]
    if PLAIN.fullmatch(value) and value.lower() not in BOOLEANS:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
