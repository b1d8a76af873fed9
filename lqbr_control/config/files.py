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
NODES = {"*", "**", "watchdog", *(key.owner for key in schema.KEYS.values())}
WHERE = f"Ours go under `/**:`, or under {', '.join(sorted(NODES - {'*', '**'}))}."
PATH_KEYS = (
    "robot.urdf",
    "policy.file",
    "cost.end_policy",
)
# What ROS itself adds to a node's parameters, and so to a dump of them.
ROS_KEYS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a file, then apply overrides of the form key=value, the value in YAML."""
    return schema.changed(Config(), read_values(path) | parse_overrides(overrides))


def load_robot(config: Config) -> Robot:
    if not config.robot.urdf:
        raise ConfigError("robot.urdf is empty, which only the nodes allow: name the URDF file.")
    return config.robot.build(urdf.read_file(config.robot.urdf, config.robot.xacro_arguments))


def dump_config(config: Config) -> str:
    """A parameter file of what differs from the defaults."""
    sections: dict[str, dict[str, Any]] = {}
    for name, value in schema.non_default(config).items():
        section, field = name.split(".")
        sections.setdefault(section, {})[field] = value
    document = {"/**": {PARAMETERS: sections}}
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True)


def read_values(path: str | Path) -> dict[str, Any]:
    """The file's dotted keys for our nodes. A node's own section overrides the wildcards'."""
    content = read_limited(path, "configuration", MAX_BYTES, ConfigError)
    general: dict[str, Any] = {}
    specific: dict[str, Any] = {}
    ours = False
    for keys, value in _leaves(parse_yaml(content, str(path)), ()):
        if PARAMETERS not in keys[1:]:
            raise ConfigError(
                f"{path} is not a ROS 2 parameter file: {'.'.join(keys) or 'its content'} must "
                f"stand under a node's name, such as `/**:`, and then `{PARAMETERS}:`."
            )
        split = keys.index(PARAMETERS, 1)
        node, name = keys[split - 1].rsplit("/", 1)[-1], ".".join(keys[split + 1 :])
        if node not in NODES:
            if name in schema.KEYS:
                raise ConfigError(f"{path} gives {name} to the node {node!r}. {WHERE}")
            continue
        ours = True
        if name.startswith(ROS_KEYS) or (value is None and name in ("", *schema.SECTIONS)):
            continue
        if not name:
            raise ConfigError(f"In {path}, {PARAMETERS} must hold `key: value` lines.")
        values = general if "*" in node else specific
        value = schema.convert(schema.find(name), value)
        if values.setdefault(name, value) != value:
            raise ConfigError(f"{path} gives {name} two values, but the nodes share one: keep one.")
    if not ours:
        raise ConfigError(f"{path} has settings for none of our nodes. {WHERE}")
    return with_paths(general | specific, Path(path).resolve().parent)


def uses_sim_time(path: str | Path) -> bool:
    """Whether a file that `read_values` accepts sets ROS's own use_sim_time for our nodes."""
    leaves = _leaves(parse_yaml(Path(path).read_bytes(), str(path)), ())
    return any(
        keys[-1] == "use_sim_time" and value is True and keys[-3].rsplit("/", 1)[-1] in NODES
        for keys, value in leaves
    )


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    values = {}
    for override in overrides:
        name, equals, text = override.partition("=")
        if not equals:
            raise ConfigError(f"--set takes key=value, such as mpc.horizon=80, not {override!r}.")
        for keys, value in _leaves(parse_yaml(text, f"--set {name}"), (name.strip(),)):
            values[".".join(keys)] = value
    return with_paths(values, Path.cwd())


def with_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The same values, with each file's name made absolute from that folder."""
    texts = {key: schema.convert(schema.KEYS[key], values.get(key)) for key in PATH_KEYS}
    return values | {key: str(resolve_path(text, folder)) for key, text in texts.items() if text}


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if len(keys) > MAX_DEPTH:
        raise ConfigError(f"{'.'.join(keys[:4])} nests deeper than {MAX_DEPTH} levels.")
    if not isinstance(value, dict) or not value:
        yield keys, None if value == {} else value
        return
    for key, inner in value.items():
        yield from _leaves(inner, (*keys, str(key)))
