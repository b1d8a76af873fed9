"""The tutorial's commands print what it shows."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from onboarding_parts import ROOT

NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*")
# A block of code, and the block of output that follows it, if there is one.
STEP = re.compile(r"```(sh|python)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def words_and_numbers(line):
    return NUMBER.sub("#", line).split(), [float(number) for number in NUMBER.findall(line)]


def assert_shows(shown, printed):
    """Each shown line is printed, in order. Numbers may differ a little between processors."""
    remaining = map(words_and_numbers, printed.splitlines())
    for line in shown.splitlines():
        if line != "...":
            words, numbers = words_and_numbers(line)
            expected = words, pytest.approx(numbers, rel=0.05, abs=0.002)
            assert expected in remaining, f"{line!r} is not in:\n{printed}"


@pytest.mark.long
def test_the_tutorial_shows_what_its_steps_print(lqbr, capsys):
    shutil.copytree(ROOT / "urdf", "urdf")
    steps = STEP.findall((ROOT / "docs/tutorial.md").read_text())
    assert len(steps) > 10
    for language, code, shown in steps:
        if language == "python":
            exec(code, {})
            assert_shows(shown, capsys.readouterr().out)
        elif not code.startswith("lqbr demo"):  # real time: test/nodes runs it on the bundled arm
            command, _, target = code.replace("\\\n", "").strip().partition(" > ")
            result = lqbr(*shlex.split(command)[1:])
            # On a slow computer, `check` rightly fails over a rate.
            assert result.code == 0 or re.search(r"^error +rate", result.out, re.M), result.err
            assert_shows(shown, result.out)
            if target:
                Path(target).write_text(result.out)
