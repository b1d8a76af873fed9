"""The blocks of measured figures in the manual, and the Markdown that fills them.

A block lies between `<!-- begin NAME -->` and `<!-- end NAME -->`. The markers stand on lines of
their own around a table, or within one row of the README's table around a headline.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from lqbr_control.writing import whole_file

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "docs/benchmarks.md", ROOT / "README.md")
BLOCK = re.compile(r"<!-- begin (?P<name>\S+) -->(?P<text>.*?)<!-- end (?P=name) -->", re.DOTALL)


def block_names(page: Path) -> list[str]:
    return [block["name"] for block in BLOCK.finditer(page.read_text("utf-8"))]


def write(blocks: Mapping[str, str]) -> None:
    """Replace the text of these blocks, and leave every other character as it is."""
    if missing := blocks.keys() - {name for page in PAGES for name in block_names(page)}:
        raise LookupError(f"No page has the markers of {', '.join(sorted(missing))}.")

    def replace(block: re.Match) -> str:
        name = block["name"]
        return f"<!-- begin {name} -->{blocks.get(name, block['text'])}<!-- end {name} -->"

    for page in PAGES:
        old = page.read_text("utf-8")
        if (new := BLOCK.sub(replace, old)) != old:
            with whole_file(page) as file:
                file.write(new.encode())


def number(value: float, digits: int = 3) -> str:
    """Round to significant digits, and write no exponent. A count is left exact."""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    rounded = float(f"{value:.{digits}g}")
    if abs(rounded) >= 1000:
        return f"{rounded:,.0f}"
    return np.format_float_positional(rounded, trim="-")


def percent(fraction: float) -> str:
    return f"{number(100 * fraction, 2)}%"


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = (cell if isinstance(cell, str) else number(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def section(results: dict, *paragraphs: str) -> str:
    """A block of docs/benchmarks.md, which ends by naming the machine."""
    machine = results["machine"]
    vectors = " and ".join(results.get("widths", [machine["vectors"]]))
    footer = (
        f"Measured on {machine['cpu']} with {machine['cores']} cores and Python "
        f"{machine['python']}, using {vectors}."
    )
    return "\n\n".join(["", *paragraphs, footer, ""])


def headline(results: dict, text: str) -> str:
    """The last two cells of a row in the README: the figure, and the CPU."""
    return f"{text} | {results['machine']['cpu']}"


def by_width(results: dict, describe: Callable[[dict], str]) -> str:
    """One figure for each vector width, such as "40 us with AVX-512, 50 us with AVX2"."""
    widths = results["widths"].items()
    return ", ".join(f"{describe(figures)} with {width}" for width, figures in widths)
