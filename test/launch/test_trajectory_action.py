"""The action agrees with ros2_controllers' joint_trajectory_controller. It needs control_msgs."""

import signal

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from builtin_interfaces.msg import Duration
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.action import ActionClient
from support import moveit
from support.scenarios import configured
from support.system import System
from support.tracking import sweep
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from lqbr_control.messages.report import Mode
from lqbr_control.ros.common import topics

Action = pytest.importorskip("control_msgs.action").FollowJointTrajectory
JointTolerance = pytest.importorskip("control_msgs.msg").JointTolerance
pytestmark = pytest.mark.long

SUCCEEDED = GoalStatus.STATUS_SUCCEEDED, Action.Result.SUCCESSFUL
CANCELLED = GoalStatus.STATUS_CANCELED, Action.Result.SUCCESSFUL
INVALID = GoalStatus.STATUS_ABORTED, Action.Result.INVALID_GOAL
OFF_PATH = GoalStatus.STATUS_ABORTED, Action.Result.PATH_TOLERANCE_VIOLATED
OFF_GOAL = GoalStatus.STATUS_ABORTED, Action.Result.GOAL_TOLERANCE_VIOLATED
IMPOSSIBLE = 1e-12


class Client:
    def __init__(self, system):
        self.system, self.feedback, self.text = system, [], ""
        self.client = ActionClient(system.node, Action, "policy_server/follow_joint_trajectory")
        system.wait(self.client.server_is_ready)

    def move(self, distance=0.1):
        """As MoveIt times it, to one side of the starting pose or the other."""
        robot, position = self.system.robot, self.system.position
        away = position[0] < self.system.config.simulation.start[0] + 0.01
        corners = [position, position + (distance if away else -distance)]
        timed = moveit.time_optimal(corners, robot.velocity_limit, moveit.FRANKA_ACCELERATION)
        message = JointTrajectory(joint_names=robot.joint_names)
        for time, q, v, a in zip(*timed, strict=True):
            point = JointTrajectoryPoint(positions=q, velocities=v, accelerations=a)
            point.time_from_start = Duration(sec=int(time), nanosec=int(time % 1 * 1e9))
            message.points.append(point)
        return message

    def send(self, trajectory=None, **tolerances):
        self.feedback = feedback = []
        goal = Action.Goal(trajectory=trajectory or self.move(), **tolerances)
        sent = self.client.send_goal_async(goal, lambda message: feedback.append(message.feedback))
        return self.system.wait(sent.result)

    def begin_sweep(self):
        """Return the goal's handle and its coming result, once the robot is moving."""
        handle = self.send(sweep(self.system.robot.joint_names, self.system.position))
        result = handle.get_result_async()
        self.system.wait(lambda: self.system.velocity.min() > 0.1)
        return handle, result

    def outcome(self, result):
        answer = self.system.wait(result.result)
        self.text = answer.result.error_string
        return answer.status, answer.result.error_code

    def run(self, trajectory=None, **tolerances):
        return self.outcome(self.send(trajectory, **tolerances).get_result_async())

    def change_state(self, transition):
        request = ChangeState.Request(transition=Transition(id=transition))
        assert self.system.call(ChangeState, "policy_server/change_state", request).success


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    values = {"mpc.lifetime": 0.4, "watchdog.timeout": 0.2}
    with System(*configured("arm", values), tmp_path_factory.mktemp("system")) as system:
        client = Client(system)
        yield client
        client.client.destroy()


@pytest.fixture
def client(running):
    system = running.system
    system.arm()
    system.wait(lambda: system.mode is Mode.ACTIVE and np.abs(system.velocity).max() < 0.01)
    return running


def on_joint2(**limits):
    return [JointTolerance(name="joint2", **limits)]


def test_feedback_has_the_times_and_the_measured_positions(client):
    system, trajectory = client.system, client.move(0.4)
    assert client.run(trajectory) == SUCCEEDED
    np.testing.assert_allclose(system.position, trajectory.points[-1].positions, atol=0.01)
    measured = {round(state.time, 6): state.position for state in list(system.states)}
    times = [topics.seconds(point.time_from_start) for point in trajectory.points]
    path = [point.positions[0] for point in trajectory.points]
    assert len(client.feedback) > 5
    for message in client.feedback:
        desired, actual, error = message.desired, message.actual, message.error
        stamp = round(topics.seconds(message.header.stamp), 6)
        np.testing.assert_allclose(actual.positions, measured[stamp], rtol=0, atol=1e-12)
        assert desired.time_from_start == actual.time_from_start
        elapsed = topics.seconds(desired.time_from_start)
        assert desired.positions[0] == pytest.approx(np.interp(elapsed, times, path), abs=0.004)
        assert len(desired.accelerations) == 7
        for field in ("positions", "velocities"):
            difference = np.subtract(getattr(desired, field), getattr(actual, field))
            np.testing.assert_allclose(getattr(error, field), difference, atol=1e-12)


@pytest.mark.parametrize("quantity", ["position", "velocity"])
def test_a_tolerance_is_enforced_on_the_path_and_at_the_goal(client, quantity):
    strict = on_joint2(**{quantity: IMPOSSIBLE})
    assert client.run(path_tolerance=strict) == OFF_PATH
    assert f"the {quantity} of 'joint2'" in client.text
    client.system.run(0.5)
    briefly = Duration(nanosec=400_000_000)
    assert client.run(goal_tolerance=strict, goal_time_tolerance=briefly) == OFF_GOAL
    assert f"the {quantity} of 'joint2'" in client.text
    assert float(client.text.split()[0]) >= 0.4


def test_zero_is_the_default_and_minus_one_is_no_limit(client):
    assert client.run(path_tolerance=on_joint2(), goal_tolerance=on_joint2()) == SUCCEEDED
    erased = on_joint2(position=IMPOSSIBLE) + on_joint2(position=-1.0, velocity=-1.0)
    assert client.run(path_tolerance=erased, goal_tolerance=erased) == SUCCEEDED
    strict = on_joint2(position=IMPOSSIBLE)
    assert client.run(goal_tolerance=strict) == OFF_GOAL
    assert float(client.text.split()[0]) >= 2.0
    handle = client.send(goal_tolerance=strict, goal_time_tolerance=Duration(sec=-1))
    result = handle.get_result_async()
    client.system.run(3.2)
    handle.cancel_goal_async()
    assert client.outcome(result) == CANCELLED


@pytest.mark.parametrize(
    "bad",
    [
        {"goal_tolerance": [JointTolerance(name="elbow", position=0.1)]},
        {"goal_tolerance": on_joint2(velocity=-0.5)},
        {"goal_time_tolerance": Duration(sec=-2)},
    ],
    ids=["unknown joint", "negative", "negative time"],
)
def test_one_bad_tolerance_brings_back_all_the_defaults(client, bad):
    assert client.run(path_tolerance=on_joint2(position=IMPOSSIBLE), **bad) == SUCCEEDED


def test_a_rejected_goal_leaves_the_running_one_and_an_accepted_one_replaces_it(client):
    _, first = client.begin_sweep()
    assert not client.send(JointTrajectory(joint_names=client.system.robot.joint_names)).accepted
    assert not first.done()
    point = JointTrajectoryPoint(positions=client.system.config.simulation.start)
    point.velocities, point.time_from_start = [0.0] * 7, Duration(sec=1)
    home = JointTrajectory(joint_names=client.system.robot.joint_names, points=[point])
    assert client.run(home) == SUCCEEDED
    assert client.outcome(first) == INVALID


def test_deactivation_aborts_the_goal_and_goals_are_rejected_until_activation(client):
    system = client.system
    _, result = client.begin_sweep()
    client.change_state(Transition.TRANSITION_DEACTIVATE)
    assert client.outcome(result) == INVALID
    system.wait(lambda: system.mode is Mode.HOLDING and np.abs(system.velocity).max() < 0.01)
    assert not client.send().accepted
    client.change_state(Transition.TRANSITION_ACTIVATE)
    system.wait(lambda: system.mode is Mode.ACTIVE)
    system.run(0.2)
    assert client.run() == SUCCEEDED


def test_a_goal_is_aborted_when_the_controller_dies(client):
    _, result = client.begin_sweep()
    client.system.children["control_loop"].kill()
    assert client.outcome(result) == OFF_PATH
    assert "silent" in client.text
    client.system.restart("control_loop")


def test_shutdown_aborts_the_goal(client):
    _, result = client.begin_sweep()
    server = client.system.children["policy_server"]
    server.send_signal(signal.SIGINT)
    assert client.outcome(result) == INVALID
    assert server.wait(60) == 0
