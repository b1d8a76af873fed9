"""Errors for bad input. Each message names the cause and the way out."""

import math
from numbers import Integral
from typing import Any


class LqbrError(Exception):
    """Base of every error that the user can put right; `lqbr` prints it and exits 2."""


class ModelError(LqbrError, ValueError):
    """A robot description or plant cannot be used."""


class ConfigError(LqbrError, ValueError):
    """A setting, or the file that holds it, is wrong."""


class ProblemError(LqbrError, ValueError):
    """An optimization problem is malformed or has no solution."""


class PlanError(LqbrError, ValueError):
    """A plan or saved policy is malformed, or was made for another robot."""


def whole_number(name: str, value: Any, minimum: int = 0, maximum: float = math.inf) -> int:
    """Return the argument `name` as an int, or raise a ProblemError if it is out of range."""
    if not (isinstance(value, int | Integral) and minimum <= int(value) <= maximum):
        limit = f"of {minimum} or more" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise ProblemError(f"{name} must be a whole number {limit}: got {value!r}.")
    return int(value)
