"""MoveIt's trajectories at full speed, on an FR3 and a UR5 as `lqbr init` sets them up."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from support import moveit
from support.arms import ARMS, TICK, Arm, World, starter

from lqbr_control.config.files import load_robot
from lqbr_control.errors import ConfigError
from lqbr_control.job import finish
from lqbr_control.models.limits import Limits
from lqbr_control.reference.motion import Motion, at_rest
from lqbr_control.reference.trajectory import Trajectory, Waypoints

START_TOLERANCE = 0.01  # rad between the robot and a first point, which MoveIt allows
# Times the velocity limit. The rotors are several times as heavy as `init` guesses.
MAX_SPEED = {"effort": 1.025, "impedance": 1.04, "position": 1.01, "velocity": 1.01}


class Case(NamedTuple):
    arm: Arm
    acceleration: np.ndarray
    far: np.ndarray  # from the arm's pose: far enough to reach the velocity limits


@pytest.fixture(scope="module", params=["fr3", "ur5"])
def case(request):
    if request.param == "ur5":
        return Case(ARMS["ur5"], moveit.UR_ACCELERATION, np.array([3, -0.6, -2.5, 2.5, 2.8, -3]))
    urdf = request.getfixturevalue("third_party_robots") / "franka_fr3.urdf"
    pose, rotors = (0, -0.3, 0, -2.0, 0, 1.8, 0.7), (0.6, 0.6, 0.45, 0.45, 0.2, 0.2, 0.2)
    far = np.array([2.5, 0.9, -1, 0.8, 2, 1.5, -2.5])
    return Case(Arm(urdf, "fr3_link8", pose, pose, rotors), moveit.FRANKA_ACCELERATION, far)


@pytest.fixture(scope="module")
def robot(case):
    return load_robot(starter(case.arm))


def splice(case, robot, timed, offset=0.0, start=0.0):
    """At the time 0, from rest at `offset` from the first point."""
    resting = Motion.through(np.zeros(1), at_rest(timed.positions[0] + offset)[None])
    limits = Limits.of(robot, starter(case.arm).limits)
    trajectory = Trajectory(robot, limits, robot.dynamics.parameters.values())
    finish(trajectory.prepare(Waypoints(robot.joint_names, *timed), resting, 0.0))
    return trajectory.splice(resting, 0.0, start)


def test_paths_all_over_the_range_and_along_its_limits_are_accepted(case, robot):
    rng, limits = np.random.default_rng(0), (robot.velocity_limit, case.acceleration)
    for _ in range(2):
        corners = rng.uniform(robot.lower, robot.upper, (4, robot.nq))
        on_limits = np.clip(2 * corners, robot.lower, robot.upper)
        for timed in (
            moveit.time_optimal(corners, *limits),
            moveit.time_optimal(on_limits, *limits),
            moveit.pilz_point_to_point(*on_limits[:2], *limits),
            moveit.pilz_cartesian(moveit.time_optimal(corners[:2], *limits)),
        ):
            motion = splice(case, robot, timed)
            passed = motion.sample(timed.times)[:, : robot.nq]
            np.testing.assert_allclose(passed, timed.positions, atol=0.005)
            between = motion.sample(np.arange(0, motion.end_time, 0.01))
            assert (np.abs(between[:, -robot.nq :]) < 2 * case.acceleration).all()


@pytest.mark.parametrize("duration", [1e-6, 5e-4, 0.003, 0.02, 0.06, 0.09])
def test_a_last_piece_of_any_length_asks_for_no_jolt(case, robot, duration):
    pose, limits = np.array(case.arm.pose), (0.6 * robot.velocity_limit, 0.6 * case.acceleration)
    plain = moveit.with_last_piece(
        duration, lambda way: moveit.time_optimal([pose, pose + way * case.far / 2], *limits)
    )
    assert np.diff(plain.times)[-1] == pytest.approx(duration, rel=0.5)
    for timed in (plain, moveit.ruckig_smoothed(plain), moveit.pilz_cartesian(plain)):
        motion = splice(case, robot, timed)
        ending = motion.sample(np.linspace(timed.times[-2], timed.times[-1], 50))
        assert (np.abs(ending[:, -robot.nq :]) < 3 * case.acceleration).all()
        assert motion.end_time == timed.times[-1]
        np.testing.assert_array_equal(motion.position_at(motion.end_time), timed.positions[-1])


@pytest.mark.parametrize("start", [-0.004, 0.0, 1e-12, 0.002, 0.05, 0.09, 1.0])
def test_a_first_point_beside_the_robot_is_joined_whenever_it_starts(case, robot, start):
    pose = np.array(case.arm.pose)
    timed = moveit.time_optimal([pose, pose + case.far], robot.velocity_limit, case.acceleration)
    motion = splice(case, robot, timed, START_TOLERANCE, start)
    np.testing.assert_allclose(motion.position_at(start + 0.5), timed.positions[5], atol=1e-9)
    waiting = motion.sample(np.linspace(0, max(start, 0), 50))
    assert np.abs(waiting[:, robot.nq : 2 * robot.nq]).max() < 0.5
    with pytest.raises(ConfigError, match=r"starts 0\.1 from"):
        splice(case, robot, timed, np.eye(robot.nq)[-1] / 10, min(start, 0.05))


def test_a_trajectory_timed_for_a_faster_or_stronger_arm_is_refused(case, robot):
    ends = case.arm.pose + np.outer([0, 1], case.far)
    fast = moveit.time_optimal(ends, 1.03 * robot.velocity_limit, case.acceleration)
    with pytest.raises(ConfigError, match=r"moves joint .* over its limit"):
        splice(case, robot, fast)
    ends = case.arm.pose + np.outer([0, 0.3], np.ones(robot.nq))
    abrupt = moveit.time_optimal(ends, 2 * robot.velocity_limit, 4 * case.acceleration.max())
    with pytest.raises(ConfigError, match="effort"):
        splice(case, robot, abrupt)


def path_error(trace, timed):
    times = np.minimum(TICK * np.arange(1, len(trace.q) + 1), timed.times[-1])
    path = CubicSpline(timed.times, timed.positions, bc_type="clamped")(times)
    return np.abs(trace.q - path).max()


def armed(case, drive="effort"):
    world = World(replace(case.arm, drive=drive), {"robot.rotor_inertia": None}, servo_lag=0.02)
    world.start()
    return world


@pytest.mark.long
@pytest.mark.parametrize("drive", MAX_SPEED)
def test_full_speed_is_followed_closely_and_ends_in_time(case, drive):
    world, pose = armed(case, drive), np.array(case.arm.pose)
    limits = world.robot.velocity_limit, case.acceleration
    across = case.far * np.append(-1, np.ones(len(pose) - 1))
    for plan in (
        lambda q: moveit.time_optimal([q + START_TOLERANCE, pose + case.far], *limits),
        lambda q: moveit.time_optimal([q - START_TOLERANCE, pose + across, pose], *limits),
        lambda q: moveit.time_optimal([q, q + 0.3], *limits),
        lambda q: moveit.pilz_point_to_point(q, pose + 0.6 * across, *limits),
        lambda q: moveit.pilz_cartesian(moveit.time_optimal([q, pose], *0.6 * np.array(limits))),
    ):
        timed = plan(world.q)
        world.loop.follow(*timed)
        trace = world.run(timed.allowance)
        assert path_error(trace, timed) < 0.025  # at 95% of the limit it would be over 0.1
        assert (np.abs(trace.v) < MAX_SPEED[drive] * world.robot.velocity_limit).all()
        assert np.abs(trace.q[-200:] - timed.positions[-1]).max() < START_TOLERANCE / 2
        assert np.abs(trace.v[-200:]).max() < 0.05
        assert not world.faults


@pytest.mark.long
def test_with_its_rotors_stated_an_arm_follows_a_cartesian_move_at_full_acceleration(case):
    world = World(case.arm)
    world.start()
    ends, limits = (
        [world.q, world.q + 0.6 * case.far],
        (world.robot.velocity_limit, case.acceleration),
    )
    timed = moveit.pilz_cartesian(moveit.time_optimal(ends, *limits))
    world.loop.follow(*timed)
    assert path_error(world.run(timed.allowance), timed) < 0.01
    assert not world.faults


@pytest.mark.long
def test_a_goal_that_is_cancelled_at_full_speed_stops_on_its_line(case):
    world = armed(case)
    start, limits = world.q, (world.robot.velocity_limit, case.acceleration)
    timed = moveit.time_optimal([start, start + case.far], *limits)
    world.loop.follow(*timed)
    assert (np.abs(world.run(timed.times[-1] / 2).v[-1]) / limits[0]).max() > 0.98
    planner = world.loop.planning.planner
    planner.goals.halt(planner.time)
    trace = world.run(1.0)
    fractions = (trace.q - start) @ case.far / (case.far @ case.far)
    assert np.abs(trace.q - start - np.outer(fractions, case.far)).max() < 0.02
    assert fractions.max() < 0.9
    assert np.abs(trace.v[-1]).max() < 0.05
    assert not world.faults
