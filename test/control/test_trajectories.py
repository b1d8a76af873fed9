import numpy as np
import pytest
from scipy.interpolate import BPoly
from support.scenarios import armed_arm, bundled, trace

from lqbr_control.control.limits import Limits
from lqbr_control.control.motion import Motion
from lqbr_control.control.reach import Reach
from lqbr_control.control.trajectory import Waypoint, splice
from lqbr_control.errors import ConfigError

ROBOT, CONFIG = bundled("arm")
LIMITS, NAMES, ZERO = Limits.of(ROBOT, CONFIG.limits), ROBOT.joint_names, np.zeros(7)
RESTING = Motion.approach(0.0, np.zeros((3, 7)), ZERO, np.ones(7))


@pytest.mark.parametrize("orders", [1, 2, 3])
def test_pieces_are_linear_cubic_or_quintic_as_the_points_allow(orders):
    rng = np.random.default_rng(orders)
    times, points = np.array([0.0, 1.0, 2.5, 3.0]), rng.uniform(-0.2, 0.2, (4, 3, 7))
    points[0], points[-1, 1:] = 0.0, 0.0
    waypoints = [Waypoint(t, *p[:orders, ::-1]) for t, p in zip(times[1:], points[1:], strict=True)]
    motion = splice(ROBOT, LIMITS, RESTING, 10.0, 10.0, NAMES[::-1], waypoints)
    oracle, at = BPoly.from_derivatives(times, points[:, :orders]), rng.uniform(0, 3, 50)
    expected = np.hstack([oracle(at, order) for order in range(3)])
    np.testing.assert_allclose(motion.sample(10 + at), expected, atol=1e-9)
    np.testing.assert_array_equal(motion.at(99.0), [points[-1, 0], ZERO, ZERO])


@pytest.mark.parametrize(
    ("names", "waypoints", "start", "cause"),
    [
        (NAMES, [], 0, "1 to 100000 points"),
        (["elbow", *NAMES[1:]], [Waypoint(1, ZERO)], 0, "'elbow' is unknown"),
        (NAMES[1:], [Waypoint(1, ZERO[1:])], 0, "add joint1"),
        (NAMES, [Waypoint(1, ZERO[1:])], 0, "6 positions for 7 joints"),
        (NAMES, [Waypoint(1, ZERO), Waypoint(1, ZERO)], 0, "strictly increasing"),
        (NAMES, [Waypoint(1, ZERO)], -5, "ended 4 s ago"),
        (NAMES, [Waypoint(1, ZERO, ZERO + 0.1)], 0, "velocities must be zero"),
        (NAMES, [Waypoint(1, ZERO * np.nan)], 0, "not finite"),
        (NAMES, [Waypoint(9, ZERO + 2.5)], 0, "'joint2' at 2.5"),
        (NAMES, [Waypoint(0.1, ZERO + 1)], 0, "over its limit of 2.2"),
        (NAMES, [Waypoint(0, ZERO + 0.3), Waypoint(5, ZERO)], 0, "starts 0.3 from"),
    ],
)
def test_a_bad_trajectory_is_refused_with_its_cause(names, waypoints, start, cause):
    with pytest.raises(ConfigError, match=cause):
        splice(ROBOT, LIMITS, RESTING, 10.0, 10.0 + start, names, waypoints)


def test_a_previewed_trajectory_is_tracked_without_lag():
    loop = armed_arm()
    planner, start, times = loop.planner, loop.plant.position, np.linspace(0.05, 2, 40)
    waypoints = [
        Waypoint(t, start + 0.3 * (1 - np.cos(np.pi * t)), ZERO + 0.3 * np.pi * np.sin(np.pi * t))
        for t in times
    ]
    now = planner.time + planner.latency
    motion = splice(ROBOT, LIMITS, planner.goals.motion, now, now, NAMES, waypoints)
    planner.goals.follow(motion)
    errors = trace(loop, 2.2, lambda loop: loop.plant.position - motion.at(loop.plant.time)[0])
    assert np.abs(errors).max() < 0.006  # a lag of one knot would give 0.009
    assert not loop.judge.faults


def test_frame_goals_are_reached_from_afar_or_refused():
    reach, rng = Reach(ROBOT, "tool"), np.random.default_rng(0)
    for q in rng.uniform(-1.5, 1.5, (10, 7)):
        position, _ = ROBOT.frame_pose("tool", q)
        found = reach.solve(position, (), ZERO, LIMITS)
        np.testing.assert_allclose(ROBOT.frame_pose("tool", found)[0], position, atol=1e-4)
    with pytest.raises(ConfigError, match="'tool' cannot reach"):
        reach.solve([2, 0, 0.3], (), ZERO, LIMITS)
