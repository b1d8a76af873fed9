"""Where files are: this package's own, and those that a configuration names."""

import contextlib
import datetime
import os
from pathlib import Path

import platformdirs

from lqbr_control.description.packages import PACKAGE, package_share
from lqbr_control.errors import ConfigError


def resolve_path(text: str, folder: Path) -> Path:
    """A path that is absolute, relative to `folder`, or a package:// or file:// address."""
    if text.startswith("package://"):
        package, _, inside = text.removeprefix("package://").partition("/")
        return package_share(package, folder) / inside
    return Path(os.path.normpath(folder / os.path.expanduser(text.removeprefix("file://"))))


def find_config(name: str) -> Path:
    """A configuration file, or the bundled one of that name."""
    if os.path.isfile(name) or Path(name).suffix:
        return Path(name)
    bundled = {path.stem: path for path in sorted(package_share(PACKAGE).glob("config/*.yaml"))}
    if name not in bundled:
        raise ConfigError(f"{name!r} is neither a file nor one of {', '.join(bundled)}.")
    return bundled[name]


def state_file(kind: str, suffix: str) -> Path:
    """A new name in the user's state folder, which sorts by time."""
    folder = platformdirs.user_state_path("lqbr_control")
    with contextlib.suppress(OSError):  # writing the file will say why
        folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{kind}-{datetime.datetime.now():%Y%m%d-%H%M%S-%f}{suffix}"
