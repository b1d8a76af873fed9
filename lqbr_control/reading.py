"""Reads a file that a user named."""

from pathlib import Path

from lqbr_control.errors import LqbrError


def read_limited(path: str | Path, what: str, max_bytes: int, refusal: type[LqbrError]) -> bytes:
    """Return a file's bytes, or raise `refusal` with a message that calls the file `what`.

    The size is found by reading, because a pipe has none to ask for beforehand.
    """
    try:
        with open(path, "rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise refusal(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(content) > max_bytes:
        raise refusal(f"The {what} {path} is over the limit of {max_bytes / 10**6:g} MB.")
    return content
