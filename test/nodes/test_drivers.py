"""Drivers and ros2_control set up in other ways, each with a system of its own."""

import pytest
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, String
from std_srvs.srv import Trigger
from support.scenarios import configured
from support.system import System

from lqbr_control.config import schema
from lqbr_control.messages.report import Mode
from lqbr_control.ros.common import topics

pytestmark = pytest.mark.long


def test_arming_is_refused_for_another_joint_order_or_a_missing_watchdog(tmp_path):
    robot, config = configured("arm")
    order = robot.actuated_names[::-1]
    with System(robot, config, tmp_path, joint_order=order, without=["watchdog"]) as system:
        system.wait(lambda: "watchdog is not running" in system.trigger("controller/arm").message)
        system.start("watchdog")
        system.wait(lambda: f"drives {order}" in system.trigger("controller/arm").message)
        assert system.mode is Mode.DISARMED


@pytest.mark.parametrize(
    ("output", "topic", "kind"),
    [("joint_state", "efforts", JointState), ("per_joint", "{joint}/force", Float64)],
)
def test_other_outputs_with_the_model_from_robot_description(tmp_path, output, topic, kind):
    robot, config = configured("cartpole", {"drive.output": output, "drive.command_topic": topic})
    with System(robot, schema.changed(config, {"robot.urdf": ""}), tmp_path) as system:
        description = system.node.create_publisher(String, "robot_description", topics.LATCHED)
        description.publish(String(data=robot.source))
        commands = []
        system.node.create_subscription(kind, topic.format(joint="slider"), commands.append, 10)
        system.arm()
        system.go_to([0.5, 3.14])
        system.wait(lambda: system.position[0] > 0.2)
        last = commands[-1]
        assert last.data if kind is Float64 else (last.name, len(last.effort)) == (["slider"], 1)


def test_arming_is_refused_if_a_controller_manager_cannot_be_asked(tmp_path):
    with System(*configured("cartpole"), tmp_path) as system:
        system.node.create_service(Trigger, "their_manager/list_controllers", lambda _, done: done)
        system.run(0.5)
        system.wait(lambda: "is active" in system.trigger("controller/arm").message)
        assert system.mode is Mode.DISARMED


def test_arming_is_refused_if_a_driver_of_joint_states_ignores_the_gains(tmp_path):
    drive = {"mode": "impedance", "output": "joint_state", "command_topic": "commands"}
    values = {f"drive.{key}": value for key, value in drive.items()}
    with System(*configured("arm", values), tmp_path, without=["plant"]) as system:
        system.commands["plant"] += ["-r", "commands/kd:=unused"]
        system.start("plant")
        system.wait(lambda: "gains on commands/kd" in system.trigger("controller/arm").message)
        assert system.mode is Mode.DISARMED
