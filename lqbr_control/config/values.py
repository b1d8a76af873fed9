"""Converts a value from YAML, JSON or ROS to the type that its setting declares."""

import contextlib
import math
import re
import reprlib
from typing import Any

from lqbr_control.errors import ConfigError
from lqbr_control.setting import Names, Numbers, SettingSpec

# A whole number may not start with 0, because ROS would read it as octal.
NUMBER = re.compile(
    r"[-+]?(0|[1-9]\d*|(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?|\.?inf)", re.IGNORECASE
)
EMPTY = (None, "")


def typed(name: str, kind: Any, spec: SettingSpec, value: Any) -> Any:
    """Return `value` as the type `kind`, or raise an error that names the setting."""
    if kind == Numbers:
        return tuple(_number(name, spec, item) for item in _items(value))
    if kind == Names:
        return tuple(_text(name, item) for item in _items(value))
    if kind is float:
        return _number(name, spec, value)
    if kind is int:
        number = _number(name, spec, value)
        if not number.is_integer():
            raise _refusal(name, "a whole number", value)
        return int(number)
    if kind == bool | None and value in EMPTY:
        return None
    if kind in (bool, bool | None):
        if not isinstance(value, bool):
            raise _refusal(name, "true or false", value)
        return value
    text = _text(name, "" if value is None else value)
    if spec.choices and text not in spec.choices:
        raise _refusal(name, f"one of {', '.join(spec.choices)}", value)
    return text


def _items(value: Any) -> list | tuple:
    if isinstance(value, list | tuple):
        return value
    return [] if value in EMPTY else [value]


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise _refusal(name, "text (quote it if it looks like a boolean)", value)
    return value


def _number(name: str, spec: SettingSpec, value: Any) -> float:
    number = math.nan
    if isinstance(value, str):  # Files give numbers as text, and ROS does so for 1e-3.
        if NUMBER.fullmatch(text := value.strip()):
            number = float(text.lower().replace(".inf", "inf"))
    elif not isinstance(value, bool):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = float(value)
    if math.isnan(number):
        raise _refusal(name, "numbers such as 10, 0.5 or 1e-3, and lists in [ ]", value)
    if not spec.minimum <= number <= spec.maximum:
        raise _refusal(name, f"values from {spec.minimum:g} to {spec.maximum:g}", value)
    return number


def _refusal(name: str, wanted: str, value: Any) -> ConfigError:
    found = "but it has no value" if value is None else f"not {reprlib.repr(value)}"
    return ConfigError(f"{name} takes {wanted}, {found}.")
