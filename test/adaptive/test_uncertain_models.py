import casadi as ca
import mujoco
import numpy as np
import pytest
from adaptive_cases import configured

from lqbr_control.costs.tracking import tracking_cost
from lqbr_control.errors import LqbrError
from lqbr_control.optimize.trajectory.optimizer import TrajectoryOptimizer
from lqbr_control.optimize.trajectory.robust import RobustOptimizer
from lqbr_control.simulation.mujoco_plant import MujocoPlant
from lqbr_control.workflows.lockstep import Lockstep


def test_the_model_matches_mujoco_with_a_payload_and_scaled_links():
    changes = {
        "robot.links": ["link2", "link7"],
        "robot.payload_centre": [0.0, 0.1, 0.0],
        "simulation.link_mass": [1.3, 0.6],
        "simulation.payload_times": [],
        "simulation.friction": 0,
    }
    robot, config = configured("arm_payload", changes)
    plant, d = MujocoPlant(robot, config), robot.dynamics
    q, v, a = np.random.default_rng(0).uniform(-1, 1, (3, robot.nq))
    plant.data.qpos[:], plant.data.qvel[:], plant.data.qacc[:] = q, v, a
    mujoco.mj_inverse(plant.model, plant.data)
    load = ca.Function("load", [d.parameters.symbol], [d.load(*map(ca.SX, (q, v, a)))])
    np.testing.assert_allclose(
        load(plant.parameters).full().ravel(), plant.data.qfrc_inverse, atol=1e-6
    )


@pytest.fixture(scope="module")
def balancing():
    robot, _ = configured("cartpole_uncertain", {})
    plant = robot.plant(0.02)
    cost = tracking_cost(robot, plant, position=[10, 50], effort=0.1)
    return plant, cost, np.array([0.1, 0.1, 0.0, 0.0])


def solved(optimizer, start):
    optimizer.cost.weights.assign(optimizer.weights, end_state=10 * np.eye(4))
    optimizer.gains[:] = [10.0, 60.0, 10.0, 10.0]
    return optimizer.solve(start, 300, 1e-12)


def test_equal_models_give_the_single_models_policy(balancing):
    plant, cost, start = balancing
    single, robust = TrajectoryOptimizer(plant, cost, 40), RobustOptimizer(plant, cost, 40, 11)
    assert solved(robust, start).cost == pytest.approx(solved(single, start).cost, rel=1e-8)
    np.testing.assert_allclose(robust.blocks(40), single.blocks(40), rtol=1e-3, atol=1e-3)


def test_the_shared_feedforward_minimizes_the_weighted_mean_cost(balancing):
    plant, cost, start = balancing
    robust, probe = RobustOptimizer(plant, cost, 40, 3), TrajectoryOptimizer(plant, cost, 40)
    plant.parameters.assign(robust.models, link_mass=[[0.7, 1.3], [1.0, 1.0], [1.4, 0.8]])
    robust.model_weights[:] = weights = np.array([0.5, 0.2, 0.3])
    reached = solved(robust, start).cost
    probe.weights[:] = robust.weights

    def mean_cost(nudge):
        costs = []
        for model in robust.models:
            probe.states[:], probe.gains[:] = robust.states, robust.gains
            probe.parameters[:], probe.efforts[:] = model, robust.efforts + nudge
            costs.append(probe.solve(start, 0).cost)
        return weights @ costs

    assert mean_cost(0.0) == pytest.approx(reached, rel=1e-9)
    nudges = 0.05 * np.random.default_rng(0).standard_normal((10, 40, 1))
    assert min(mean_cost(sign * nudge) for nudge in nudges for sign in (1, -1)) > reached


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"uncertain.payload_mass": [0, 1]}, "needs robot.payload_frame"),
        ({"uncertain.payload_centre": 0.1}, "needs a range in uncertain.payload_mass"),
        ({"uncertain.friction": [0, 1, 2]}, r"takes \[min, max\]"),
        ({"uncertain.link_mass": [1.1, 1.4]}, "leaves out the model's 1"),
        ({"uncertain.delay": [0.03, 0.0]}, "leaves out"),
        ({"robot.links": ["cart", "nothing"]}, "No link is named 'nothing'"),
        ({"robot.links": ["cart", "tip"]}, "'tip' has no mass"),
        ({"simulation.payload_mass": 1}, "needs robot.payload_frame"),
        ({"constraints.spheres": [0, 0, 1]}, "four numbers"),
        ({"constraints.spheres": [0, 0, 1, 0.1]}, "needs goal.frame"),
        ({"cost.end": "policy"}, "cost.end_policy must name"),
        ({"policy.structure": "linear", "policy.starts": 3}, "raise policy.starts to 5"),
        ({"policy.structure": "linear", "constraints.effort_rate": True}, "use time_varying"),
    ],
)
def test_bad_settings_name_the_way_out(changes, words):
    with pytest.raises(LqbrError, match=words):
        Lockstep(*configured("cartpole_uncertain", changes)).step()
