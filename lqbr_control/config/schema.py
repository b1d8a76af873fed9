"""Every setting by its dotted key, and the conversion of values as users and ROS write them."""

import contextlib
import dataclasses
import difflib
import math
import operator
import re
import reprlib
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError
from lqbr_control.setting import Names, Numbers, SettingSpec


class Key(NamedTuple):
    name: str
    kind: Any
    default: Any
    about: SettingSpec
    owner: str
    of: Callable[[Config], Any]


def _keys() -> Iterator[Key]:
    for section in dataclasses.fields(Config):
        kinds = typing.get_type_hints(section.type)
        for field in dataclasses.fields(section.type):  # type: ignore[arg-type]
            name, about = f"{section.name}.{field.name}", field.metadata["about"]
            kind, owner = kinds[field.name], section.metadata["owner"]
            yield Key(name, kind, field.default, about, owner, operator.attrgetter(name))


KEYS = {key.name: key for key in _keys()}
SECTIONS = tuple(section.name for section in dataclasses.fields(Config))
# A whole number may not start with 0, which ROS reads as octal.
NUMBER = re.compile(
    r"[-+]?(0|[1-9]\d*|(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?|\.?inf)", re.IGNORECASE
)


def changed(config: Config, values: Mapping[str, Any]) -> Config:
    """`config` with these dotted keys set. One bad value refuses them all."""
    sections: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        converted = convert(find(name), value)
        section, field = name.split(".")
        sections.setdefault(section, {})[field] = converted
    new = {name: dataclasses.replace(getattr(config, name), **sections[name]) for name in sections}
    return dataclasses.replace(config, **new)


def structural_changes(old: Config, new: Config, names: Iterable[str]) -> list[str]:
    """Those of the named settings that differ, and cannot change live."""
    return [k.name for k in map(find, names) if not k.about.live and k.of(new) != k.of(old)]


def plain(value: Any) -> Any:
    """A setting's value as YAML, JSON and ROS take it."""
    if isinstance(value, tuple):
        return value[0] if len(value) == 1 and isinstance(value[0], float) else list(value)
    return value


def non_default(config: Config) -> dict[str, Any]:
    return {k.name: plain(k.of(config)) for k in KEYS.values() if k.of(config) != k.default}


def find(name: str) -> Key:
    if name in KEYS:
        return KEYS[name]
    inside = [key.split(".")[1] for key in KEYS if key.startswith(f"{name}.")]
    if inside:
        raise ConfigError(f"{name} is a section, which holds {', '.join(inside)}.")
    close = difflib.get_close_matches(name[:200], KEYS, 1, 0.5)
    hint = f"Did you mean {close[0]}?" if close else "docs/parameters.md lists the settings."
    raise ConfigError(f"No setting is named {name[:200]}. {hint}")


def convert(key: Key, value: Any) -> Any:
    if key.kind in (Numbers, Names):
        items = value if isinstance(value, list | tuple) else [] if value in (None, "") else [value]
        return tuple(_text(key, i) if key.kind == Names else _number(key, i) for i in items)
    if key.kind is float:
        return _number(key, value)
    if key.kind is int:
        if not (number := _number(key, value)).is_integer():
            raise _refusal(key, "a whole number", value)
        return int(number)
    if key.kind in (bool, bool | None):
        if value in (None, "") and key.default is None:
            return None
        if not isinstance(value, bool):
            raise _refusal(key, "true or false", value)
        return value
    text = _text(key, "" if value is None else value)
    if key.about.choices and text not in key.about.choices:
        raise _refusal(key, f"one of {', '.join(key.about.choices)}", value)
    return text


def _text(key: Key, value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise _refusal(key, "text (quote it if it looks like a boolean)", value)
    return value


def _number(key: Key, value: Any) -> float:
    number, about = math.nan, key.about
    if isinstance(value, str):  # as from a file; ROS too hands over 1e-3 as text
        if NUMBER.fullmatch(text := value.strip()):
            number = float(text.lower().replace(".inf", "inf"))
    elif not isinstance(value, bool):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = float(value)
    if math.isnan(number):
        raise _refusal(key, "numbers such as 10, 0.5 or 1e-3, and lists in [ ]", value)
    if not about.minimum <= number <= about.maximum:
        raise _refusal(key, f"values from {about.minimum:g} to {about.maximum:g}", value)
    return number


def _refusal(key: Key, wanted: str, value: Any) -> ConfigError:
    found = "but it has no value" if value is None else f"not {reprlib.repr(value)}"
    return ConfigError(f"{key.name} takes {wanted}, {found}.")
