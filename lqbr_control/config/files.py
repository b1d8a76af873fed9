"""Reads and writes configurations, which are ROS 2 parameter files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.locations import resolve_path
from lqbr_control.config.yaml_text import MAX_DEPTH, parse_yaml
from lqbr_control.description import urdf
from lqbr_control.errors import ConfigError
from lqbr_control.models.robot import Robot
from lqbr_control.reading import read_limited

MAX_BYTES = 1_000_000
PARAMETERS = "ros__parameters"
WILDCARDS = {"*", "**"}
OUR_NODES = {"watchdog", *(key.owner for key in schema.KEYS.values())}
NODES = OUR_NODES | WILDCARDS
WHERE = f"Put the settings under `/**:`, or under {', '.join(sorted(OUR_NODES))}."
PATH_KEYS = ("robot.urdf", "policy.file", "cost.end_policy")
# ROS itself adds these to a node's parameters, and so to a dump of them.
ROS_KEYS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a file, then apply overrides of the form key=value, where the value is YAML."""
    return schema.changed(Config(), read_values(path) | parse_overrides(overrides))


def load_robot(config: Config) -> Robot:
    if not config.robot.urdf:
        raise ConfigError("robot.urdf is empty, which only the nodes allow: name the URDF file.")
    return config.build_robot(urdf.read_file(config.robot.urdf, config.robot.xacro_arguments))


def dump_config(config: Config) -> str:
    """Return a parameter file with the settings that differ from the defaults."""
    sections: dict[str, Any] = {}
    for name, value in schema.non_default(config).items():
        key = schema.find(name)
        fields = sections.setdefault(key.section, {})
        if key.group:
            fields = fields.setdefault(key.group, {})
        fields[key.field] = value
    document = {"/**": {PARAMETERS: sections}}
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True)


def read_values(path: str | Path) -> dict[str, Any]:
    """Return the file's settings by dotted key. Those under a node override a wildcard's."""
    content = read_limited(path, "configuration", MAX_BYTES, ConfigError)
    for_all_nodes: dict[str, Any] = {}
    for_one_node: dict[str, Any] = {}
    mentions_our_nodes = False
    for node, name, value in _parameters(content, path):
        if node not in NODES:
            if _is_setting(name):
                raise ConfigError(f"{path} gives {name} to the node {node!r}. {WHERE}")
            continue
        mentions_our_nodes = True
        is_empty_section = value is None and name in ("", *schema.DECLARED)
        if is_empty_section or name.startswith(ROS_KEYS):
            continue
        if not name:
            raise ConfigError(f"In {path}, {PARAMETERS} must hold `key: value` lines.")
        values = for_all_nodes if node in WILDCARDS else for_one_node
        value = schema.convert(schema.find(name), value)
        if values.setdefault(name, value) != value:
            raise ConfigError(f"{path} gives {name} two values, but the nodes share one: keep one.")
    if not mentions_our_nodes:
        raise ConfigError(f"{path} has settings for none of our nodes. {WHERE}")
    return with_paths(for_all_nodes | for_one_node, Path(path).resolve().parent)


def uses_sim_time(path: str | Path) -> bool:
    """Whether a file that `read_values` accepts sets ROS's use_sim_time for our nodes."""
    return any(
        node in NODES and name == "use_sim_time" and value is True
        for node, name, value in _parameters(Path(path).read_bytes(), path)
    )


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """Return the settings of `--set` options by dotted key."""
    values = {}
    for override in overrides:
        name, equals, text = override.partition("=")
        if not equals:
            raise ConfigError(f"--set takes key=value, such as mpc.horizon=80, not {override!r}.")
        for keys, value in _leaves(parse_yaml(text, f"--set {name}"), (name.strip(),)):
            values[".".join(keys)] = value
    return with_paths(values, Path.cwd())


def with_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the same values, with each relative path made absolute from `folder`."""
    texts = {key: schema.convert(schema.KEYS[key], values.get(key)) for key in PATH_KEYS}
    return values | {key: str(resolve_path(text, folder)) for key, text in texts.items() if text}


def _is_setting(name: str) -> bool:
    try:
        schema.find(name)
    except ConfigError:
        return False
    return True


def _parameters(content: bytes, path: str | Path) -> Iterator[tuple[str, str, Any]]:
    """Yield each parameter of a file as its node (without a namespace), dotted key and value."""
    for keys, value in _leaves(parse_yaml(content, str(path)), ()):
        if PARAMETERS not in keys[1:]:
            raise ConfigError(
                f"{path} is not a ROS 2 parameter file: {'.'.join(keys) or 'its content'} must "
                f"stand under a node's name, such as `/**:`, and then `{PARAMETERS}:`."
            )
        level = keys.index(PARAMETERS, 1)
        node = keys[level - 1].rpartition("/")[2]
        yield node, ".".join(keys[level + 1 :]), value


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each value in nested mappings, with the keys that lead to it."""
    if len(keys) > MAX_DEPTH:
        raise ConfigError(f"{'.'.join(keys[:4])} nests deeper than {MAX_DEPTH} levels.")
    if not isinstance(value, dict) or not value:
        yield keys, None if value == {} else value
        return
    for key, inner in value.items():
        yield from _leaves(inner, (*keys, str(key)))
