"""Expands xacro.

A xacro file is a program, and the library that runs it keeps global state. So it runs in a process
of its own, this module's `_expand_here`, where a runaway macro can be stopped.
"""

import resource
import subprocess
import sys
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path

from lqbr_control.description.packages import package_share
from lqbr_control.errors import ConfigError, ModelError

MAX_SECONDS = 20
MAX_MEMORY = 2_000_000_000  # bytes


def has_macros(robot: ET.Element) -> bool:
    """Whether a description holds xacro's tags, or its substitutions in an element that we read.

    Plain URDFs leave `$(find ...)` in mesh paths and plugins, so those do not count.
    """
    if any(element.tag.startswith("xacro:") for element in robot.iter()):
        return True
    paths = "link", "link/inertial//", "joint", "joint//"
    elements = (element for path in paths for element in robot.findall(path))
    values = (value for element in elements for value in element.attrib.values())
    return any("${" in value or "$(" in value for value in values)


def expand(path: Path, arguments: Sequence[str]) -> bytes:
    """The URDF that the file makes of these arguments, each of the form name:=value."""
    for argument in arguments:
        if ":=" not in argument:
            raise ModelError(f"A xacro argument has the form name:=value, not {argument!r}.")
    command = [sys.executable, "-X", "utf8", "-m", __name__, str(path.absolute()), *arguments]
    root = Path(__file__).parents[2]  # `-m` looks in the working directory first
    try:
        done = subprocess.run(command, capture_output=True, timeout=MAX_SECONDS, cwd=root)
    except subprocess.TimeoutExpired:
        raise ModelError(f"xacro ran over the limit of {MAX_SECONDS} s on {path}.") from None
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())[-600:]
        raise ModelError(f"xacro cannot expand {path}: {cause}")
    return done.stdout


def _expand_here(path: str, *arguments: str) -> None:
    """Write the URDF to standard output, or exit with the reason why there is none."""
    import xacro
    from xacro import substitution_args

    stated = dict(text.split(":=", 1) for text in arguments)
    used: set[str] = set()
    missing_packages: dict[str, str] = {}  # the error for each, by the address that stands for it

    def find(package: str) -> str:
        try:
            return str(package_share(package, Path(path).parent))
        except ConfigError as error:  # harmless in the path of a mesh or a plugin's file
            missing_packages[f"package://{package}/"] = str(error)
            return f"package://{package}"

    def argument(name: str, args: dict[str, str]) -> str:
        if name not in args:
            sys.exit(f"it needs an argument: give {name}:=VALUE in robot.xacro_arguments.")
        used.add(name)
        return args[name]

    # xacro's lookups need a sourced ROS install, and ignore a misspelt argument. It has no public
    # way to replace them.
    substitution_args._eval_find = substitution_args._eval_dict["find"] = find
    substitution_args._eval_arg = argument
    mappings = dict(stated)  # xacro adds each declared argument's default
    output = sys.stdout
    sys.stdout = sys.stderr  # macros may print
    try:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
        text = xacro.process_file(path, mappings=mappings).toxml()
    except Exception as error:  # an expression in a macro can raise anything
        for address, cause in missing_packages.items():
            if address in str(error):
                sys.exit(cause)
        sys.exit(str(error) or type(error).__name__)
    declared = (mappings.keys() - stated.keys()) | used
    sources = "".join(Path(name).read_text() for name in (path, *xacro.all_includes))
    for name in stated.keys() - used:
        if f'"{name}"' not in sources and f"'{name}'" not in sources:
            sys.exit(f"it has no argument {name!r}, only: {', '.join(sorted(declared)) or 'none'}.")
    output.write(text)


if __name__ == "__main__":
    _expand_here(*sys.argv[1:])
