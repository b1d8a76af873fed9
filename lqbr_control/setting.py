"""Declares a setting once, for file validation, ROS parameters and the reference alike."""

import math
from dataclasses import dataclass, field
from typing import Any

Numbers = tuple[float, ...]  # written as a list, or as one number for all joints
Names = tuple[str, ...]


@dataclass(frozen=True)
class SettingSpec:
    """A setting's description, its unit and the values that it accepts."""

    description: str
    unit: str = ""
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: tuple[str, ...] = ()
    live: bool = False  # whether it may change while the nodes are active
    required: bool = False  # whether every named group must state it


@dataclass(frozen=True)
class NamedGroup:
    """The base of a set of settings that the user repeats under names, as in `tasks.NAME`."""

    name: str


def setting(default: Any, description: str, unit: str = "", **spec: Any) -> Any:
    """Declare a setting, as a field of the frozen dataclass that is its section."""
    return field(default=default, metadata={"about": SettingSpec(description, unit, **spec)})


def live(default: Any, description: str, unit: str = "", **spec: Any) -> Any:
    """Declare a setting that may change while the nodes are active."""
    return setting(default, description, unit, live=True, **spec)


def section(kind: type, owner: str) -> Any:
    """Declare a section, whose settings are ROS parameters of the node `owner`."""
    return field(default_factory=kind, metadata={"kind": kind, "owner": owner})


def named_groups(kind: type[NamedGroup], owner: str, max_groups: int) -> Any:
    """Declare a section that holds a tuple of groups of that kind, sorted by name."""
    return field(default=(), metadata={"kind": kind, "owner": owner, "max_groups": max_groups})
