"""The files in config/ros2_control agree with each other, and control a simulated drive."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from support.robots import UR5
from support.scenarios import configured

from lqbr_control.config.files import load_config
from lqbr_control.description import transmissions, urdf
from lqbr_control.drives import DRIVES
from lqbr_control.messages.command_routes import command_routes
from lqbr_control.messages.report import Mode
from lqbr_control.workflows.lockstep import Lockstep

EXAMPLES = Path(__file__).parents[2] / "config/ros2_control"
WITH_CONTROLLERS = ["fr3", "ur", "ur_position", "so100", "impedance_arm", "gz_control"]
MANAGER_PRIORITY = 50  # ros2_control's default


def claims_of(parameters):
    """The command interfaces of either kind of forward controller, in the order of its array."""
    joints = parameters.get("joints") or [parameters["joint"]]
    interfaces = parameters.get("interface_names") or [parameters["interface_name"]]
    return [f"{joint}/{interface}" for interface in interfaces for joint in joints]


@pytest.mark.parametrize("name", WITH_CONTROLLERS)
def test_the_controllers_take_our_commands_in_our_order_at_our_rate(name):
    config = load_config(EXAMPLES / f"{name}.yaml")
    path = EXAMPLES / f"{name.removesuffix('_position')}_controllers.yaml"
    theirs = yaml.safe_load(path.read_text())
    nodes = {node: v["ros__parameters"] for node, v in theirs.get("/**", theirs).items()}
    drive, joints = config.drive, list(config.robot.actuated or config.robot.joints)
    manager = nodes[drive.controller_manager]
    for route in command_routes(drive, joints, DRIVES[drive.mode].interfaces):
        assert claims_of(nodes[route.controller]) == route.claims
        assert route.topic == f"{route.controller}/commands"
        is_multi = "MultiInterface" in manager[route.controller]["type"]
        assert is_multi == (len(route.interfaces) > 1)
    assert manager["update_rate"] == config.controller.rate
    assert manager.get("thread_priority", MANAGER_PRIORITY) > config.realtime.priority + 1
    if drive.stop_controller:
        assert nodes[drive.stop_controller]["joints"] == joints
        assert "type" in manager[drive.stop_controller]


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


@pytest.mark.parametrize("name", [*WITH_CONTROLLERS, "gz_bridge"])
def test_an_example_arms_holds_and_moves_a_simulated_drive(name, third_party_robots):
    descriptions = {"fr3": third_party_robots / "franka_fr3.urdf", "ur": UR5}
    descriptions |= {"ur_position": UR5, "so100": third_party_robots / "so100.urdf"}
    values = {"robot.urdf": str(descriptions[name])} if name in descriptions else {}
    loop = Lockstep(*configured(str(EXAMPLES / f"{name}.yaml"), values), hardware=True)
    start = loop.plant.position.copy()
    loop.run(0.1)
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
