"""URDFs as users have them: each loads as the clean one does, or is refused with its cause."""

import numpy as np
import pytest
from onboarding_parts import INERTIA, INERTIAL, LIMIT, XACRO, arm, limb, robot

from lqbr_control.config.files import load_config, load_robot
from lqbr_control.description import xacro_expansion
from lqbr_control.errors import ModelError
from lqbr_control.models.robot import Robot

ARM = arm()
ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))


def chain(count, kind):
    return robot(*(limb(f"j{i}", f"j{i - 1}_link" if i else "base", kind) for i in range(count)))


def joint(name, parent, child):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="fixed">{ends}</joint>'


def macro_file(body):
    return robot(body, attributes=XACRO)


BROKEN = {
    "empty": ("", "not well-formed"),
    "cut short": (ARM[:200], "not well-formed"),
    "binary": ("\0\1\2", "not well-formed"),
    "unknown encoding": ('<?xml version="1.0" encoding="nope"?>' + ARM, "not well-formed"),
    "sdf": ("<sdf><model/></sdf>", "<sdf>"),
    "no link": ("<robot/>", "no <link>"),
    "no joint": (robot(), "no joint to model"),
    "entity bomb": (f'<!DOCTYPE r [<!ENTITY e0 "x">{ENTITIES}]><robot name="&e9;"/>', "entity"),
    "deep elements": (arm("<a>" * 5000 + "</a>" * 5000), "nests deeper"),
    "many elements": (arm("<a/>" * 200_000), "200000 elements"),
    "many bytes": (ARM + " " * 20_000_000, "20 MB"),
    "many links": (chain(1001, "fixed"), "limit of 1000"),
    "many joints": (chain(65, "revolute"), "limit of 64"),
    "floating": (arm(kind="floating"), "'elbow' has type 'floating'. Only fixed-base"),
    "planar": (arm(kind="planar"), "'elbow' has type 'planar'. Only fixed-base"),
    "nameless": (arm("<link/>"), "no name"),
    "twins": (arm('<link name="base"/>'), "2 links named 'base'"),
    "undeclared link": (arm(limb("wrist", "forearm")), "'forearm', which is not declared"),
    "no parent": (arm('<joint name="j" type="fixed"/>'), "'j' needs a <parent"),
    "two roots": (arm('<link name="stray"/>'), "'stray'] have no parent"),
    "two parents": (arm(joint("j", "base", "elbow_link")), "'elbow_link' is the child of two"),
    "loop": (arm(joint("j", "elbow_link", "base")), "form a loop"),
    "no inertial": (arm(inertial=""), "give link 'elbow_link' an <inertial>"),
    "no mass": (arm(inertial=f"<inertial>{INERTIA}</inertial>"), "'elbow_link' needs <mass"),
    "negative mass": (ARM.replace("1.5", "-1.5"), "'shoulder_link' has a negative <mass>"),
    "indefinite inertia": (ARM.replace('ixy="0"', 'ixy="1"'), "negative principal moment"),
    "two inertials": (arm(inertial=INERTIAL + INERTIAL.replace("1.5", "2")), "more than one"),
    "decimal comma": (ARM.replace("1.5", "1,5"), 'value="1,5"'),
    "nan": (ARM.replace("0 0 0.3", "0 0 nan"), "'shoulder' has <origin"),
    "overflow": (ARM.replace("1.5", "1e300"), 'value="1e300"'),
    "two numbers": (arm(axis="0 1"), "3 numbers"),
    "zero axis": (arm(axis="0 0 0"), "'elbow' has a zero <axis>"),
    "quaternion": (ARM.replace('xyz="0 0 0.3"', 'quat_xyzw="1 0 0 0"'), "write it as rpy"),
    "limits reversed": (arm(limit=LIMIT.replace('"-2"', '"3"')), "'elbow' has no room"),
    "negative damping": (arm(limit=LIMIT + '<dynamics damping="-1"/>'), "damping of joint 'elbow'"),
    "unknown macro": (macro_file("<xacro:leg/>"), "unknown macro name: xacro:leg"),
    "unknown property": (arm(axis="0 ${tilt} 1"), "tilt"),
    "no argument": (macro_file('<link name="$(arg side)"/>'), "side:=VALUE"),
    "no package": (macro_file('<xacro:include filename="$(find gone)/a"/>'), "package 'gone'"),
    "no include": (macro_file('<xacro:include filename="leg.xacro"/>'), "leg.xacro"),
    "endless macro": (
        macro_file('<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>'),
        "recursion",
    ),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_urdf_exits_2_with_its_cause(lqbr, tmp_path, case):
    text, cause = BROKEN[case]
    (tmp_path / "robot.urdf").write_text(text)
    result = lqbr("init", "robot.urdf")
    assert (result.code, result.out) == (2, "")
    assert cause in result.err and "Traceback" not in result.err


@pytest.mark.parametrize("path", ["absent.urdf", ".", "package://absent/robot.urdf"])
def test_an_unreadable_urdf_exits_2(lqbr, path):
    result = lqbr("init", path)
    assert result.code == 2 and "Cannot " in result.err


MESH = '<visual><geometry><mesh filename="$(find gone)/a.stl"/></geometry></visual>'
SAME = {
    "bom and crlf": ("\ufeff" + ARM.replace("\n", "\r\n")).encode(),
    "utf-16": ('<?xml version="1.0" encoding="UTF-16"?>' + ARM).encode("utf-16"),
    "latin-1": f'<?xml version="1.0" encoding="ISO-8859-1"?><!-- \xe9 -->{ARM}'.encode("latin-1"),
    "blank first line": f'\n<?xml version="1.0"?>{ARM}'.encode(),
    "default namespace": ARM.replace("<robot ", '<robot xmlns="http://www.ros.org" ').encode(),
    "undeclared prefix": arm("<gazebo><sensor:camera/></gazebo>").encode(),
    "missing mesh": arm(inertial=INERTIAL + MESH).encode(),
    "number forms": ARM.replace("1.5", " +15E-1 ").replace("0 0 0.3", "0\t0.\n.3").encode(),
    "long axis": arm(axis="0 2 0").encode(),
    "xacro named .urdf": ("<!-- note: a colon -->" + ARM.replace("1.5", "${3 / 2}")).encode(),
}


@pytest.mark.parametrize("case", SAME)
def test_another_spelling_gives_the_same_robot(tmp_path, case):
    path = tmp_path / "my r\xf6bot" / "the arm.urdf"
    path.parent.mkdir()
    path.write_bytes(SAME[case])
    assert Robot.from_urdf(path).fingerprint == Robot.from_description(ARM).fingerprint


def test_world_need_not_be_declared_and_a_fixed_frame_needs_no_mass():
    loaded = Robot.from_description(
        arm(joint("mount", "world", "base"), '<link name="tip"/>', joint("j", "elbow_link", "tip"))
    )
    assert {"world", "tip"} <= set(loaded.tree.frames)


def test_the_longest_chain_of_fixed_links_loads():
    text = chain(998, "fixed").replace("</robot>", limb("last", "j997_link") + "</robot>")
    assert Robot.from_description(text).joint_names == ["last"]


@pytest.fixture
def workspace(tmp_path):
    """Two packages that were never built; the first is cloned under another name."""
    for folder, name in (("arm clone", "arm_description"), ("parts", "parts")):
        (tmp_path / "src" / folder).mkdir(parents=True)
        (tmp_path / "src" / folder / "package.xml").write_text(f"<p><name>{name}</name></p>")
    part = limb("${name}", "base", inertial=INERTIAL.replace("1.5", "$(arg mass)"))
    (tmp_path / "src/parts/limb.xacro").write_text(
        f'<robot {XACRO}><xacro:macro name="limb" params="name">{part}</xacro:macro></robot>'
    )
    (tmp_path / "src/arm clone/arm.xacro").write_text(
        macro_file(
            '<xacro:arg name="mass" default="1"/>'
            '<xacro:include filename="$(find parts)/limb.xacro"/><xacro:limb name="\xe9paule"/>'
            "<gazebo>$(find not_installed)/controllers.yaml</gazebo>"
        ),
        "utf-8",
    )
    return tmp_path / "src/arm clone"


def test_xacro_takes_arguments_and_includes_from_an_unbuilt_workspace(workspace, initialized):
    config = workspace / "robot.yaml"
    initialized(workspace / "arm.xacro", "mass:=4").rename(config)
    loaded = load_robot(load_config(config))
    assert loaded.joint_names == ["\xe9paule"] and "xacro:limb" not in loaded.source
    assert loaded.mass_matrix([0.0]).item() == pytest.approx(0.02 + 4 * 0.15**2)
    config.write_text("/**: {ros__parameters: {robot.urdf: 'package://arm_description/arm.xacro'}}")
    assert load_config(config).robot.urdf == str(workspace / "arm.xacro")


@pytest.mark.parametrize(("given", "cause"), [("mas:=4", "only: mass"), ("mass=4", "name:=value")])
def test_a_misspelt_xacro_argument_is_refused(workspace, lqbr, given, cause):
    result = lqbr("init", workspace / "arm.xacro", given)
    assert result.code == 2 and cause in result.err


def test_a_macro_that_multiplies_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(xacro_expansion, "MAX_SECONDS", 0.5)
    levels = (
        f'<xacro:macro name="m{i + 1}">{f"<xacro:m{i}/>" * 9}</xacro:macro>' for i in range(9)
    )
    (tmp_path / "bomb.urdf").write_text(
        macro_file(f'<xacro:macro name="m0"/>{"".join(levels)}<xacro:m9/>')
    )
    with pytest.raises(ModelError, match="ran over the limit"):
        Robot.from_urdf(tmp_path / "bomb.urdf")


def test_locked_fingers_keep_their_mass():
    fingers = [
        limb("left", "elbow_link", "prismatic"),
        limb("right", "elbow_link", "prismatic", LIMIT + '<mimic joint="left"/>'),
    ]
    bare, full = (Robot.from_description(t, ["shoulder", "elbow"]) for t in (ARM, arm(*fingers)))
    added = (full.mass_matrix([0, 0]) - bare.mass_matrix([0, 0]))[1, 1]
    assert added == pytest.approx(2 * (0.02 + 1.5 * 0.45**2))


def test_damping_and_friction_are_in_the_model():
    dragging = Robot.from_description(arm(limit=LIMIT + '<dynamics damping="0.3" friction="0.2"/>'))
    q, v = [0.1, 0.2], [0.0, 2.0]
    change = dragging.acceleration(q, v, 0) - Robot.from_description(ARM).acceleration(q, v, 0)
    np.testing.assert_allclose(dragging.mass_matrix(q) @ change, [0, -0.8], atol=1e-3)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        (LIMIT.replace('effort="20"', ""), "'elbow' is driven but has no effort limit"),
        (LIMIT.replace('"20"', '"0"'), "'elbow' is driven but has no effort limit"),
        (LIMIT.replace('"20"', '"-1"'), "'elbow' is driven but has no effort limit"),
        ('<limit effort="20" velocity="3"/>', "'elbow' has no room to move"),
    ],
)
def test_a_missing_limit_is_asked_for(lqbr, tmp_path, limit, cause):
    (tmp_path / "arm.urdf").write_text(arm(limit=limit))
    (tmp_path / "arm.yaml").write_text("/**: {ros__parameters: {robot.urdf: arm.urdf}}")
    result = lqbr("simulate", "arm.yaml")
    assert result.code == 2 and cause in result.err


def test_a_file_that_is_not_xml_is_named(tmp_path):
    (tmp_path / "robot.yaml").write_text("robot: {urdf: arm.urdf}")
    with pytest.raises(ModelError, match=r"robot\.yaml.* not well-formed XML"):
        Robot.from_urdf(tmp_path / "robot.yaml")
