"""The action and the stop controller, wherever ros2_control's message packages import."""

import signal

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from support.scenarios import configured
from support.system import System
from support.tracking import SIZE, sweep

from lqbr_control.messages.report import Mode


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


class Manager:
    """Answers as a controller manager does, for two controllers that want the same joints."""

    def __init__(self, system, active):
        self._messages = pytest.importorskip("controller_manager_msgs.msg")
        services = pytest.importorskip("controller_manager_msgs.srv")
        self.active, self.switches, self.refuses = active, [], None
        self._claims = [f"{joint}/effort" for joint in system.robot.actuated_names]
        system.listen("effort_controller/commands", lambda _: None)
        create = system.node.create_service
        create(services.ListControllers, "controller_manager/list_controllers", self._list)
        create(services.SwitchController, "controller_manager/switch_controller", self._switch)

    def _list(self, _, response):
        for name in ("effort_controller", "hold_controller"):
            listed = self._messages.ControllerState(name=name, state="inactive")
            listed.required_command_interfaces = self._claims
            if name == self.active:
                listed.state, listed.claimed_interfaces = "active", self._claims
            response.controller.append(listed)
        return response

    def _switch(self, request, response):
        self.switches.append((request.activate_controllers, request.deactivate_controllers))
        leaving = [self.active] if self.active else []
        if request.deactivate_controllers == leaving:  # it stops them before it starts another
            (wanted,) = request.activate_controllers
            response.ok = wanted != self.refuses
            self.active = wanted if response.ok else None
        return response


@pytest.fixture
def managed(tmp_path):
    pytest.importorskip("controller_manager_msgs")
    values = {"drive.stop_controller": "hold_controller", "robot.adds_gravity": True}
    with System(*configured("arm", values), tmp_path) as system:
        yield system, Manager(system, "hold_controller")


@pytest.mark.parametrize("cause", ["disarming", "shutdown"])
def test_arming_switches_to_the_forward_controller_and_stopping_back(managed, cause):
    system, manager = managed
    system.arm()
    assert manager.switches == [(["effort_controller"], ["hold_controller"])]
    if cause == "shutdown":
        system.children["control_loop"].send_signal(signal.SIGINT)
        assert system.children["control_loop"].wait(60) == 0
    else:
        system.trigger("controller/disarm")
    system.wait(lambda: manager.active == "hold_controller" and system.mode is Mode.DISARMED)
    assert not system.faults
    if cause == "disarming":
        system.arm()
        assert manager.active == "effort_controller"


def test_a_deactivated_forward_controller_silences_us_for_good(managed):
    system, manager = managed
    commands = []
    system.listen("effort_controller/commands", commands.append)
    system.arm()
    system.go_to(system.position + 0.01)
    manager.active = None
    system.wait(lambda: system.mode is Mode.DISARMED and system.faults)
    assert "effort_controller was deactivated" in system.faults[0]
    system.run(0.1)
    sent, manager.active = len(commands), "effort_controller"  # as a UR's driver does, unasked
    system.run(0.5)
    assert len(commands) == sent

    manager.active, manager.refuses = "hold_controller", "effort_controller"
    system.run(0.5)
    assert "did not start effort_controller" in system.trigger("controller/arm").message
    assert manager.active == "hold_controller"
    system.wait(lambda: system.mode is Mode.DISARMED)
