"""The action and the stop controller, wherever ros2_control's message packages import."""

import signal

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from support.scenarios import configured
from support.system import System
from support.tracking import SIZE, sweep

from lqbr_control.control.report import Mode


@pytest.fixture
def follow(tmp_path):
    """The armed arm, and a function that sends it a sweep, changed by its argument."""
    action = pytest.importorskip("control_msgs.action").FollowJointTrajectory
    with System(*configured("arm"), tmp_path) as system:
        client = ActionClient(system.node, action, "policy_server/follow_joint_trajectory")
        system.wait(client.server_is_ready)
        system.arm()

        def send(change=lambda goal: None, **options):
            goal = action.Goal(trajectory=sweep(system.robot.joint_names, system.position))
            change(goal)
            return system.wait(client.send_goal_async(goal, **options).result)

        yield system, send, action.Result
        client.destroy()


def outcome(system, handle):
    answer = system.wait(handle.get_result_async().result)
    return answer.status, answer.result.error_code


def test_the_action_succeeds_refuses_and_is_cancelled_replaced_and_aborted(follow):
    from control_msgs.msg import JointTolerance

    system, send, result = follow
    start, feedback = system.position, []
    handle = send(feedback_callback=lambda message: feedback.append(message.feedback))
    assert outcome(system, handle) == (GoalStatus.STATUS_SUCCEEDED, result.SUCCESSFUL)
    reached = np.max([message.actual.positions for message in feedback], axis=0)
    np.testing.assert_allclose(reached, start + SIZE, atol=0.02)

    assert not send(lambda goal: goal.trajectory.joint_names.append("elbow")).accepted

    first, second = send(), send()
    assert outcome(system, first)[0] == GoalStatus.STATUS_ABORTED
    system.wait(lambda: system.velocity.min() > 0.2)
    second.cancel_goal_async()
    assert outcome(system, second)[0] == GoalStatus.STATUS_CANCELED
    system.run(1.0)
    assert np.abs(system.velocity).max() < 0.02
    assert (system.position - start).max() < 0.8 * SIZE

    strict = JointTolerance(name="joint2", position=1e-9)
    handle = send(lambda goal: goal.path_tolerance.append(strict))
    assert outcome(system, handle) == (GoalStatus.STATUS_ABORTED, result.PATH_TOLERANCE_VIOLATED)

    handle = send()
    system.trigger("controller/emergency_stop")
    assert outcome(system, handle)[0] == GoalStatus.STATUS_ABORTED


@pytest.mark.parametrize("cause", ["disarming", "shutdown"])
def test_the_controller_manager_is_asked_for_the_stop_controller(tmp_path, cause):
    service = pytest.importorskip("controller_manager_msgs.srv").SwitchController
    requests = []

    def switch(request, response):
        requests.append(request)
        response.ok = True
        return response

    values = {"drive.stop_controller": "hold_controller", "robot.adds_gravity": True}
    with System(*configured("arm", values), tmp_path) as system:
        system.node.create_service(service, "controller_manager/switch_controller", switch)
        system.arm()
        assert not requests
        if cause == "shutdown":
            system.children["control_loop"].send_signal(signal.SIGINT)
            assert system.children["control_loop"].wait(60) == 0
        else:
            system.trigger("controller/disarm")
        system.wait(lambda: requests and system.mode is Mode.DISARMED)
    assert requests[0].activate_controllers == ["hold_controller"]
    assert requests[0].deactivate_controllers == ["effort_controller"]
    assert requests[0].strictness == service.Request.STRICT
