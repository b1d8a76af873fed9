"""A page and its parts, as HTML text."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib import resources
from pathlib import Path

import numpy as np

from lqbr_control.errors import ConfigError

MAX_CELLS = 60  # rows or columns of a matrix
POSITIVE_RGB = "31,111,235"
NEGATIVE_RGB = "230,110,20"


def write_page(
    path: str | Path, title: str, verdict: str, good: bool, parts: Iterable[str]
) -> None:
    """Write one file that needs no other. Its security policy lets only our own script run."""
    files = resources.files(__package__)
    style, script = (files.joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>{escape(title)}</title><style>{style}</style></head>
<body><header><h1>{escape(title)}</h1>
<span class="verdict {"good" if good else "bad"}">{escape(verdict)}</span></header>
<main>{"".join(parts)}</main><script>{script}</script></body></html>
"""
    try:
        Path(path).write_text(page, "utf-8", "replace")
    except OSError as error:
        raise ConfigError(f"Cannot write the report {path}: {error.strerror}.") from None


def section(title: str, about: str, *parts: str) -> str:
    if not any(parts):
        return ""
    return f"<section><h2>{escape(title)}</h2><p>{escape(about)}</p>{''.join(parts)}</section>"


def grid(parts: Iterable[str], kind: str = "grid") -> str:
    inside = "".join(parts)
    return f'<div class="{kind}">{inside}</div>' if inside else ""


def figures(values: Mapping[str, str]) -> str:
    items = (
        f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in values.items()
    )
    return f'<dl class="figures">{"".join(items)}</dl>'


def notes(lines: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f'<ul class="notes">{items}</ul>' if items else ""


def listing(title: str, text: str) -> str:
    return f"<details><summary>{escape(title)}</summary><pre>{escape(text)}</pre></details>"


def matrix(values: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> str:
    """Return a table whose cells are shaded by their size within the row, and coloured by sign."""
    shown = values[:MAX_CELLS, :MAX_CELLS]
    head = "".join(f"<th>{escape(name)}</th>" for name in columns[:MAX_CELLS])
    lines = [f"<tr><th></th>{head}</tr>"]
    for name, row in zip(rows, shown, strict=False):
        relative_sizes = np.nan_to_num(np.abs(row) / (np.abs(row).max(initial=0) or 1.0))
        cells = "".join(map(_cell, row, relative_sizes))
        lines.append(f"<tr><th>{escape(name)}</th>{cells}</tr>")
    cut = f"<p>The first {MAX_CELLS} rows and columns.</p>" if shown.size < values.size else ""
    return f'<div class="scroll"><table>{"".join(lines)}</table></div>{cut}'


def _cell(value: float, relative_size: float) -> str:
    colour = POSITIVE_RGB if value > 0 else NEGATIVE_RGB
    shown = value if relative_size > 1e-9 else 0  # Anything smaller is a rounding error.
    return f'<td style="background:rgba({colour},{0.4 * relative_size:.2f})">{shown:.4g}</td>'
