"""The benchmarks write the manual's figures. None of this needs a peer."""

import json
import shutil
import subprocess
import sys

import pytest

import benchmarks
from benchmarks import __main__ as command_line
from benchmarks import gradient, pages

BLOCKS = [name for page in pages.PAGES for name in pages.block_names(page)]


@pytest.fixture
def copies(tmp_path, monkeypatch):
    """The pages, in a place where they may be rewritten."""
    paths = [tmp_path / page.name for page in pages.PAGES]
    for page, path in zip(pages.PAGES, paths, strict=True):
        shutil.copy(page, path)
    monkeypatch.setattr(pages, "PAGES", paths)
    return paths


def text_of(paths):
    return "".join(path.read_text() for path in paths)


def around(text, block):
    before, _, rest = text.partition(f"<!-- begin {block} -->")
    inside, _, after = rest.partition(f"<!-- end {block} -->")
    return before, inside, after


def test_every_block_has_one_renderer_in_the_benchmark_that_it_is_named_for():
    rendered = []
    for name in benchmarks.NAMES:
        blocks = list(benchmarks.load(name).RENDERERS)
        assert {block.split(".")[0] for block in blocks} == {name}
        rendered += blocks
    assert sorted(rendered) == sorted(BLOCKS)


def test_every_marker_belongs_to_a_block():
    text = text_of(pages.PAGES)
    assert text.count("<!-- begin ") == text.count("<!-- end ") == len(BLOCKS)


def test_loading_the_benchmarks_imports_no_peer():
    program = "import sys, benchmarks as b; [*map(b.load, b.NAMES)]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=pages.ROOT, text=True)
    assert not {"crocoddyl", "mim_solvers", "jax"} & set(loaded.split())


@pytest.mark.parametrize("block", BLOCKS)
def test_writing_replaces_just_that_block(copies, block):
    before, _, after = around(text_of(copies), block)
    pages.write({block: r"new \1"})
    assert around(text_of(copies), block) == (before, r"new \1", after)


def test_a_block_without_markers_is_refused_and_nothing_is_written(copies):
    with pytest.raises(LookupError, match="markers of absent"):
        pages.write({"mpc": "new", "absent": "new"})
    assert text_of(copies) == text_of([pages.ROOT / "docs/benchmarks.md", pages.ROOT / "README.md"])


@pytest.mark.parametrize("write", [False, True])
def test_the_command_prints_the_ratio_and_writes_only_if_asked(copies, monkeypatch, capsys, write):
    results = {
        "ratio": 1234.5,
        "ratios": dict.fromkeys(gradient.PEERS, 1234.5),
        "seconds": {"ours": 0.001},
    }
    monkeypatch.setattr(gradient, "run", lambda: results)
    options = ["--json", "--write"] if write else ["--json"]
    monkeypatch.setattr(sys, "argv", ["benchmarks", "gradient", *options])
    before, _, after = around(text_of(copies), "gradient")
    command_line.main()
    printed = json.loads(capsys.readouterr().out)
    assert printed["ratio"] == printed["gradient"]["ratio"] == 1234.5
    new_before, inside, new_after = around(text_of(copies), "gradient")
    assert (new_before, new_after) == (before, after)
    assert ("| 1,230 |" in inside) == write
    if write:
        assert printed["machine"]["cpu"] in inside and printed["machine"]["vectors"] in inside


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.00012345, "0.000123"), (17.44, "17.4"), (999.7, "1,000"), (12345, "12,345"), (0.0, "0")],
)
def test_numbers_have_three_digits_and_no_exponent(value, text):
    assert pages.number(value) == text
