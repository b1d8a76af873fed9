"""The manual's commands run, and its reference is current."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from onboarding_parts import ROOT

from lqbr_control.cli.main import COMMANDS
from lqbr_control.config import reference, schema
from lqbr_control.config.files import load_config

pytestmark = pytest.mark.long

PAGES = ["../README.md", "your_robot.md", "tuning.md", "cli.md", "policies.md"]
REFERENCE_PAGES = [
    *("hardware.md", "topics.md", "architecture.md", "install.md"),
    *("gazebo.md", "control_loop.md", "tutorial.md", "glossary.md"),
    *("estimation.md", "identification.md", "mpc.md", "constraints.md", "safety.md"),
]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_run(lqbr, page):
    shutil.copytree(ROOT / "urdf", "urdf")
    lines = "".join(blocks(page, "sh")).replace("source .venv/bin/activate\n", "").splitlines()
    assert lines
    for line in lines:
        command, _, target = line.partition(" > ")
        result = lqbr(*shlex.split(command, comments=True)[1:])
        # On a slow computer, `check` rightly fails over a rate.
        assert result.code == 0 or re.search(r"^error +rate", result.out, re.M), line + result.err
        assert "Did not settle" not in result.out, line
        if target:
            Path(target).write_text(result.out)


def test_the_rehearsed_mishaps_are_named(lqbr):
    wall, motor = (
        lqbr(*shlex.split(line)[1:]).out for line in "".join(blocks("safety.md", "sh")).splitlines()
    )
    assert "reversed" not in wall
    assert "touched something" in wall or "is pushed" in wall
    assert "'joint6' moves against its command" in motor


def test_the_readmes_example_runs():
    names = {}
    exec(*blocks("../README.md", "python"), names)
    assert names["design"].poles.real.max() < -0.05


@pytest.mark.parametrize("page", [*PAGES, *REFERENCE_PAGES])
def test_the_settings_named_exist(tmp_path, page):
    text = (ROOT / "docs" / page).read_text()
    named = re.findall(rf"`((?:{'|'.join(schema.SECTIONS)})\.\w+)`", text)
    assert set(named) - {"robot.yaml"} <= set(schema.KEYS)  # that one is a file
    for block in blocks(page, "yaml"):
        (tmp_path / "block.yaml").write_text(block)
        assert schema.non_default(load_config(tmp_path / "block.yaml"))


def test_every_command_is_documented():
    text = (ROOT / "docs/cli.md").read_text()
    assert [name for name in COMMANDS if f"`lqbr {name} " not in text] == []


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.reference(), (
        "run python -m lqbr_control.config.reference"
    )


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "lqbr_control.cli.main", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "simulate" in done.stdout
    assert not re.findall(r"\| +(numpy|casadi|numba|scipy|mujoco|rclpy)$", done.stderr, re.M)
