"""A configuration with a comment on each setting, and its text."""

import re
import sys
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from lqbr_control.config import schema
from lqbr_control.config.config import Config

GUESS = "GUESS"
WIDTH = 100  # characters per line of a comment
MAX_LISTED = 8  # names in one sentence
# Text of this form needs no quotes, unless YAML or ROS would read the word as another type.
PLAIN = re.compile(r"[A-Za-z_/][\w/.-]*", re.ASCII)
RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "nan", "infinity"}


@dataclass
class Draft:
    """A configuration under construction, with the comments that explain its settings."""

    values: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, list[str]] = field(default_factory=dict)
    guesses: list[str] = field(default_factory=list)

    def set(self, key: str, value: Any, comment: str = "") -> None:
        self.values[key] = value.tolist() if hasattr(value, "tolist") else value
        self.note(key, comment)

    def note(self, key: str, comment: str) -> None:
        """Comment on a setting. One that gets no value is written as a line to fill in."""
        comments = self.comments.setdefault(key, [])
        if comment:
            comments.append(comment)

    def guess(self, key: str, comment: str) -> None:
        """Mark a setting as one that the user must confirm."""
        self.note(key, f"{GUESS}: {comment}")
        self.guesses.append(f"{key}: {comment}")

    def config(self) -> Config:
        return schema.changed(Config(), self.values)

    def text(self, heading: str) -> str:
        """Return the parameter file, with its settings in the order of the reference."""
        lines = [*_comment(heading, ""), "/**:", "  ros__parameters:"]
        section, indent = "", 6 * " "
        for key in schema.KEYS.values():
            if key.name not in self.comments:
                continue
            if key.section != section:
                section = key.section
                lines.append(f"    {section}:")
            for comment in self.comments[key.name]:
                lines += _comment(comment, indent)
            if key.name in self.values:
                lines.append(f"{indent}{key.field}: {_yaml(self.values[key.name])}")
            else:
                lines.append(f"{indent}# {key.field}:")
        return "\n".join(lines)


def listed(names: list[str]) -> str:
    """Return names as a list in a sentence."""
    shown = ", ".join(names[:MAX_LISTED])
    return shown if len(names) <= MAX_LISTED else f"{shown} and {len(names) - MAX_LISTED} more"


def rounded(values: ArrayLike, digits: int = 2) -> np.ndarray:
    """Round to that many significant digits."""
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


def _comment(text: str, indent: str) -> list[str]:
    # A line break in a joint's name would otherwise end the comment, and begin a setting.
    printable = "".join(letter if letter.isprintable() else "?" for letter in text)
    start = f"{indent}# "
    return textwrap.wrap(printable, WIDTH, initial_indent=start, subsequent_indent=start)


def _yaml(value: Any) -> str:
    """Write a value on one line. ROS needs a decimal point in every number of a float list."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if not isinstance(value, str):
        return yaml.safe_dump(value).splitlines()[0]
    if PLAIN.fullmatch(value) and value.lower() not in RESERVED:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
