"""What a parent launch file has set for the nodes that it includes. It needs no launch.

launch_ros keeps that in the launch configurations, where only its Node action reads it. That
action does not suit our processes: the settings decide which of them start, and a watchdog that is
started again must get the same command after the parent's group has ended.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from lqbr_control.config import schema
from lqbr_control.config.files import MAX_BYTES, OUR_NODES, PARAMETERS
from lqbr_control.config.yaml_text import parse_yaml
from lqbr_control.errors import ConfigError
from lqbr_control.reading import read_limited

WILDCARDS = {"*": r"/\w+", "**": r"(/\w+)*"}


class Inherited(NamedTuple):
    """Our nodes' share of a parent's namespace, remapping rules and parameters."""

    namespace: str  # absolute
    remappings: list[tuple[str, str]]
    overrides: list[str]  # settings, as key=value
    use_sim_time: bool


def inherited(configurations: Mapping[str, Any], namespace: str) -> Inherited:
    """Read the launch configurations for nodes in `namespace`, which may be relative."""
    if not namespace.startswith("/"):
        namespace = f"{configurations.get('ros_namespace') or ''}/{namespace}"
    namespace = "/" + namespace.strip("/")
    overrides, use_sim_time = [], False
    for name, value in _parameters(configurations.get("global_params", ()), namespace):
        section, _, field = name.partition(".")
        if name == "use_sim_time":
            use_sim_time = str(value).lower() == "true"
        # A parent's other parameters are meant for other nodes.
        elif section in schema.DECLARED and (field or isinstance(value, dict)):
            text = yaml.safe_dump(value, default_flow_style=True).removesuffix("\n...\n").strip()
            overrides.append(f"{name}={text}")
    return Inherited(namespace, list(configurations.get("ros_remaps", ())), overrides, use_sim_time)


def _parameters(entries: Any, namespace: str) -> Iterator[tuple[str, Any]]:
    """SetParameter leaves a name and a value, and SetParametersFromFile leaves a path."""
    nodes = [f"{namespace.rstrip('/')}/{node}" for node in OUR_NODES]
    for entry in entries:
        if isinstance(entry, tuple):
            yield entry
            continue
        content = read_limited(entry, "parameter file", MAX_BYTES, ConfigError)
        for pattern, values in _blocks(parse_yaml(content, entry), ""):
            if any(re.fullmatch(pattern, node) for node in nodes):
                yield from values.items()


def _blocks(document: Any, pattern: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each block of parameters, after a regular expression for the nodes that it is for."""
    for key, inner in document.items() if isinstance(document, dict) else ():
        if key != PARAMETERS:
            words = filter(None, key.split("/"))
            names = "".join(WILDCARDS.get(word, f"/{re.escape(word)}") for word in words)
            yield from _blocks(inner, pattern + names)
        elif isinstance(inner, dict):
            yield pattern, inner
