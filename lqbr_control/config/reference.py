"""Writes the parameter reference from the schema: `python -m lqbr_control.config.reference`."""

import math
from pathlib import Path

import yaml

from lqbr_control.config import schema
from lqbr_control.setting import Names, Numbers

PAGE = Path(__file__).resolve().parents[2] / "docs" / "parameters.md"
KINDS = {
    Numbers: "numbers",
    Names: "names",
    float: "number",
    int: "integer",
    bool: "boolean",
    bool | None: "boolean",
}
INTRODUCTION = """\
# Parameters

One ROS 2 parameter file configures a robot, for the nodes and for `lqbr` alike.
[Your robot](your_robot.md) describes the file, and [Tuning](tuning.md) says what to change first.

- **numbers** is one number or a list. A per-joint setting takes one number for each joint, or one for all.
- Units are given for a turning joint. For a slider, read m for rad and N for N m.
- A **live** setting may change while the nodes are active.

`python -m lqbr_control.config.reference` writes this page from the settings in the source.
"""  # noqa: E501
TABLE_HEAD = "| Setting | Takes | Default | Live | Meaning |\n|---|---|---|---|---|"


def reference() -> str:
    """Return the page's Markdown."""
    lines = [INTRODUCTION]
    for section, keys in schema.DECLARED.items():
        lines.append(f"## {section}\n\n{_preface(section, keys[0].owner)}\n")
        lines += [TABLE_HEAD, *map(_row, keys), ""]
    return "\n".join(lines)


def _preface(section: str, owner: str) -> str:
    if owner == "lqbr":
        return "Only the `lqbr` command reads these settings."
    preface = f"These are parameters of the `{owner}` node."
    if section in schema.MAX_GROUPS:
        preface += (
            f" The section holds up to {schema.MAX_GROUPS[section]} groups under names that you "
            f"choose.\nA {schema.ANY_GROUP} has up to {schema.MAX_NAME_LENGTH} ASCII letters, "
            "digits and underscores, and begins with a letter. A group cannot be added live."
        )
    return preface


def _row(key: schema.Key) -> str:
    cells = [
        f"`{key.name}`",
        _accepted_values(key),
        _default(key),
        "yes" if key.about.live else "",
        key.about.description.replace("|", "\\|"),
    ]
    return f"| {' | '.join(cells)} |"


def _accepted_values(key: schema.Key) -> str:
    spec = key.about
    text = ", ".join(f"`{choice}`" for choice in spec.choices) or KINDS.get(key.kind, "text")
    if math.isfinite(spec.minimum) and math.isfinite(spec.maximum):
        text += f", {spec.minimum:g} to {spec.maximum:g}"
    elif math.isfinite(spec.minimum):
        text += f", at least {spec.minimum:g}"
    elif math.isfinite(spec.maximum):
        text += f", at most {spec.maximum:g}"
    return f"{text} ({spec.unit})" if spec.unit else text


def _default(key: schema.Key) -> str:
    default = schema.plain(key.default)
    if key.about.required:
        return "required"
    if default in (None, "", []):
        return "empty"
    return f"`{yaml.safe_dump(default, default_flow_style=True).splitlines()[0]}`"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
