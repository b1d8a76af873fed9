"""Declares a setting once, for file validation, ROS parameters and the reference alike."""

import math
from dataclasses import dataclass, field
from typing import Any

Numbers = tuple[float, ...]  # one number for all joints, or a list
Names = tuple[str, ...]


@dataclass(frozen=True)
class SettingSpec:
    description: str
    unit: str = ""
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: tuple[str, ...] = ()
    live: bool = False  # may change while the nodes are active


def setting(default: Any, description: str, unit: str = "", **about: Any) -> Any:
    """A field of a frozen dataclass, which is then one section of the configuration."""
    return field(default=default, metadata={"about": SettingSpec(description, unit, **about)})


def live(default: Any, description: str, unit: str = "", **about: Any) -> Any:
    return setting(default, description, unit, live=True, **about)


def section(kind: type, owner: str) -> Any:
    """A group of settings, and the node whose parameters they are."""
    return field(default_factory=kind, metadata={"owner": owner})
