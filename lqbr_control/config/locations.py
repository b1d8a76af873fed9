"""Where files are: this package's own, and those that a configuration names."""

import os
import sys
from pathlib import Path

from lqbr_control.errors import ConfigError

PACKAGE = "lqbr_control"


def package_share(package: str) -> Path:
    """A ROS package's data: in a sourced workspace, or for ours, wherever this code came from."""
    prefixes = [*os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep), sys.prefix]
    folders = [Path(prefix, "share", package) for prefix in prefixes if prefix]
    if package == PACKAGE:
        checkout = Path(__file__).resolve().parents[2]
        folders = [checkout, *(up / "share" / package for up in checkout.parents), *folders]
    for folder in folders:
        if (folder / "package.xml").is_file():
            return folder
    raise ConfigError(f"Cannot find the ROS package {package!r}: source its workspace first.")


def resolve_path(text: str, folder: Path) -> Path:
    """A path that is absolute, relative to `folder`, or a package:// or file:// address."""
    if text.startswith("package://"):
        package, _, inside = text.removeprefix("package://").partition("/")
        return package_share(package) / inside
    return Path(os.path.normpath(folder / os.path.expanduser(text.removeprefix("file://"))))


def find_config(name: str) -> Path:
    """A configuration file, or the bundled one of that name."""
    if Path(name).is_file() or Path(name).suffix:
        return Path(name)
    bundled = {path.stem: path for path in sorted(package_share(PACKAGE).glob("config/*.yaml"))}
    if name not in bundled:
        raise ConfigError(f"{name!r} is neither a file nor one of {', '.join(bundled)}.")
    return bundled[name]
