"""Reads a file that a user named."""

from pathlib import Path

from lqbr_control.errors import LqbrError


def read_limited(path: str | Path, what: str, most: int, refusal: type[LqbrError]) -> bytes:
    """The file's bytes, if there are at most `most`. A pipe has no size to ask for beforehand."""
    try:
        with open(path, "rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise refusal(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(content) > most:
        raise refusal(f"The {what} {path} is over the limit of {most / 10**6:g} MB.")
    return content
