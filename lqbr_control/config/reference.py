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
[Your robot](your_robot.md) describes the file, and [Tuning](tuning.md) what to change first.

- **numbers** is one number or a list. A per-joint setting takes one number for all joints.
- Units are given for a turning joint. For a slider, read m for rad and N for N m.
- A **live** setting may change while the nodes are active.

`python -m lqbr_control.config.reference` writes this page from the settings in the source.
"""


def reference() -> str:
    lines = [INTRODUCTION]
    for section in schema.SECTIONS:
        keys = [key for key in schema.KEYS.values() if key.name.startswith(f"{section}.")]
        lines += [
            f"## {section}\n\nParameters of the `{keys[0].owner}` node.\n",
            "| Setting | Takes | Default | Live | Meaning |\n|---|---|---|---|---|",
            *map(_row, keys),
            "",
        ]
    return "\n".join(lines)


def _row(key: schema.Key) -> str:
    about, default = key.about, schema.plain(key.default)
    takes = ", ".join(f"`{choice}`" for choice in about.choices) or KINDS.get(key.kind, "text")
    if math.isfinite(about.minimum) and math.isfinite(about.maximum):
        takes += f", {about.minimum:g} to {about.maximum:g}"
    elif math.isfinite(about.minimum):
        takes += f", at least {about.minimum:g}"
    elif math.isfinite(about.maximum):
        takes += f", at most {about.maximum:g}"
    written = yaml.safe_dump(default, default_flow_style=True).splitlines()[0]
    cells = [
        f"`{key.name}`",
        takes + (f" ({about.unit})" if about.unit else ""),
        "empty" if default in (None, "", []) else f"`{written}`",
        "yes" if about.live else "",
        about.description.replace("|", "\\|"),
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
