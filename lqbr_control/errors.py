"""Errors for bad input. Each message names the cause and the way out."""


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
