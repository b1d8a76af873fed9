"""Topics, services and parameters, through one running system."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseArray, PoseStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters, SetParameters
from rclpy.duration import Duration
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.serialization import deserialize_message, serialize_message
from std_msgs.msg import Bool, Float64MultiArray
from support.scenarios import FRANKA_TRIP_RATE, configured
from support.system import System
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from lqbr_control.config import schema
from lqbr_control.config.files import load_config
from lqbr_control.errors import ConfigError
from lqbr_control.job import finish
from lqbr_control.messages.plan import PlanFormat
from lqbr_control.messages.plan_structure import build_structure
from lqbr_control.messages.report import Mode
from lqbr_control.policies.layout import affine_layout
from lqbr_control.ros.common import topics
from lqbr_control.ros.planning.trajectory_message import read_trajectory

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    values = {"simulation.trip_rate": FRANKA_TRIP_RATE, "goal.speed": 1.0, "mpc.lifetime": 0.4}
    with System(*configured("arm", values), tmp_path_factory.mktemp("system")) as system:
        yield system


@pytest.fixture
def system(running):
    running.arm()
    return running


def wait_at(system, target):
    system.wait(
        lambda: np.abs(system.position - target).max() < 0.005 > np.abs(system.velocity).max() / 10
    )


def change_state(system, node, transition):
    request = ChangeState.Request(transition=Transition(id=transition))
    return system.call(ChangeState, f"{node}/change_state", request).success


def test_raw_arrays_are_what_rclpy_itself_reads_and_writes():
    numbers = np.random.default_rng(0).normal(size=9)
    assert list(deserialize_message(topics.encode(numbers), Float64MultiArray).data) == list(
        numbers
    )
    written = serialize_message(Float64MultiArray(data=numbers))
    np.testing.assert_array_equal(topics.decode(written), numbers)
    assert not len(topics.decode(written[:-9]))


def test_arming_holds_the_pose_whatever_the_configured_goal(system):
    system.run(1.1)
    np.testing.assert_allclose(system.position, system.config.simulation.start, atol=0.005)
    assert system.diagnostics["controller"]["summary"] == "active"
    assert float(system.diagnostics["policy_server"]["rate [Hz]"]) > 0
    assert system.diagnostics["state_estimator"]["summary"] == "estimating"


def test_joint_pose_and_trajectory_goals_are_reached(system):
    paths, robot = [], system.robot
    system.node.create_subscription(PoseArray, "policy_server/predicted_path", paths.append, 1)
    target = system.position + 0.15
    system.go_to(target)
    wait_at(system, target)

    position, rotation = robot.frame_pose("tool", target - 0.1)
    system.send("policy_server/pose_goal", PoseStamped(pose=topics.pose_of(position, rotation)))
    system.wait(
        lambda: np.linalg.norm(robot.frame_pose("tool", system.position)[0] - position) < 0.002
    )
    system.run(0.3)
    np.testing.assert_allclose(robot.frame_pose("tool", system.position)[1], rotation, atol=0.01)
    assert paths[-1].header.frame_id == "world"
    assert paths[-1].poses[-1].position.z == pytest.approx(position[2], abs=0.005)

    point = JointTrajectoryPoint(positions=target[::-1], velocities=[0.0] * 7)
    point.time_from_start = Duration(seconds=0.8).to_msg()
    trajectory = JointTrajectory(joint_names=robot.joint_names[::-1], points=[point])
    system.send("policy_server/joint_trajectory", trajectory)
    wait_at(system, target)
    assert not system.faults


def test_a_new_weight_is_in_the_second_plan_at_the_latest(system):
    plans, wire = [], PlanFormat(system.robot, build_structure(system.robot, system.config))
    system.listen(topics.PLAN, lambda numbers: plans.append(wire.unpack(numbers)))

    layout = affine_layout(2 * system.robot.nq, system.robot.nu)

    def stiffness(plan):
        return -layout.view(plan.blocks[0], "gain")[0, 0]  # of the first joint, at the first knot

    before = stiffness(system.wait(lambda: plans and plans[-1]))
    assert system.set("policy_server", {"cost.position": 5000}).successful
    answered = len(plans)
    system.wait(lambda: len(plans) > answered + 1)
    assert stiffness(plans[answered + 1]) > 1.5 * before
    assert system.set("policy_server", {"cost.position": "1e2"}).successful


def test_a_bad_set_is_refused_whole_with_its_reason(system):
    for values, reason in [
        ({"cost.velocity": 2, "cost.position": [1, 2]}, "one for each of joint1"),
        ({"cost.velocity": 2, "mpc.horizon": 2.5}, "whole number"),
        ({"cost.velocity": 2, "goal.frame": "link3"}, "only while inactive"),
        ({"cost.velocity": 2, "goal.frame_position": [3, 0, 0]}, "cannot reach"),
    ]:
        result = system.set("policy_server", values)
        assert not result.successful
        assert reason in result.reason
    request = GetParameters.Request(names=["cost.velocity"])
    assert (
        system.call(GetParameters, "policy_server/get_parameters", request).values[0].double_value
        == 1
    )


def test_a_change_on_one_node_is_rehearsed_by_the_server_and_taken_by_all_or_none(system):
    assert system.set("policy_server", {"cost.position": 5e5}).successful
    result = system.set("controller", {"controller.rate": 50, "limits.velocity": 1.0})
    assert "fails in simulation" in result.reason
    assert system.set("policy_server", {"cost.position": 100}).successful
    assert "parameter of controller" in system.set("policy_server", {"limits.effort": 9}).reason
    assert "would drop" in system.set("controller", {"limits.effort": 1.0}).reason
    assert not system.set("state_estimator", {"estimator.position_noise": [1.0, 1.0]}).successful
    assert load_config(system.trigger("policy_server/save_settings").message) == system.config
    system.run(1.1)
    assert system.mode is Mode.ACTIVE
    assert np.abs(system.velocity).max() < 0.01


def test_plans_go_on_through_a_huge_trajectory_and_unreachable_poses(system):
    start, faults = system.position, len(system.faults)
    trajectory = JointTrajectory(joint_names=system.robot.joint_names)
    for time in 0.5 + np.arange(10_000) / 10_000:
        position = start + 0.05 * (1 - np.cos(np.pi * (time - 0.5)))
        point = JointTrajectoryPoint(positions=position)
        point.time_from_start = Duration(seconds=time).to_msg()
        trajectory.points.append(point)
    system.send("policy_server/joint_trajectory", serialize_message(trajectory), JointTrajectory)
    wait_at(system, start + 0.1)
    poses = system.node.create_publisher(PoseStamped, "policy_server/pose_goal", 1)
    for _ in range(20):
        poses.publish(PoseStamped(pose=topics.pose_of(np.array([3.0, 0, 0]), np.eye(3))))
        system.run(0.05)
    system.go_to(start)
    wait_at(system, start)
    assert len(system.faults) == faults


@pytest.mark.parametrize("orders", [1, 2, 3])
def test_a_serialized_trajectory_is_read_as_rclpy_wrote_it(orders):
    values = np.random.default_rng(orders).normal(size=(3, 70, 3))
    message = JointTrajectory(joint_names=["a", "élan", "wrist"])
    message.header.frame_id, message.header.stamp.sec = "x" * orders, 12
    for index in range(70):
        fields = zip(
            ("positions", "velocities", "accelerations"), values[:orders, index], strict=False
        )
        message.points.append(JointTrajectoryPoint(**dict(fields), effort=[1.0] * (index % 2)))
        message.points[-1].time_from_start = Duration(seconds=index / 4).to_msg()
    stamp, waypoints = finish(read_trajectory(written := serialize_message(message)))
    assert (stamp, waypoints.names) == (12, message.joint_names)
    np.testing.assert_array_equal(waypoints.times, np.arange(70) / 4)
    np.testing.assert_array_equal([v for v in waypoints[2:] if v is not None], values[:orders])
    with pytest.raises(ConfigError, match="cut short"):
        finish(read_trajectory(written[: len(written) // 2]))


@pytest.mark.parametrize("node", ["policy_server", "controller", "state_estimator"])
def test_parameters_are_described_have_one_owner_and_load_back_unchanged(system, node):
    listed = system.call(ListParameters, f"{node}/list_parameters", ListParameters.Request())
    names = [name for name in listed.result.names if name in schema.KEYS]
    assert set(names) == {key.name for key in schema.KEYS.values() if key.owner == node}
    request = DescribeParameters.Request(names=names)
    for described in system.call(
        DescribeParameters, f"{node}/describe_parameters", request
    ).descriptors:
        assert schema.KEYS[described.name].about.unit in described.description
        assert schema.KEYS[described.name].kind is not float or described.floating_point_range

    def dump():
        values = system.call(
            GetParameters, f"{node}/get_parameters", GetParameters.Request(names=names)
        ).values
        return dict(zip(names, map(parameter_value_to_python, values), strict=True))

    dumped = dump()
    request = SetParameters.Request(
        parameters=[Parameter(n, value=v).to_parameter_msg() for n, v in dumped.items()]
    )
    assert all(
        r.successful for r in system.call(SetParameters, f"{node}/set_parameters", request).results
    )
    assert dump() == dumped


def test_the_controllers_limit_reaches_the_planner_and_the_saved_configuration(system):
    assert system.set("controller", {"limits.velocity": 0.2}).successful
    assert system.set("policy_server", {"cost.effort": "2e-3"}).successful
    system.run(0.1)
    began, target = len(system.states), system.position - 0.1
    system.go_to(target)
    wait_at(system, target)
    assert np.abs([velocity for *_, velocity in system.states[began:]]).max() < 0.18
    saved = load_config(system.trigger("policy_server/save_settings").message)
    assert saved == schema.changed(system.config, {"limits.velocity": 0.2, "cost.effort": 0.002})
    assert system.set("controller", {"limits.velocity": ""}).successful


def test_the_emergency_stop_latches_from_topic_and_service(system):
    for stop in (
        lambda: system.send("controller/emergency_stop", Bool(data=True)),
        lambda: system.trigger("controller/emergency_stop"),
    ):
        stop()
        system.wait(lambda: system.mode is Mode.FAULT)
        assert "latched" in system.trigger("controller/arm").message
        assert system.trigger("controller/reset_emergency_stop").success
        system.arm()


def test_a_structural_parameter_changes_while_inactive(system):
    assert change_state(system, "policy_server", Transition.TRANSITION_DEACTIVATE)
    system.wait(lambda: system.mode is Mode.HOLDING)
    assert system.set("policy_server", {"goal.frame": "nowhere"}).successful
    assert not change_state(system, "policy_server", Transition.TRANSITION_ACTIVATE)
    assert system.set("policy_server", {"goal.frame": "tool"}).successful
    assert change_state(system, "policy_server", Transition.TRANSITION_ACTIVATE)
    system.wait(lambda: system.mode is Mode.ACTIVE)


def test_the_controller_stops_the_robot_before_it_deactivates(system):
    assert not change_state(system, "controller", Transition.TRANSITION_DEACTIVATE)
    system.wait(lambda: system.mode is Mode.DISARMED)
    assert change_state(system, "controller", Transition.TRANSITION_DEACTIVATE)
    assert change_state(system, "controller", Transition.TRANSITION_ACTIVATE)
    system.arm()  # from the gravity torque that the drive still holds
    system.run(1.1)
    assert system.diagnostics["plant"]["summary"] == "simulating"


def test_nodes_that_disagree_about_the_drive_cannot_be_armed(system):
    def reactivate(node, values=None):
        system.wait(lambda: change_state(system, node, Transition.TRANSITION_DEACTIVATE))
        assert not values or system.set(node, values).successful
        assert change_state(system, node, Transition.TRANSITION_ACTIVATE)

    reactivate("controller", {"robot.adds_gravity": True})
    system.run(0.3)
    assert "check the topic and the estimator" in system.trigger("controller/arm").message
    reactivate("state_estimator")
    system.wait(lambda: "has other settings" in system.trigger("controller/arm").message)
    reactivate("controller", {"robot.adds_gravity": False})
    reactivate("state_estimator")
