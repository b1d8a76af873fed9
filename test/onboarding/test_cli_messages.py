"""What the `lqbr` command tells a user: its version, its help, and why a run did not settle."""

import re
import subprocess
import sys
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from onboarding_parts import ROOT
from support.scenarios import configured

from lqbr_control.cli.common import describe, warn_of_unused_speed
from lqbr_control.cli.main import main
from lqbr_control.simulation.judge import Judge


def test_the_version_is_the_packages_and_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "lqbr_control.cli.main", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    (version,) = re.findall('^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.M)
    assert done.stdout == f"lqbr {version}\n"
    assert ET.parse(ROOT / "package.xml").findtext("version") == version
    assert "argparse" in done.stderr and "numpy" not in done.stderr


def test_the_help_names_every_bundled_configuration(lqbr):
    words = set(re.findall(r"\w+", lqbr("simulate", "--help").out))
    assert {path.stem for path in ROOT.glob("config/*.yaml")} <= words


def test_a_file_of_the_wrong_kind_is_refused_with_the_way_out(lqbr):
    result = lqbr("simulate", ROOT / "urdf/arm.urdf")
    assert result.code == 2 and "`lqbr init " in result.err
    result = lqbr("report", ROOT / "config/arm.yaml")
    assert result.code == 2 and "`lqbr simulate --record`" in result.err


def test_a_speed_that_a_simulation_does_not_use_gets_a_note(caplog):
    warn_of_unused_speed(["goal.speed=0.1", "simulation.goal_speed=0.1"])
    assert not caplog.text
    warn_of_unused_speed(["goal.speed=0.1"])
    assert "simulation.goal_speed" in caplog.text


def verdict_on(robot, config, offset, velocity, seconds):
    judge = Judge(robot, config)
    for time in (0.25, seconds):
        judge.observe(time, judge.goal + offset, np.array(velocity), np.ones(robot.nu))
    return judge.verdict()


@pytest.mark.parametrize(
    ("offset", "velocity", "seconds", "text"),
    [
        ([-1e-9, 0], [0, 0], 2, "Settled after 0.25 s."),
        ([0, 0], [0, 0], 1, "It arrived at 0.25 s, but must then rest for 1 s"),
        ([0.01, 0.03], [0, 0], 2, "Did not settle. At the end, slider is 0.01 m from its goal."),
        ([0, 0], [0.1, -0.3], 2, "At the end, pole still moves at 0.3 rad/s."),
    ],
)
def test_a_run_that_did_not_settle_says_why(offset, velocity, seconds, text):
    robot, config = configured("cartpole")
    description = describe(verdict_on(robot, config, offset, velocity, seconds), robot)
    assert text in description and "-0.0000" not in description


def test_a_frames_goal_is_judged_at_the_frame():
    robot, config = configured("arm")
    rest, joints = np.zeros(robot.nq), np.eye(robot.nq)
    assert verdict_on(robot, config, rest, rest, 2).settled
    turned = verdict_on(robot, config, 0.5 * joints[-1], rest, 2)
    assert turned.reason == "At the end, tool is turned 0.5 rad from its goal."
    moved = verdict_on(robot, config, 0.1 * joints[0], rest, 2)
    assert re.fullmatch(r"At the end, tool is 0\.05\d* m from its goal\.", moved.reason)


@pytest.mark.parametrize(
    ("command", "option"), [("simulate", "--record"), ("design", "-o"), ("optimize", "-o")]
)
def test_an_output_never_replaces_a_configuration(command, option, tmp_path, capsys):
    config = tmp_path / "robot.yaml"
    config.write_text("mine")
    with pytest.raises(SystemExit):
        main([command, "pendulum", option, str(config)])
    assert "would be overwritten" in capsys.readouterr().err
    assert config.read_text() == "mine"
