import numpy as np
import pytest
from adaptive_cases import two_links

from lqbr_control.errors import PlanError
from lqbr_control.messages.plan import PlanFormat


def errors_from_truth(loop, ticks_ahead):
    tracks = loop.record()
    loop.run(1.2)
    estimates, truth = (tracks[name].track()["state"] for name in ("reports", "truth"))
    return np.abs(estimates[200:1000] - truth[200 + ticks_ahead : 1000 + ticks_ahead]).max(0)


def test_the_estimate_is_of_the_moment_at_which_the_command_acts():
    ahead, now = (errors_from_truth(two_links({"robot.delay": 0.02}), n) for n in (20, 0))
    assert ahead[:2].max() < 5e-4 and now[0] > 0.02
    assert ahead[2] < now[2] / 5


def test_the_unknown_torque_removes_steady_error_and_health_shows_a_wrong_model():
    push = {"simulation.push": [3, -1], "simulation.push_times": [0], "robot.friction": 0}
    loop, blind = two_links(push), two_links(push | {"estimator.disturbance_bandwidth": 0})
    np.testing.assert_allclose(loop.run().final_position, [1.2, 0.8], atol=1e-4)
    np.testing.assert_allclose(loop.controller.report.disturbance, [3, -1], atol=0.01)
    assert np.abs(blind.run().final_position - [1.2, 0.8]).max() > 0.005
    assert loop.estimator.health["healthy"]
    assert blind.estimator.health["surprise"] > 100 * loop.estimator.health["surprise"]


def test_uneven_and_overtaken_stamps_give_the_true_velocity():
    estimator, random = two_links({}).estimator, np.random.default_rng(0)
    times = np.cumsum(random.uniform(0.0002, 0.003, 300))
    for index in range(10, 290, 10):
        times[[index, index + 1]] = times[[index + 1, index]]
    for time in times:
        estimator.update(time, ["shoulder", "elbow"], [0.7 * time, -0.2 * time])
    np.testing.assert_allclose(estimator.estimate.velocity, [0.7, -0.2], atol=1e-6)
    assert estimator.health["rejected"] == 28 and estimator.health["restarts"] == 0


def test_one_glitch_from_a_driver_that_differentiates_leaves_a_still_joint_trusted():
    estimator, names = two_links({}).estimator, ["shoulder", "elbow"]
    positions = np.full(300, 0.3)
    positions[100] = 0.25
    for index, velocity in enumerate(np.diff(positions, prepend=0.3) / 0.001):
        estimator.update(0.001 * index, names, [positions[index], 0.0], [velocity, 0.0])
    assert not estimator.estimate.sensors.any()
    assert estimator.time == pytest.approx(0.299)


def test_unfiltered_positions_are_the_readings():
    loop = two_links({"estimator.filter_positions": False, "simulation.resolution": 0.001})
    loop.run(0.3)
    counts = loop.estimator.estimate.position / 0.001
    assert counts == pytest.approx(np.round(counts), abs=1e-6)


def test_a_plan_with_a_delay_that_cannot_be_bridged_is_refused():
    loop = two_links({})
    loop.run(0.05)
    robot, plan = loop.plant.robot, loop.controller.plan
    robot.dynamics.parameters.assign(plan.parameters, loop_delay=1e9)
    wire = PlanFormat(robot, loop.planner.structure)
    with pytest.raises(PlanError, match="its delay"):
        wire.unpack(wire.pack(plan))
