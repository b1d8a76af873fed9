"""The planner's structures, constraints, end cost and retuning."""

from unittest import mock

import numpy as np
import pytest
from adaptive_cases import TWO_LINKS, WEIGHING, configured, two_links

from lqbr_control.errors import ConfigError
from lqbr_control.job import finish
from lqbr_control.mpc.planner import Planner
from lqbr_control.optimize.gradient import Optimizer
from lqbr_control.policies.policy import Policy
from lqbr_control.policies.storage import save_policy
from lqbr_control.reference.motion import Motion

BRISK = {"mpc.rate": 50, "mpc.iterations": 1}


@pytest.mark.parametrize(
    "policy",
    [
        {"policy.structure": "linear", "mpc.models": 2},
        {"policy.structure": "linear", "policy.decentralized": True},
        {"policy.structure": "features", "policy.features": ["cubic"]},
        {"policy.structure": "local"},
        {"policy.structure": "dynamic", "policy.sensors": ["position"], "policy.memory": 2},
    ],
    ids=lambda policy: "-".join(map(str, policy.values())),
)
def test_a_stationary_policy_adapts_and_settles(policy):
    loop = two_links(WEIGHING | BRISK | policy | {"simulation.duration": 3})
    assert loop.run().settled
    assert loop.planner.estimates["payload_mass"] == pytest.approx(1.0, rel=0.05)


def test_a_reoptimized_linear_gain_follows_the_weights():
    loop, gains = two_links(BRISK | {"policy.structure": "linear"}), []
    for weight in (100, 900):
        loop.control.set({"cost.position": weight})
        loop.run(1.5)
        gains.append(loop.controller.plan.blocks[0, 6:])
        regulator = loop.controller.plan.fallback[6:]
        np.testing.assert_allclose(gains[-1], regulator, atol=0.05 * np.abs(regulator).max())
    assert gains[1][0] < 2 * gains[0][0] < 0


def test_most_plans_need_no_new_hessian():
    loop = two_links(BRISK | {"policy.structure": "linear"})
    with mock.patch.object(Optimizer, "expand", autospec=True, side_effect=Optimizer.expand) as spy:
        assert loop.run().settled  # 125 plans
    assert 0 < spy.call_count < 15


def test_a_compensator_that_a_new_pose_unsettles_is_designed_again():
    policy = {"policy.structure": "dynamic", "policy.sensors": ["position"]}
    move = {"simulation.start": [3.1, 0.0], "goal.position": [0.3, 2.4], "cost.position": 10}
    assert two_links(BRISK | policy | move | {"simulation.duration": 6}).run().settled


def watch(loop, measure, seconds=1.0):
    return np.array([(loop.step(), measure())[1] for _ in range(round(1000 * seconds))])


def test_multipliers_keep_the_frame_out_of_a_sphere_and_a_half_space():
    frame = {"goal.frame": "tip", "cost.frame_position": 0, "cost.frame_orientation": 0}
    free = two_links({})
    robot = free.plant.robot
    tips = watch(free, lambda: robot.frame_pose("tip", free.plant.position)[0])
    centre, wall = tips[500] + [0.03, 0, 0], tips[:, 0].max() - 0.01
    obstacles = {
        "constraints.spheres": [*centre, 0.06],
        "constraints.half_spaces": [wall, 0, 0, -1, 0, 0],
    }

    def intrusion(step):
        loop = two_links(frame | obstacles | {"constraints.multiplier_step": step})
        tips = watch(loop, lambda: robot.frame_pose("tip", loop.plant.position)[0])
        return max(0.06 - np.linalg.norm(tips - centre, axis=1).min(), tips[:, 0].max() - wall)

    assert intrusion(0.2) < 1e-3 < intrusion(0.0)


def test_the_plan_keeps_an_effort_rate_and_names_what_it_breaks():
    def worst_rate(planned):
        slow = {"limits.effort_rate": 20, "constraints.effort_rate": planned}
        slow |= {"cost.limit": 1000, "mpc.iterations": 30}  # a new goal leaves multipliers no time
        loop = two_links(slow | {"simulation.start": [3.14, 0], "goal.position": [3.14, 0]})
        loop.run(0.05)
        goals, now = loop.planner.goals, loop.planner.time  # a goal itself would be slowed to suit
        goals.follow(Motion.approach(now + 0.5, goals.motion.at(now), np.array([2.2, 0.3]), 2.0))
        loop.run(0.05)
        efforts = watch(loop, lambda: loop.controller.plan.blocks[:10, 4:6], 1.1)
        return np.abs(np.diff(efforts, axis=1)).max() / 0.01

    assert worst_rate(True) < 20 * 1.05 < worst_rate(False)
    loop = two_links({})
    loop.run(0.5)
    assert loop.planner.violation == ("", 0.0)
    speed = abs(loop.plant.velocity[0])
    loop.control.set({"limits.velocity": [0.5, 40]})
    name, amount = loop.planner.violation
    assert name == "shoulder velocity" and amount == pytest.approx(speed - 0.5, abs=0.3)


def test_a_saved_policys_value_serves_as_the_end_cost(tmp_path):
    loop = two_links({})
    loop.run(1.5)
    robot, block = loop.plant.robot, loop.controller.plan.fallback
    structure = two_links({"policy.structure": "linear"}).planner.structure
    soft = np.concatenate([block[:6], block[6:] * np.tile([0.3, 0.3, 1, 1], 2)])
    gains = []
    for name, row in (("best", block), ("soft", soft)):
        save_policy(tmp_path / name, Policy(structure, row[None], 0.01), robot)
        ending = {"cost.end": "policy", "cost.end_policy": str(tmp_path / name), "mpc.horizon": 4}
        short = two_links(ending)
        assert short.run().settled
        gains.append(short.controller.plan.blocks[0, 6:])
    # The regulator's own value makes any horizon give the regulator.
    np.testing.assert_allclose(gains[0], block[6:], atol=0.01 * np.abs(block).max())
    assert np.abs(gains[1] - block[6:]).max() > 0.03 * np.abs(block).max()


@pytest.mark.parametrize("structure", ["time_varying", "linear"])
def test_weights_that_delay_would_unsettle_are_refused_whole(structure):
    loop = two_links(BRISK | {"robot.delay": 0.008, "policy.structure": structure})
    loop.run(0.5)
    before = loop.planner.settings
    with pytest.raises(ConfigError, match=r"fails in simulation.*8 ms of delay"):
        loop.control.set({"cost.position": 1e6, "cost.effort": 1e-8, "goal.position": [2.0, 0.0]})
    assert loop.planner.settings is before
    loop.control.set({"cost.position": 150, "mpc.horizon": 20})
    assert loop.run(2.5).settled


def test_the_same_weights_pass_without_delay():
    planner = Planner(*configured("acrobot", TWO_LINKS))
    stiff = configured("acrobot", TWO_LINKS | {"cost.position": 1e6, "cost.effort": 1e-8})[1]
    finish(planner.check(stiff))
    planner.adopt(stiff)
    assert planner.settings is stiff
