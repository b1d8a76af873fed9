"""Ordinary mishaps, on arms as `lqbr init` sets them up. Each test asserts on what the arm does.

`make test` runs them on the bundled arm, and `make test-safety` on five more.
"""

import contextlib

import numpy as np
import pytest
from support.arms import ARMS, World, control_loop, starter, true_robot

from lqbr_control import LqbrError
from lqbr_control.cli.main import main
from lqbr_control.config import schema
from lqbr_control.config.files import dump_config

REDUCED_SPEED = 0.25  # m/s at the tool


def unit(world, joint):
    return np.eye(world.robot.nq)[joint]


def name_of(arm, joint):
    return starter(arm).robot.joints[joint]


def reversal_fault(world, joint):
    return f"{joint!r} moves {'away from' if world.robot.has_servo else 'against'} its command"


@pytest.mark.parametrize(("joint", "way"), [(0, 1), (1, -1)], ids=["level", "lifting"])
def test_a_blocked_joint_is_named_and_stores_no_effort(arm, joint, way):
    block = {"blocked_beyond": 0.02 * way, "mishap_joints": [name_of(arm, joint)]}
    world = World(arm, mishap_times=[0, 3.5], **block)
    world.start()
    world.loop.go_to(world.q + 0.3 * way * unit(world, joint))
    assert np.abs(world.run(2.0).share).max() < 0.5
    assert f"{name_of(arm, joint)!r} is blocked" in world.faults
    world.loop.emergency_stop()
    assert np.abs(world.run(1.0).share[-1]).max() < 0.05
    assert world.run(1.0).travel < 0.02  # the block has gone


def test_a_goal_inside_a_table_ends_in_a_light_touch(arm):
    position, _ = control_loop(arm).robot.frame_pose(arm.tool, np.array(arm.pose, float))
    world = World(arm, wall=[*(position - [0, 0, 0.03]), 0, 0, 1])
    world.start()
    world.loop.go_to_pose(position - [0, 0, 0.05])
    force = world.run(3.5).force
    assert 0 < force.max() < 140
    assert force[-500:].mean() < 50


@pytest.mark.parametrize("pull", [(0, 0.05, 0), (0, 0, -0.05)], ids=["aside", "down"])
def test_a_hand_moves_the_arm_and_nothing_springs_back(arm, pull):
    world = World(arm, hand=pull, mishap_times=[0.5, 2.5])
    world.start()
    assert world.run(2.0).force[-1] < 50
    after = world.run(1.0)
    assert after.tool_speed < 2 * REDUCED_SPEED
    assert after.travel < 0.06
    assert "adds_gravity" not in world.faults


@pytest.mark.parametrize("pull", [(0, 0, -0.2), (0, 0, 0.2), (0.1, -0.15, 0)])
def test_a_hard_pull_is_not_taken_for_a_fault_of_the_drive(arm, pull):
    world = World(arm, hand=np.multiply(pull, arm.payload / 2), mishap_times=[1.0, 2.0])
    world.start()
    assert world.run(2.5).speed < 2.5
    assert world.loop.mode == "fault"
    assert "reversed" not in world.faults
    assert "adds_gravity" not in world.faults


def test_brakes_that_stay_on_are_noticed_and_their_release_moves_nothing(arm):
    world = World(arm, drive_fault="braked", mishap_times=[0, 3.0])
    world.start()
    world.loop.go_to(world.q + 0.1)
    world.run(2.5)
    assert "brakes are on" in world.faults
    assert world.run(1.0).tool_speed < REDUCED_SPEED


@pytest.mark.parametrize("truth", [False, True])
def test_a_wrong_adds_gravity_is_caught_named_and_outlasted(arm, truth):
    world = World(arm, {"robot.adds_gravity": not truth}, adds_gravity=truth)
    assert world.start(1.0).travel < 0.15
    if world.robot.has_servo:  # which holds the robot up either way
        assert not world.faults
    else:
        assert f"set robot.adds_gravity {str(truth).lower()}" in world.faults
        with pytest.raises(LqbrError, match="adds_gravity"):
            world.loop.arm()
    world.loop.disarm()
    assert world.run(2.0).travel < 0.05


def test_missing_gravity_is_named_when_the_brakes_come_off_late(arm):
    world = World(arm, adds_gravity=False, drive_fault="braked", mishap_times=[0, 0.8])
    assert world.start(2.0).travel < 0.2
    assert world.robot.has_servo or "set robot.adds_gravity false" in world.faults


@pytest.mark.parametrize("event", ["disarm", "state loss"])
def test_an_undeclared_payload_is_not_dropped(arm, event):
    loss = {"sensor_fault": "missing", "mishap_times": [3.1]} if event == "state loss" else {}
    world = World(arm, payload_mass=arm.payload, **loss)
    world.start(3.0)
    if event == "disarm":
        world.loop.disarm()
    assert world.run(4.0).travel < 0.03
    assert world.loop.mode == ("disarmed" if event == "disarm" else "releasing")


def test_a_disarming_waits_for_readings_that_are_lost_for_a_moment(arm):
    world = World(arm, payload_mass=arm.payload, sensor_fault="missing", mishap_times=[1.5, 2.2])
    world.start(1.0)
    world.loop.disarm()
    world.run(1.0)
    assert world.loop.mode == "releasing"
    assert world.run(4.0).travel < 0.03
    assert world.loop.mode == "disarmed"


def test_a_position_that_jumps_past_a_limit_does_not_pull_the_arm_in(arm):
    world = World(arm, sensor_fault="jump", mishap_times=[0.5])
    world.start()
    world.loop.set({"limits.upper": world.q + 0.02})
    assert world.run(2.0).travel < 0.02


def test_a_load_beyond_all_bounds_is_a_fault_and_is_still_held(arm):
    world = World(arm, payload_mass=3 * arm.payload, payload_times=[1.1])
    world.loop.set({"safety.unknown_payload": arm.payload / 4})
    world.start(1.0)
    assert world.run(2.0).travel < 0.15
    assert world.loop.mode == "fault"
    assert world.run(1.0).travel < 0.005


def test_arming_stretched_out_does_not_sag(arm):
    stated = {"robot.adds_gravity": False}
    if arm.drive == "position":  # Only its gain tells how far above the joint its setpoint lies.
        stated["robot.servo_gain"] = list(true_robot(arm)[1].capacity / 0.02)
    world = World(arm, stated, start=arm.stretched)
    assert world.start(1.0).travel < 0.003


@pytest.mark.parametrize("past", [0.005, 0.3])
def test_arming_outside_a_limit_moves_nothing(arm, past):
    upper = np.where(np.arange(len(arm.pose)) == 3, arm.pose[3] - past, 9.0)
    world = World(arm, {"limits.upper": upper.tolist(), "goal.position": []})
    assert world.start(1.0).speed < 0.02


def test_tighter_limits_move_no_stopped_arm(arm):
    world = World(arm)
    world.start()
    world.loop.emergency_stop()
    world.loop.set({"limits.upper": np.where(unit(world, 1), arm.pose[1] - 0.3, 9.0)})
    with pytest.raises(LqbrError, match="would drop"):
        world.loop.set({"limits.effort": world.robot.effort_limit / 100})
    assert world.run(1.0).travel < 0.005


@pytest.mark.parametrize("fault", ["zero_velocity", "reversed_velocity"])
def test_wrong_velocities_are_replaced_and_the_goal_is_reached(arm, fault):
    world = World(arm, sensor_fault=fault)
    speed, goal = world.start().speed, world.q + 0.2
    world.loop.go_to(goal)
    assert max(speed, world.run(2.5).speed) < 0.6
    assert np.abs(world.q - goal).max() < 0.02
    assert "disagrees with the positions" in world.faults


@pytest.mark.parametrize(
    ("fault", "joints", "word"),
    [("frozen", None, "frozen"), ("frozen", 1, "frozen"), ("jump", 1, "jumped")],
)
def test_a_position_that_lies_in_mid_move_stops_the_arm(arm, fault, joints, word):
    names = [] if joints is None else [name_of(arm, joints)]
    world = World(arm, sensor_fault=fault, mishap_joints=names, mishap_times=[1.0])
    world.start()
    world.loop.go_to(world.q + 0.15)
    world.run(0.5)
    assert world.run(2.0).travel < 0.2
    assert word in world.faults
    assert repr(name_of(arm, 1)) in world.faults


def test_a_reversed_motor_is_named_and_held(arm):
    world = World(arm, drive_fault="reversed", mishap_joints=[name_of(arm, -2)])
    speed = world.start().speed
    with contextlib.suppress(LqbrError):  # noise alone may have shown it
        world.loop.go_to(world.q + 0.2)
    run = world.run(2.0)
    assert max(speed, run.speed) < 2.0
    assert np.abs(run.share[-1]).max() < 0.1
    assert np.ptp(run.q[-500:], axis=0).max() < 0.005
    assert reversal_fault(world, name_of(arm, -2)) in world.faults


def test_a_loaded_motor_that_is_reversed_is_caught_before_the_arm_falls(arm):
    elbow = name_of(arm, len(arm.pose) - 4)
    world = World(arm, {"robot.adds_gravity": False}, drive_fault="reversed", mishap_joints=[elbow])
    run = world.start(1.5)
    if world.robot.has_servo and not world.faults:  # It stands until it is asked to move.
        world.loop.go_to(world.q + 0.2)
        run = world.run(1.5)
    assert run.speed < 2.0
    assert np.abs(run.q - arm.pose).max() < 0.3
    assert reversal_fault(world, elbow) in world.faults


def test_gains_that_sway_the_arm_under_an_unknown_delay_are_stopped():
    arm = ARMS["bundled"]
    stiff = {"cost.position": [100, 3000, 100, 100, 10, 10, 10], "goal.speed": 2.0}
    world = World(arm, stiff, delay=0.015)
    world.start()
    world.loop.go_to(world.q + 0.3)
    world.run(4.0)
    assert "is shaking" in world.faults
    assert world.run(0.5).speed < 0.02


def test_the_rotors_that_init_guesses_are_good_enough(arm):
    world = World(arm, {"robot.rotor_inertia": None})
    speed, goal = world.start().speed, world.q + 0.3
    world.loop.go_to(goal)
    assert max(speed, world.run(3.5).speed) < 0.5
    assert np.abs(world.q - goal).max() < 0.02
    assert not world.faults


def test_an_abrupt_trajectory_is_refused_or_followed_without_a_throw(arm):
    world = World(arm)
    world.start()
    goal = world.q + 0.3
    with contextlib.suppress(LqbrError):
        world.loop.follow([0.25], [goal])
    assert (world.run(1.5).q - goal).max() < 0.03


def test_a_saved_policy_is_approached_at_the_goal_speed(arm, tmp_path):
    stated = {"robot.rotor_inertia": arm.rotors, "goal.position": arm.pose}
    config, policy = tmp_path / "arm.yaml", tmp_path / "policy.json"
    config.write_text(dump_config(schema.changed(starter(arm), stated)))
    assert main(["design", str(config), "-o", str(policy)]) == 0
    world = World(arm, stated | {"policy.file": str(policy)}, start=np.add(arm.pose, 0.6))
    world.start()
    world.loop.run_policy()
    assert world.run(5.5).speed < 0.3
    assert np.abs(world.q - arm.pose).max() < 0.02


def test_brisk_moves_of_a_rough_arm_raise_no_alarm(arm):
    random = np.random.default_rng(1)
    rough = {
        "link_mass": random.uniform(0.85, 1.15, len(arm.pose)),
        "payload_mass": arm.payload,
        "rotor_inertia": np.multiply(arm.rotors, 1.5),
        "extra_friction": 0.015,
        "delay": 0.004,
        "position_noise": 1e-4,
        "velocity_noise": 0.02,
    }
    world = World(arm, {"goal.speed": 1.0}, **rough)
    world.start(1.0)
    for goal in arm.pose + random.uniform(-0.5, 0.5, (4, len(arm.pose))):
        world.loop.go_to(goal)
        world.run(3.0)
        assert np.abs(world.q - goal).max() < 0.02
    assert not world.faults
