"""Finds, reads and changes settings by their dotted keys.

A key is SECTION.FIELD, such as `mpc.horizon`. In a section of named groups it is
SECTION.GROUP.FIELD, such as `tasks.left_hand.frame`, and the user chooses the groups' names.
"""

import dataclasses
import difflib
import re
import reprlib
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from lqbr_control.config.config import Config
from lqbr_control.config.values import typed
from lqbr_control.errors import ConfigError
from lqbr_control.setting import NamedGroup, SettingSpec

ANY_GROUP = "NAME"  # stands for a group's name in the reference and in messages
MAX_NAME_LENGTH = 32  # characters
# Such a name can also be a part of a ROS parameter's or topic's name.
GROUP_NAME = re.compile(rf"[A-Za-z][A-Za-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}")
MAX_QUOTED = 200  # characters of an unknown key that an error repeats


class Key(NamedTuple):
    """One setting: where it is in a configuration, its type and its declaration."""

    name: str  # the whole dotted key
    section: str
    group: str  # empty, unless the section holds named groups
    field: str
    kind: Any
    default: Any
    about: SettingSpec
    owner: str  # the node that has it as a ROS parameter

    def of(self, config: Config) -> Any:
        """Return its value in `config`, or None if that lacks its group."""
        settings = getattr(config, self.section)
        if self.group:
            settings = next((group for group in settings if group.name == self.group), None)
        return getattr(settings, self.field, None)

    def in_group(self, group: str) -> "Key":
        return self._replace(name=f"{self.section}.{group}.{self.field}", group=group)


def _declared_keys(section: dataclasses.Field) -> Iterator[Key]:
    settings_class = section.metadata["kind"]
    kinds = typing.get_type_hints(settings_class)
    for field in dataclasses.fields(settings_class):
        if "about" in field.metadata:  # A group's name is a field, but not a setting.
            key = Key(
                name=f"{section.name}.{field.name}",
                section=section.name,
                group="",
                field=field.name,
                kind=kinds[field.name],
                default=field.default,
                about=field.metadata["about"],
                owner=section.metadata["owner"],
            )
            yield key.in_group(ANY_GROUP) if section.name in MAX_GROUPS else key


_FIELDS = {section.name: section for section in dataclasses.fields(Config)}
# The sections that hold named groups, and how many each may hold.
MAX_GROUPS: dict[str, int] = {
    name: section.metadata["max_groups"]
    for name, section in _FIELDS.items()
    if "max_groups" in section.metadata
}
# The other sections, which hold their settings directly.
SECTIONS = tuple(name for name in _FIELDS if name not in MAX_GROUPS)
# Every section's keys. Those of a named group have ANY_GROUP for its name.
DECLARED = {name: tuple(_declared_keys(section)) for name, section in _FIELDS.items()}
# The keys that every configuration has. `keys_of` adds those of its named groups.
KEYS = {key.name: key for section in SECTIONS for key in DECLARED[section]}


def keys_of(config: Config) -> Iterator[Key]:
    """Yield the key of every setting in `config`, section by section."""
    for section, keys in DECLARED.items():
        if section in MAX_GROUPS:
            for group in getattr(config, section):
                yield from (key.in_group(group.name) for key in keys)
        else:
            yield from keys


def find(name: str) -> Key:
    """Return the key of that name, or raise an error that suggests the right one."""
    if name in KEYS:
        return KEYS[name]
    if name in SECTIONS:
        raise ConfigError(f"{name} is a section, which holds {_field_names(name)}.")
    section, *inside = name.split(".")
    if section in MAX_GROUPS:
        return _find_in_group(section, inside)
    raise _unknown(name, [key.name for keys in DECLARED.values() for key in keys])


def _find_in_group(section: str, inside: list[str]) -> Key:
    """`inside` holds the parts of the key that follow the section."""
    form = f"{section}.{ANY_GROUP}.FIELD, where FIELD is one of {_field_names(section)}"
    if len(inside) != 2:
        written = ".".join([section, *inside])[:MAX_QUOTED]
        raise ConfigError(f"{written} is not a setting: write {form}.")
    group, field = inside
    if not GROUP_NAME.fullmatch(group):
        raise ConfigError(
            f"{reprlib.repr(group)} cannot name a group in {section}: use up to {MAX_NAME_LENGTH} "
            "ASCII letters, digits and underscores, and begin with a letter."
        )
    for key in DECLARED[section]:
        if key.field == field:
            return key.in_group(group)
    raise ConfigError(f"No setting is named {section}.{group}.{field[:MAX_QUOTED]}: write {form}.")


def _field_names(section: str) -> str:
    return ", ".join(key.field for key in DECLARED[section])


def _unknown(name: str, known: list[str]) -> ConfigError:
    name = name[:MAX_QUOTED]
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    hint = f"Did you mean {close[0]}?" if close else "docs/parameters.md lists the settings."
    return ConfigError(f"No setting is named {name}. {hint}")


def convert(key: Key, value: Any) -> Any:
    """Return a value from YAML, JSON or ROS as the type that the setting declares."""
    return typed(key.name, key.kind, key.about, value)


def plain(value: Any) -> Any:
    """Return a setting's value as YAML, JSON and ROS take it. This undoes `convert`."""
    if not isinstance(value, tuple):
        return value
    if len(value) == 1 and isinstance(value[0], float):
        return value[0]
    return list(value)


def changed(config: Config, values: Mapping[str, Any]) -> Config:
    """Return `config` with these dotted keys set. One bad value refuses them all.

    A key that names a new group adds that group.
    """
    changes: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for name, value in values.items():
        key = find(name)
        changes[key.section][key.group][key.field] = convert(key, value)
    sections = {}
    for section, by_group in changes.items():
        old = getattr(config, section)
        if section in MAX_GROUPS:
            sections[section] = _changed_groups(section, old, by_group)
        else:
            sections[section] = dataclasses.replace(old, **by_group[""])
    return dataclasses.replace(config, **sections)


def _changed_groups(
    section: str, old: tuple[NamedGroup, ...], changes: Mapping[str, dict[str, Any]]
) -> Any:
    group_class = _FIELDS[section].metadata["kind"]
    groups = {group.name: group for group in old}
    for name, fields in changes.items():
        groups[name] = dataclasses.replace(groups.get(name) or group_class(name), **fields)
    if len(groups) > MAX_GROUPS[section]:
        raise ConfigError(
            f"{section} holds {len(groups)} groups, which is over the limit of "
            f"{MAX_GROUPS[section]}: remove some."
        )
    required = [key.field for key in DECLARED[section] if key.about.required]
    for name in changes:
        for field in required:
            if not getattr(groups[name], field):
                others = ", ".join(other for other in groups if other != name)
                hint = f", or correct the name (the other groups are {others})" if others else ""
                raise ConfigError(f"{section}.{name}.{field} is missing: state it{hint}.")
    return tuple(groups[name] for name in sorted(groups))


def structural_changes(old: Config, new: Config, names: Iterable[str]) -> list[str]:
    """Return those of the named settings that differ but cannot change live.

    That includes every setting of a group that `old` lacks, since a group cannot be added live.
    """

    def is_structural(key: Key) -> bool:
        in_new_group = bool(key.group) and key.of(old) is None
        return in_new_group or (not key.about.live and key.of(new) != key.of(old))

    return [name for name in names if is_structural(find(name))]


def non_default(config: Config) -> dict[str, Any]:
    """Return the dotted keys and plain values from which `changed` rebuilds `config`."""
    return {
        key.name: plain(key.of(config)) for key in keys_of(config) if key.of(config) != key.default
    }
