"""The drive's side: commands in the form that it takes, and ros2_control's services."""

import array
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from rcl_interfaces.srv import GetParameters
from rclpy.exceptions import InvalidTopicNameException
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64

from lqbr_control.errors import ConfigError
from lqbr_control.ros import topics
from lqbr_control.ros.node import LqbrNode

ANSWER_LIFETIME = 3.0  # s for which the forward controller's joint order is trusted


def command_sender(node: LqbrNode) -> Callable[[float, np.ndarray], None]:
    """Return send(time, command)."""
    drive, names = node.config.drive, node.robot.actuated_names
    if drive.output == "array":
        publish = node.speak(drive.command_topic, topics.COMMANDS).publish
        return lambda _, command: publish(topics.encode(command))
    if drive.output == "joint_state":
        writer, message = node.speak(drive.command_topic, topics.COMMANDS, JointState), JointState()
        message.name = names

        def send_state(time: float, command: np.ndarray) -> None:
            message.header.stamp = topics.stamp_of(time)
            message.effort = array.array("d", command.tobytes())
            writer.publish(message)

        return send_state
    if "{joint}" not in drive.command_topic:
        raise ConfigError("With drive.output per_joint, drive.command_topic must hold {joint}.")
    try:
        each = [drive.command_topic.replace("{joint}", name) for name in names]
        writers = [node.speak(topic, topics.COMMANDS, Float64) for topic in each]
    except InvalidTopicNameException as error:
        raise ConfigError(f"A joint's name makes no topic: rename the joint. {error}") from None

    def send_each(_: float, command: np.ndarray) -> None:
        for writer, effort in zip(writers, command.tolist(), strict=True):
            writer.publish(Float64(data=effort))

    return send_each


class JointOrderCheck:
    """An array has no names: in another order, each joint would get another's torque."""

    def __init__(self, node: LqbrNode) -> None:
        drive, self._ours = node.config.drive, node.robot.actuated_names
        self._peer = drive.forward_controller if drive.output == "array" else ""
        self._theirs: list[str] = []
        self._answered = -math.inf
        self._pending: Any = None
        if self._peer:
            service = f"{self._peer}/get_parameters"
            self._client: Any = node.create_client(GetParameters, service)
            node.on_stop(lambda: node.destroy_client(self._client))
            node.every(0.5, self._ask)

    def obstacle(self) -> str | None:
        if not self._peer:
            return None
        if time.monotonic() - self._answered > ANSWER_LIFETIME:
            return (
                f"The node {self._peer} does not answer, so its joint order cannot be checked: "
                "start it, or correct drive.forward_controller."
            )
        if self._theirs != self._ours:
            return (
                f"{self._peer} drives {self._theirs}, but the commands are for {self._ours}: "
                "make robot.actuated the same."
            )
        return None

    def _ask(self) -> None:
        if self._pending is not None and not self._pending.done():
            self._client.remove_pending_request(self._pending)
            self._pending = None
        if self._client.service_is_ready():
            self._pending = self._client.call_async(GetParameters.Request(names=["joints"]))
            self._pending.add_done_callback(self._on_answer)

    def _on_answer(self, future: Any) -> None:
        self._theirs = [name for v in future.result().values for name in v.string_array_value]
        self._answered = time.monotonic()


class StopController:
    """Asks the controller manager to swap the forward controller for one that holds the robot."""

    def __init__(self, node: LqbrNode, switched: Callable[[], None]) -> None:
        self._node, self._switched = node, switched
        self._pending: Any = None
        self._client: Any = None
        if not node.config.drive.stop_controller:
            return
        try:
            from controller_manager_msgs.srv import SwitchController
        except ImportError:
            raise ConfigError(
                "drive.stop_controller needs controller_manager_msgs: source a ROS install that "
                "has ros2_control, or leave it empty."
            ) from None
        service = f"{node.config.drive.controller_manager}/switch_controller"
        self._client = node.create_client(SwitchController, service)
        node.on_stop(lambda: node.destroy_client(self._client))

    @property
    def waiting(self) -> bool:
        return self._pending is not None and not self._pending.done()

    def request(self) -> None:
        if self._client is None:
            return
        drive, request = self._node.config.drive, self._client.srv_type.Request()
        if not self._client.service_is_ready():
            self._node.get_logger().error(
                f"{drive.controller_manager} is not there to stop the robot."
            )
            return
        request.activate_controllers = [drive.stop_controller]
        request.deactivate_controllers = [drive.forward_controller.rsplit("/", 1)[-1]]
        request.strictness, request.activate_asap = request.STRICT, True
        self._pending = self._client.call_async(request)
        self._pending.add_done_callback(self._on_answer)

    def _on_answer(self, future: Any) -> None:
        name = self._node.config.drive.stop_controller
        if future.result().ok:
            self._node.get_logger().info(f"{name} holds the robot.")
            self._switched()
        else:
            self._node.get_logger().error(f"The controller manager refused to start {name}.")
