"""Locates the bundled configurations, the files that one names, and the state folder."""

import contextlib
import datetime
import os
from pathlib import Path

import platformdirs

from lqbr_control.description.packages import PACKAGE, package_share
from lqbr_control.errors import ConfigError


def resolve_path(text: str, folder: Path) -> Path:
    """Resolve a package:// or file:// address, or a path that may be relative to `folder`."""
    if text.startswith("package://"):
        package, _, inside = text.removeprefix("package://").partition("/")
        return package_share(package, folder) / inside
    return Path(os.path.normpath(folder / os.path.expanduser(text.removeprefix("file://"))))


def find_config(name: str) -> Path:
    """Return the path of a configuration file, or of the bundled one with that name."""
    if os.path.isfile(name) or Path(name).suffix:
        return Path(name)
    bundled = {path.stem: path for path in sorted(package_share(PACKAGE).glob("config/*.yaml"))}
    if name not in bundled:
        raise ConfigError(f"{name!r} is neither a file nor one of {', '.join(bundled)}.")
    return bundled[name]


def state_file(kind: str, suffix: str) -> Path:
    """Return a new path in the user's state folder. The names sort by time."""
    folder = platformdirs.user_state_path("lqbr_control")
    with contextlib.suppress(OSError):  # Writing the file will report the cause.
        folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{kind}-{datetime.datetime.now():%Y%m%d-%H%M%S-%f}{suffix}"
