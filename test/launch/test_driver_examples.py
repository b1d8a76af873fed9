"""The files in config/ros2_control agree with each other, and control a simulated drive."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from support.robots import UR5
from support.scenarios import configured

from lqbr_control.config.files import load_config
from lqbr_control.description import transmissions, urdf
from lqbr_control.messages.report import Mode
from lqbr_control.workflows.lockstep import Lockstep

EXAMPLES = Path(__file__).parents[2] / "config/ros2_control"


@pytest.mark.parametrize("name", ["fr3", "ur", "gz_control"])
def test_the_controllers_drive_our_joints_in_our_order_at_our_rate(name):
    config = load_config(EXAMPLES / f"{name}.yaml")
    theirs = yaml.safe_load((EXAMPLES / f"{name}_controllers.yaml").read_text())
    nodes = {node: v["ros__parameters"] for node, v in theirs.get("/**", theirs).items()}
    drive, joints = config.drive, list(config.robot.actuated or config.robot.joints)
    assert nodes[drive.forward_controller] == {"joints": joints, "interface_name": "effort"}
    assert drive.command_topic == f"{drive.forward_controller}/commands"
    assert nodes[drive.controller_manager]["update_rate"] == config.controller.rate
    for controller in filter(None, (drive.forward_controller, drive.stop_controller)):
        assert nodes[controller]["joints"] == joints
        assert "type" in nodes[drive.controller_manager][controller]


def test_the_bridge_and_the_gazebo_description_carry_our_topics_and_joints():
    config = load_config(EXAMPLES / "gz_bridge.yaml")
    bridged = yaml.safe_load((EXAMPLES / "gz_bridge_topics.yaml").read_text())
    directions = {topic["ros_topic_name"]: topic["direction"] for topic in bridged}
    (joint,) = config.robot.actuated
    assert directions[config.drive.state_topic] == "GZ_TO_ROS"
    assert directions[config.drive.command_topic.format(joint=joint)] == "ROS_TO_GZ"
    path = EXAMPLES / "gz_cartpole.urdf.xacro"
    assert transmissions.declared_drives(urdf.parse(urdf.read_file(path)))[1] == [joint]
    assert urdf.parse(urdf.read_file(path, ["bridge:=true"])).findtext(".//joint_name") == joint


@pytest.mark.parametrize("name", ["fr3", "ur", "gz_control", "gz_bridge"])
def test_an_example_arms_holds_and_moves_a_simulated_drive(name, third_party_robots):
    descriptions = {"fr3": third_party_robots / "franka_fr3.urdf", "ur": UR5}
    values = {"robot.urdf": str(descriptions[name])} if name in descriptions else {}
    loop = Lockstep(*configured(str(EXAMPLES / f"{name}.yaml"), values), hardware=True)
    start = loop.plant.position.copy()
    loop.run(0.05)
    assert loop.controller.arm(loop.plant.time) is None
    loop.run(0.5)
    np.testing.assert_allclose(loop.plant.position, start, atol=0.01)
    target = start.copy()
    target[loop.plant.robot.actuated] += 0.2
    loop.planner.go_to(target)
    loop.run(4.0)
    np.testing.assert_allclose(loop.plant.position, target, atol=0.02)
    assert loop.controller.mode is Mode.ACTIVE
    assert not loop.judge.faults
