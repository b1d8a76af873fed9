"""Parameter files as users have them."""

import pytest
import yaml
from onboarding_parts import ROOT

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import dump_config, load_config

CLEAN = """\
/**:
  ros__parameters:
    cost:
      position: [10.0, 1.0]
      effort: 0.002
    mpc:
      horizon: 80
"""
EXPECTED = {"cost.position": [10.0, 1.0], "cost.effort": 0.002, "mpc.horizon": 80}


def ours(*lines, node="/**"):
    return f"{node}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in lines)


def bomb(first, level):
    levels = (f"a{i + 1}: &a{i + 1} {level(f'*a{i}')}" for i in range(12))
    return ours(f"a0: &a0 {first}", *levels, node="other")


DOTTED = ("cost.position: [10, 1]", "cost.effort: 2e-3", "mpc.horizon: 80.0")
SAME = {
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "dotted, integers, 1e-3": ours(*DOTTED).encode(),
    "quoted numbers": CLEAN.replace("0.002", "'2E-3'").replace("80", '"80"').encode(),
    "per node": ours(*DOTTED, node="/left/policy_server").encode(),
    "a node overrides": (ours("mpc.horizon: 9") + ours(*DOTTED, node="policy_server")).encode(),
    "other nodes": (CLEAN + ours("update_rate: 500", node="controller_manager")).encode(),
    "ros's own": (CLEAN + "    use_sim_time: true\n").encode(),
    "an emptied section": (CLEAN + "    goal:\n    limits: {}\n    tasks:\n").encode(),
    "merge key": CLEAN.replace("horizon: 80", "<<: {horizon: 9}\n      horizon: 80").encode(),
}


@pytest.mark.parametrize("case", SAME)
def test_another_spelling_gives_the_same_settings(tmp_path, case):
    (tmp_path / "a.yaml").write_bytes(SAME[case])
    assert schema.non_default(load_config(tmp_path / "a.yaml")) == EXPECTED


BROKEN = {
    "empty": ("", "not a ROS 2 parameter file"),
    "no node": ("mpc: {horizon: 3}", "must stand under a node's name"),
    "one underscore": (CLEAN.replace("__", "_"), "ros__parameters"),
    "none of our nodes": (ours("update_rate: 5", node="manager"), "none of our nodes"),
    "misspelt node": (CLEAN + ours("mpc.dt: 0.1", node="policy_sever"), "'policy_sever'"),
    "misspelt key": (ours("mpc.horizn: 3"), "Did you mean mpc.horizon?"),
    "a value for a section": (ours("mpc: 3"), "mpc is a section"),
    "a list of settings": (ours("- mpc.dt: 1"), "must hold `key: value`"),
    "a task without a name": (ours("tasks: {frame: tip}"), "write tasks.NAME.FIELD"),
    "a list of tasks": (ours("tasks: [{frame: tip}]"), "write tasks.NAME.FIELD"),
    "an empty task": (ours("tasks: {left: }"), "tasks.left is not a setting"),
    "a task without a frame": (ours("tasks.left.position: [0, 0, 1]"), "left.frame is missing"),
    "a space in a task's name": (ours("tasks: {left hand: {frame: a}}"), "'left hand' cannot name"),
    "a number for a task's name": (ours("tasks: {1: {frame: a}}"), "begin with a letter"),
    "a long task name": (ours(f"tasks.{'a' * 33}.frame: a"), "up to 32"),
    "a task's unknown field": (ours("tasks.left.weight: 1"), "one of frame, position, orient"),
    "a task's bad value": (ours("tasks.a.position_weight: -1"), "tasks.a.position_weight takes"),
    "misspelt tasks": (ours("task.left.frame: a"), "Did you mean tasks.NAME.frame?"),
    "a task for another node": (CLEAN + ours("tasks.a.frame: a", node="planner"), "'planner'"),
    "many tasks": (ours(*(f"tasks.t{i}.frame: a" for i in range(9))), "over the limit of 8"),
    "repeated key": (CLEAN + "    mpc: {dt: 0.1}\n", "mpc appears twice"),
    "dotted and nested": (CLEAN + "    mpc.horizon: 81\n", "mpc.horizon two values"),
    "tab": (CLEAN.replace("    ", "\t"), "line 3"),
    "no-break space": (CLEAN.replace("effort: ", "effort:\xa0"), "no-break space"),
    "no-break indent": (CLEAN.replace("    mpc", "\xa0" * 4 + "mpc"), "no-break space"),
    "two documents": (f"{CLEAN}---\n{CLEAN}", "single document"),
    "octal": (ours("mpc.horizon: 010"), "'010'"),
    "sexagesimal": (ours("simulation.duration: 1:30"), "'1:30'"),
    "underscore": (ours("mpc.horizon: 1_0"), "'1_0'"),
    "date": (ours("mpc.dt: 2020-01-01"), "mpc.dt takes numbers"),
    "decimal comma": (ours("mpc.dt: 0,01"), "'0,01'"),
    "decimal comma in a list": (ours("goal.position: [0,05]"), "'05'"),
    "no commas": (ours("goal.position: [1 2]"), "'1 2'"),
    "nan": (ours("goal.position: [.nan]"), "goal.position takes numbers"),
    "no value": (ours("mpc.dt:"), "has no value"),
    "fraction": (ours("mpc.horizon: 2.5"), "whole number"),
    "a boolean for a number": (ours("mpc.dt: on"), "mpc.dt takes numbers"),
    "a number for a boolean": (ours("robot.adds_gravity: 0"), "true or false"),
    "a boolean for a name": (ours("robot.joints: [no]"), "quote it"),
    "nul in a path": (ours('robot.urdf: "a\\0"'), "robot.urdf takes text"),
    "unknown choice": (ours("mpc.integrator: euler"), "one of semi_implicit_euler, rk4"),
    "horizon": (ours("mpc.horizon: 1000000000"), "mpc.horizon takes values from 2 to"),
    "starts": (ours("policy.starts: 1000000000"), "policy.starts takes values from"),
    "python tag": (ours("mpc.dt: !!python/name:os.getcwd"), "not valid YAML"),
    "wrong tag": (ours("mpc.dt: !!timestamp x"), "not valid YAML"),
    "list bomb": (bomb("[1]", lambda a: f"[{', '.join([a] * 9)}]"), "aliases"),
    "merge bomb": (bomb("{}", lambda a: f"{{<<: [{', '.join([a] * 9)}]}}"), "aliases"),
    "holds itself": (ours("mpc: &m {dt: *m}"), "aliases"),
    "deep": ("[" * 5000, "nests deeper"),
    "large": (CLEAN + "#" * 1_000_000, "limit of 1 MB"),
    "no urdf": (CLEAN, "robot.urdf is empty"),
    "absent urdf": (ours("robot.urdf: absent.urdf"), "Cannot read the URDF"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_configuration_exits_2_with_its_cause(lqbr, tmp_path, case):
    text, cause = BROKEN[case]
    (tmp_path / "a.yaml").write_text(text, "utf-8")
    result = lqbr("check", "a.yaml", "--json")
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.yaml"], "Cannot read the configuration"),
        (["cartpol"], "cartpole"),
        (["cartpole", "--set", "mpc.horizon"], "key=value"),
        (["cartpole", "--set", "mpc.horizon=[1"], "not valid YAML"),
        (["cartpole", "--set", "robot.actuated=[cart]"], "joints are slider, pole"),
        (["cartpole", "--set", "goal.position=[1, 2, 3]"], "one for each of slider, pole"),
        (["cartpole", "--set", "goal.position=[9, 0]"], "joint 'slider' at 9"),
        (
            [
                "cartpole",
                "--set",
                "robot={joints: slider, locked_joints: pole, locked_positions: .inf}",
            ],
            "Cannot lock 'pole'",
        ),
        (["cartpole", "--report", "robot.yaml"], "must end in .html"),
        (["cartpole", "--report", "absent/run.html"], "no folder absent"),
    ],
)
def test_bad_arguments_exit_2_with_their_cause(lqbr, arguments, cause):
    result = lqbr("simulate", *arguments)
    assert result.code == 2 and cause in result.err


def test_tasks_come_from_the_file_and_from_overrides_in_any_order(tmp_path):
    (tmp_path / "a.yaml").write_text(ours("tasks:", "  on: {frame: b}", "  left.frame: a"))
    config = load_config(tmp_path / "a.yaml", ["tasks={on.position: [0, 0, 1], Head: {frame: c}}"])
    assert schema.non_default(config) == {
        "tasks.Head.frame": "c",
        "tasks.left.frame": "a",
        "tasks.on.frame": "b",
        "tasks.on.position": [0, 0, 1],
    }
    assert schema.changed(Config(), dict(reversed(schema.non_default(config).items()))) == config


def test_a_dump_of_every_setting_loads_back_unchanged(tmp_path):
    overrides = ["cost.effort=1e-6", "limits.velocity=.inf", "tasks.no={frame: link3}"]
    config = load_config(ROOT / "config/arm.yaml", overrides)
    every = {key.name: schema.plain(key.of(config)) for key in schema.keys_of(config)}
    assert set(every) > {*schema.KEYS, "tasks.no.position_weight"}
    for text in (dump_config(config), yaml.safe_dump({"controller": {"ros__parameters": every}})):
        (tmp_path / "dump.yaml").write_text(text)
        assert load_config(tmp_path / "dump.yaml") == config != Config()
