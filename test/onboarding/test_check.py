"""`lqbr check` names what is wrong, by joint and link."""

import math

import numpy as np
import pytest
from onboarding_parts import INERTIAL, LIMIT, arm, limb

from lqbr_control.linear.margins import delay_margin
from lqbr_control.models.robot import Robot
from lqbr_control.workflows.checks.description import check_description
from lqbr_control.workflows.checks.rates import judge_rate


def findings(lqbr, config, *settings):
    """But for the rates, which depend on the computer."""
    result = lqbr("check", config, "--json", *(f"--set={setting}" for setting in settings))
    assert result.code == bool(result.json["errors"])
    found = [f for f in result.json["findings"] if f["topic"] != "rate"]
    return [f"{f['level']}: {f['message']}" for f in found]


def test_a_sound_configuration_passes(lqbr):
    found = findings(lqbr, "cartpole")
    assert len(found) == 6 and all(line.startswith("ok") for line in found)
    assert lqbr("check", "cartpole").out.count("of a period of") == 2
    assert "The fallback is regulator" in found[1]
    assert "swings 'pole' to its goal" in found[2]


@pytest.mark.parametrize(
    ("config", "setting", "level", "words"),
    [
        ("cartpole", "robot.adds_gravity=", "warning", "hardware will not arm"),
        ("cartpole", "goal.position=[3, 0]", "error", "joint 'slider' at 3"),
        ("cartpole", "goal={frame: tip, frame_position: [0, 0, 9]}", "error", "'tip' cannot reach"),
        ("cartpole", "goal.position=[0, 0.5]", "error", "passive joint 'pole' cannot rest"),
        ("cartpole", f"goal.position=[0, {math.pi / 2}]", "error", "steer joint 'pole'"),
        ("cartpole", "cost.position=[0, 50]", "error", "does not see joint 'slider'"),
        ("cartpole", "controller.rate=10", "error", "unstable at controller.rate"),
        ("cartpole", "controller.rate=11", "warning", "delay margin"),
        ("pendulum", "goal.position=1.5", "error", "too heavy"),
        (
            "cartpole",
            "policy={structure: linear, sensors: [pole.position, velocity]}",
            "error",
            "sensors does not see joint 'slider'",
        ),
    ],
)
def test_a_bad_setting_is_found(lqbr, monkeypatch, config, setting, level, words):
    monkeypatch.setattr("lqbr_control.workflows.checks.survey.check_rates", lambda *_: [])
    found = findings(lqbr, config, setting)
    assert any(line.startswith(level) and words in line for line in found), found


LIGHT = INERTIAL.replace("1.5", "0.001").replace('"0.0', '"0.0000')
POSITION_ONLY = '<joint name="elbow"><command_interface name="position"/></joint>'


@pytest.mark.parametrize(
    ("urdf", "words"),
    [
        (arm(inertial=INERTIAL.replace("0.01", "0.09")), "'elbow_link' has a moment above"),
        (arm(inertial=INERTIAL.replace("0.02", "0").replace("0.01", "0")), "'elbow_link' is zero"),
        (arm(inertial=INERTIAL.replace('"0.0', '"1000')), "'elbow_link' is far too large"),
        (arm(limit=LIMIT.replace('"20"', '"1000"')), "limit of 'elbow' looks like a placeholder"),
        (arm(limit=LIMIT.replace('2"', '1e5"')), "range of 'elbow' looks like a placeholder"),
        (arm(limit=LIMIT + '<dynamics friction="15"/>'), "friction of 'elbow'"),
        (arm(limit=LIMIT + '<dynamics friction="1"/>', inertial=LIGHT), "friction of 'elbow'"),
        (arm(limit=LIMIT.replace('"3"', '"0"')), "speed of 'elbow'"),
        (arm(f"<ros2_control>{POSITION_ONLY}</ros2_control>"), "effort command interface for 'e"),
        (arm('<transmission><joint name="elbow"/></transmission>'), "has 'shoulder', which"),
        (arm(limb("wrist", "elbow_link"), limit=LIMIT + '<mimic joint="shoulder"/>'), "mimic 'e"),
    ],
    ids=range(11),
)
def test_a_doubtful_urdf_is_found(urdf, words):
    assert all(f.level == "ok" for f in check_description(Robot.from_description(arm())))
    found = list(check_description(Robot.from_description(urdf)))
    assert any(f.level != "ok" and words in f.message for f in found), found


def test_the_delay_margin_of_an_integrator_is_a_quarter_period():
    assert delay_margin(np.zeros((1, 1)), np.eye(1), np.array([[50.0]])) == pytest.approx(
        math.pi / 2 / 50, rel=0.03
    )


def test_a_rate_is_judged_by_its_share_of_the_period():
    levels = [judge_rate("A plan", seconds, "mpc.rate", 200).level for seconds in (1e-3, 4e-3, 1)]
    assert levels == ["ok", "warning", "error"]
