"""The soft limits of <safety_controller>, on the bundled arm."""

import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pytest
from support.arms import ARMS, BUNDLED, World, starter

from lqbr_control.config import schema
from lqbr_control.config.files import load_robot
from lqbr_control.errors import LqbrError
from lqbr_control.models.limits import Limits
from lqbr_control.reference.configured_goal import configured_goal
from lqbr_control.workflows.checks.goal import check_goal

ELBOW, HARD, SOFT = 3, 2.6, 1.2


def arm_with(folder, kind="revolute", **soft):
    tree = ET.parse(BUNDLED)
    elbow = tree.find("joint[@name='joint4']")
    elbow.set("type", kind)
    ET.SubElement(
        elbow, "safety_controller", {f"soft_{side}_limit": str(at) for side, at in soft.items()}
    )
    tree.write(folder / "arm.urdf")
    return replace(ARMS["bundled"], urdf=folder / "arm.urdf")


def configured(arm, values=()):
    """As the arm was set up before its URDF had soft limits."""
    config = schema.changed(starter(ARMS["bundled"]), {"robot.urdf": str(arm.urdf), **dict(values)})
    return load_robot(config), config


@pytest.mark.parametrize(
    ("tag", "values", "expected"),
    [
        ({"lower": -1, "upper": SOFT}, {}, (-1, SOFT)),
        ({"lower": -9, "upper": SOFT}, {}, (-HARD, SOFT)),
        ({"upper": SOFT}, {}, (0, SOFT)),
        ({}, {}, (-HARD, HARD)),
        ({"lower": 1, "upper": -1}, {}, (-HARD, HARD)),
        ({"kind": "continuous", "lower": -1, "upper": 1}, {}, (-np.inf, np.inf)),
        ({"lower": -1, "upper": SOFT}, {"robot.upper": 2}, (-1, 2)),
        ({"lower": -1, "upper": SOFT}, {"limits.upper": 2, "limits.lower": -0.5}, (-0.5, SOFT)),
    ],
)
def test_soft_limits_are_read_as_ros2_control_reads_them(tmp_path, tag, values, expected):
    robot, config = configured(arm_with(tmp_path, **tag), values)
    limits = Limits.of(robot, config.limits)
    assert (limits.lower[ELBOW], limits.upper[ELBOW]) == expected


def test_a_malformed_soft_limit_is_named(tmp_path):
    with pytest.raises(LqbrError, match="'joint4' has <safety_controller soft_upper_limit"):
        configured(arm_with(tmp_path, upper="1,2"))


def test_a_configured_goal_past_a_soft_limit_stops_there_with_a_warning(tmp_path):
    arm = arm_with(tmp_path, lower=-1, upper=SOFT)
    robot, config = configured(arm, {"goal.position": arm.pose})
    goal = configured_goal(robot, config, robot.home)
    np.testing.assert_array_equal(goal, np.minimum(arm.pose, SOFT))
    assert "<safety_controller> limit of 'joint4'" in str(list(check_goal(robot, config, goal)))
    with pytest.raises(LqbrError, match="puts joint 'joint4' at 3"):
        configured_goal(*configured(arm, {"goal.position": [0, 0, 0, 3, 0, 0, 0]}), robot.home)


@pytest.mark.long
@pytest.mark.parametrize("drive", ["effort", "position"])
def test_an_arm_past_a_soft_limit_arms_in_place_and_may_only_come_back(tmp_path, drive):
    world = World(replace(arm_with(tmp_path, lower=-1, upper=SOFT), drive=drive))
    assert world.start(1.0).travel < 0.001
    resting, elbow = world.q, np.eye(7)[ELBOW]
    assert SOFT + 0.15 < resting[ELBOW] < HARD
    with pytest.raises(LqbrError, match="puts joint 'joint4'"):
        world.loop.go_to(resting + 0.1 * elbow)
    world.loop.follow([1.0], [resting - 0.4 * elbow], [0 * elbow])
    world.run(1.5)
    np.testing.assert_allclose(world.q, resting - 0.4 * elbow, atol=0.01)
    with pytest.raises(LqbrError, match=f"between -1 and {SOFT}"):
        world.loop.follow([1.0], [resting], [0 * elbow])
    assert not world.faults
