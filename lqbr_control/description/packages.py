"""Finds a ROS package's files, whether or not its workspace has been built."""

import os
import sys
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

from lqbr_control.errors import ConfigError

PACKAGE = "lqbr_control"


def package_share(package: str, near: Path | None = None) -> Path:
    """A package's data: in a sourced workspace, or else in the source tree around `near`.

    This package's data is looked for beside this code first.
    """
    prefixes = [*os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep), sys.prefix]
    folders = [Path(prefix, "share", package) for prefix in prefixes if prefix]
    if package == PACKAGE:
        checkout = Path(__file__).resolve().parents[2]
        folders = [checkout, *(up / "share" / package for up in checkout.parents), *folders]
    for folder in folders:
        if os.path.isfile(folder / "package.xml"):
            return folder
    if near:
        for folder in _around(near.absolute(), package):
            if _declared_name(folder) == package:
                return folder
    raise ConfigError(f"Cannot find the ROS package {package!r}: source its workspace first.")


def _around(near: Path, package: str) -> Iterator[Path]:
    """The folders in which a source tree that holds `near` may keep the package."""
    for folder in (near, *near.parents):
        yield from (folder, folder / package, folder / "src" / package)


def _declared_name(folder: Path) -> str:
    """The name in the folder's package.xml, which a clone's folder need not bear."""
    try:
        return ET.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ET.ParseError, ValueError):
        return ""
