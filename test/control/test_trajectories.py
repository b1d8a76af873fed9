import numpy as np
import pytest
from scipy.interpolate import BPoly
from support.scenarios import armed_arm, bundled, trace

from lqbr_control.errors import ConfigError
from lqbr_control.job import finish
from lqbr_control.models.limits import Limits
from lqbr_control.reference.inverse_kinematics import InverseKinematics, PoseGoal
from lqbr_control.reference.motion import Motion
from lqbr_control.reference.trajectory import Trajectory, Waypoints

ROBOT, CONFIG = bundled("arm")
LIMITS, NAMES, ZERO = Limits.of(ROBOT, CONFIG.limits), ROBOT.joint_names, np.zeros(7)
RESTING = Motion.approach(0.0, np.zeros((3, 7)), ZERO, np.ones(7))


def splice(waypoints, start=10.0):
    """At the time 10, from rest at zero."""
    trajectory = Trajectory(ROBOT, LIMITS, ROBOT.dynamics.parameters.values())
    finish(trajectory.prepare(waypoints, RESTING, 10.0))
    return trajectory.splice(RESTING, 10.0, start)


@pytest.mark.parametrize("orders", [1, 2, 3])
def test_pieces_are_linear_cubic_or_quintic_as_the_points_allow(orders):
    rng = np.random.default_rng(orders)
    times, points = np.array([0.0, 1.0, 2.5, 3.0]), rng.uniform(-0.2, 0.2, (4, 3, 7))
    points[0], points[-1, 1:] = 0.0, 0.0
    motion = splice(Waypoints(NAMES[::-1], times[1:], *points[1:, :orders, ::-1].swapaxes(0, 1)))
    oracle, at = BPoly.from_derivatives(times, points[:, :orders]), rng.uniform(0, 3, 50)
    expected = np.hstack([oracle(at, order) for order in range(3)])
    np.testing.assert_allclose(motion.sample(10 + at), expected, atol=1e-9)
    np.testing.assert_array_equal(motion.at(99.0), [points[-1, 0], ZERO, ZERO])


@pytest.mark.parametrize(
    ("names", "points", "start", "cause"),
    [
        (NAMES, ([], []), 0, "1 to 100000 points"),
        (["elbow", *NAMES[1:]], ([1], [ZERO]), 0, "'elbow' is unknown"),
        (NAMES[1:], ([1], [ZERO[1:]]), 0, "add joint1"),
        (NAMES, ([1], [ZERO[1:]]), 0, r"shape \(1, 6\).*each of 7 joints"),
        (NAMES, ([1, 2], [ZERO, ZERO[1:]]), 0, "all of one length"),
        (NAMES, ([1, 1], [ZERO, ZERO]), 0, "strictly increasing"),
        (NAMES, ([1], [ZERO]), -5, "ended 4 s ago"),
        (NAMES, ([1], [ZERO], [ZERO + 0.1]), 0, "velocities must be zero"),
        (NAMES, ([1], [ZERO * np.nan]), 0, "not finite"),
        (NAMES, ([9], [ZERO + 2.5]), 0, "'joint2' at 2.5"),
        (NAMES, ([0.1], [ZERO + 1]), 0, "over its limit of 2.2"),
        (NAMES, ([0, 5], [ZERO + 0.3, ZERO]), 0, "starts 0.3 from"),
        (NAMES, ([0.25], [ZERO + 0.3]), 0, "changes the velocity of joint 'joint1' by 1.2"),
        (NAMES, ([0.2], [ZERO + 0.085], [ZERO]), 0, "changes the effort of joint 'joint2'"),
        (NAMES, ([1, 1.02, 1.04], [ZERO, ZERO + 0.02, ZERO], [ZERO] * 3), 0, "takes an effort of"),
    ],
)
def test_a_bad_trajectory_is_refused_with_its_cause(names, points, start, cause):
    with pytest.raises(ConfigError, match=cause):
        splice(Waypoints(names, *points), 10.0 + start)


def test_a_previewed_trajectory_is_tracked_without_lag():
    loop = armed_arm()
    start, began, times = loop.plant.position, loop.plant.time, np.linspace(0.05, 2, 40)[:, None]

    def path(time):
        return start + 0.3 * (1 - np.cos(np.pi * np.minimum(time, 2)))

    loop.control.follow(times, path(times), ZERO + 0.3 * np.pi * np.sin(np.pi * times))
    errors = trace(loop, 2.2, lambda loop: loop.plant.position - path(loop.plant.time - began))
    assert np.abs(errors).max() < 0.006  # a lag of one knot would give 0.009
    assert not loop.judge.faults


def test_frame_goals_are_reached_from_afar_or_refused():
    reach, rng = InverseKinematics(ROBOT), np.random.default_rng(0)
    for q in rng.uniform(-1.5, 1.5, (10, 7)):
        position, _ = ROBOT.frame_pose("tool", q)
        found = finish(reach.solve([PoseGoal("tool", position)], ZERO, LIMITS))
        np.testing.assert_allclose(ROBOT.frame_pose("tool", found)[0], position, atol=1e-4)
    with pytest.raises(ConfigError, match="'tool' cannot reach"):
        finish(reach.solve([PoseGoal("tool", [2, 0, 0.3])], ZERO, LIMITS))
