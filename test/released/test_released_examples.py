"""The Python examples in the manual of release 0.1.0 still run unchanged."""

import ast
import re
from pathlib import Path

import pytest

from lqbr_control.status import Status

ROOT = Path(__file__).parents[2]
RELEASED = Path(__file__).parent / "0.1.0"


def examples(path):
    return re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL)


def without_comments(programs):
    return [ast.dump(ast.parse(program)) for program in programs]


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Runs a released page's examples in order, and returns the names that they define.

    If `current_page` begins with the same code, its own test runs that, and this one skips.
    """
    (tmp_path / "urdf").symlink_to(ROOT / "urdf")
    monkeypatch.chdir(tmp_path)

    def run(name, current_page=None):
        released = examples(RELEASED / name)
        if current_page:
            current = examples(ROOT / current_page)[: len(released)]
            if without_comments(current) == without_comments(released):
                pytest.skip(f"the test of {current_page} runs these same examples")
        names = {}
        for example in released:
            exec(example, names)
        return names

    return run


def test_the_readmes_example_runs(run_examples):
    assert run_examples("readme.txt")["design"].poles.real.max() < -0.05


def test_the_linear_design_examples_run(run_examples):
    assert run_examples("lqbr.txt")["robust"].stable


@pytest.mark.long
def test_the_policy_optimization_examples_run(run_examples):
    """Only these take long enough that running them twice would matter."""
    names = run_examples("python.txt", current_page="docs/python.md")
    assert names["solution"].status is Status.CONVERGED
    assert names["limited"].violation.amount < 1e-3
    assert names["limited"].cost > 1.001 * names["solution"].cost
    assert names["result"].fun == pytest.approx(names["tuned"].cost, rel=1e-4)
