"""`lqbr init`, and that what it prints works untouched."""

import math

import numpy as np
import pytest
import yaml
from onboarding_parts import LIMIT, arm, limb, robot
from support.robots import PANDA, PANDA_JOINTS, UR5, random_urdf

from lqbr_control.config.files import load_config, load_robot
from lqbr_control.reference.motion import SPEED_UP_TIME


def simulate(lqbr, config, **settings):
    overrides = [f"--set={key.replace('_', '.', 1)}={value}" for key, value in settings.items()]
    result = lqbr("simulate", config, "--json", *overrides)
    assert result.code == 0, result.err
    return result.json


def assert_reaches_a_goal(lqbr, config, step=0.3):
    goal = np.array(load_config(config).simulation.start) + step
    run = simulate(lqbr, config, goal_position=goal.tolist())
    assert run["settled"]
    np.testing.assert_allclose(run["final_position"], goal, atol=0.02)


@pytest.mark.parametrize("joints", [1, 3])
def test_a_random_chain_settles(lqbr, initialized, joints):
    urdf = random_urdf(np.random.default_rng(joints), joints, branching=False)
    assert_reaches_a_goal(lqbr, initialized(urdf))


def test_a_weak_motor_is_given_time(lqbr, initialized):
    weak = LIMIT.replace('"20"', '"0.01"')
    config = initialized(robot(limb("turn", "base", limit=weak, axis="0 0 1")))
    assert load_config(config).simulation.goal_speed * 0.01 / SPEED_UP_TIME <= 0.01
    assert_reaches_a_goal(lqbr, config)


def test_a_heavy_arm_lifts_itself_within_its_effort_rate(lqbr, initialized):
    assert_reaches_a_goal(lqbr, initialized(UR5), step=-0.3)


@pytest.mark.parametrize(
    ("name", "driven", "goal", "start"),
    [
        ("cartpole_gz.xacro.urdf", "slider_to_cart", [0, 0], [0, 0.2]),
        ("dfki_acrobot.urdf", "Joint2", [math.pi, 0], [3.09, 0.05]),
    ],
)
def test_an_underactuated_robot_balances(
    lqbr, initialized, third_party_robots, name, driven, goal, start
):
    config = initialized(third_party_robots / name)
    assert load_config(config).robot.actuated == (driven,)
    run = simulate(lqbr, config, goal_position=goal, simulation_start=start, simulation_duration=4)
    assert run["settled"]


def test_rotors_are_read_from_transmissions(initialized, third_party_robots):
    config = load_config(initialized(third_party_robots / "kuka_iiwa14.urdf"))
    assert config.robot.rotor_inertia[0] == pytest.approx(160**2 * 0.0001321)


def test_a_continuous_joint_takes_the_short_way(lqbr, initialized):
    config = initialized(robot(limb("turn", "base", "continuous", axis="0 0 1")))
    run = simulate(lqbr, config, goal_position=[-3.0], simulation_start=[3.0])
    assert run["settled"] and run["rms_error"] < 0.1


def test_the_gripper_is_locked_and_gravity_is_left_to_the_user(initialized):
    path = initialized(PANDA)
    config = load_config(path)
    loaded, start = load_robot(config), np.array(config.simulation.start)
    assert loaded.joint_names == loaded.actuated_names == PANDA_JOINTS
    assert (loaded.lower + 0.3 < start).all() and (start < loaded.upper - 0.3).all()
    assert config.robot.adds_gravity is None and "# adds_gravity:" in path.read_text()
    assert (
        "GUESS: these seem to be a gripper, and are locked: panda_finger_joint1" in path.read_text()
    )


def commanded(*names):
    joints = (f'<joint name="{n}"><command_interface name="effort"/></joint>' for n in names)
    return f"<ros2_control>{''.join(joints)}</ros2_control>"


BOTH = ("shoulder", "elbow")
MIMIC = LIMIT + '<mimic joint="a"/>'


@pytest.mark.parametrize(
    ("urdf", "arguments", "joints", "actuated"),
    [
        (arm(commanded("elbow", "shoulder")), [], BOTH, ("elbow", "shoulder")),
        (arm(commanded("shoulder")), [], BOTH, ("shoulder",)),
        (arm('<transmission><joint name="elbow"/></transmission>'), [], BOTH, ("elbow",)),
        (arm(limit=LIMIT.replace('"20"', '"0"')), [], BOTH, ("shoulder",)),
        (arm(limb("caster", "base"), commanded(*BOTH)), [], BOTH, BOTH),
        (arm(limb("a", "elbow_link"), limb("b", "elbow_link", limit=MIMIC)), [], BOTH, BOTH),
        (arm(limb("Jaw", "elbow_link"), commanded("Jaw")), [], BOTH, BOTH),
        (robot(limb("finger", "base")), [], ("finger",), ("finger",)),
        (arm(), ["--joints", "elbow"], ("elbow",), ("elbow",)),
        (arm(commanded(*BOTH)), ["--actuated", "elbow"], BOTH, ("elbow",)),
    ],
    ids=range(10),
)
def test_joints_get_their_parts(initialized, urdf, arguments, joints, actuated):
    settings = load_config(initialized(urdf, *arguments)).robot
    assert (settings.joints, settings.actuated) == (joints, actuated)


def test_missing_limits_are_guessed_aloud(lqbr, initialized):
    text = initialized(arm(limit="")).read_text()
    assert "GUESS: the URDF gives no effort limit for elbow" in text
    assert "GUESS: the URDF gives no range for elbow" in text
    settings = lqbr("init", "robot.urdf", "--json").json["settings"]
    shoulder, elbow = settings["robot.effort_limit"]
    assert shoulder == 20 and elbow > 1.5 * 9.81 * 0.15


def test_a_weak_arm_gets_a_pose_that_it_can_hold(initialized):
    level = robot(limb("lift", "base", limit=LIMIT.replace('"20"', '"2"').replace('2"', '3"', 2)))
    config = load_config(initialized(level.replace("0 0 0.15", "0.15 0 0")))
    assert abs(1.5 * 9.81 * 0.15 * math.cos(config.goal.position[0])) < 0.6 * 2


@pytest.mark.parametrize("name", ["no", "1e3", "a: b #c", "\u8098", "a\n      adds_gravity: true"])
def test_any_joint_name_stays_text(initialized, name):
    escaped = name.replace("\n", "&#10;")
    path = initialized(robot(limb(escaped, "base", limit="")))
    assert load_robot(load_config(path)).joint_names == [name]
    section = yaml.safe_load(path.read_bytes())["/**"]["ros__parameters"]["robot"]
    assert section["joints"] == [name] and "adds_gravity" not in section
