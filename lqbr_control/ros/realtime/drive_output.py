"""Publishes commands in the form that the driver takes, as `drive.output` says."""

import array
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.exceptions import InvalidTopicNameException
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, Float64MultiArray

from lqbr_control.errors import ConfigError
from lqbr_control.messages.command_routes import Route, command_routes
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode

Sender = Callable[[float, np.ndarray], None]
MESSAGE_TYPES = {"array": Float64MultiArray, "joint_state": JointState, "per_joint": Float64}


def routes_of(node: LqbrNode) -> list[Route]:
    robot = node.robot
    return command_routes(node.config.drive, robot.actuated_names, robot.drive.interfaces)


def command_sender(node: LqbrNode) -> Sender:
    """Return send(time, command), for a flat command."""
    parts = [(_sender(node, route), route.indices) for route in routes_of(node)]
    if len(parts) == 1:
        return parts[0][0]

    def send_parts(time: float, command: np.ndarray) -> None:
        for send, indices in parts:
            send(time, command[indices])

    return send_parts


def numbers_in(message: Any, route: Route) -> np.ndarray:
    """Undo the sending: return a message's numbers in the route's order. An array comes raw."""
    if route.output == "array":
        return topics.decode(message)
    if route.output == "per_joint":
        return np.array([message.data])
    if list(message.name) != route.joints:
        return np.zeros(0)
    return np.concatenate([getattr(message, interface) for interface in route.interfaces])


def _sender(node: LqbrNode, route: Route) -> Sender:
    try:
        publish = node.speak(route.topic, topics.COMMANDS, MESSAGE_TYPES[route.output]).publish
    except InvalidTopicNameException as error:
        raise ConfigError(
            f"{route.topic} cannot name a topic: change drive.command_topic, or rename the joint "
            f"in it. {error}"
        ) from None
    if route.output == "array":
        return lambda _, numbers: publish(topics.encode(numbers))
    if route.output == "per_joint":
        return lambda _, numbers: publish(Float64(data=numbers.item()))
    message, count = JointState(name=route.joints), len(route.joints)
    fields = [(name, slice(i * count, (i + 1) * count)) for i, name in enumerate(route.interfaces)]

    def send_state(time: float, numbers: np.ndarray) -> None:
        message.header.stamp = topics.stamp_of(time)
        for name, part in fields:
            setattr(message, name, array.array("d", numbers[part].tobytes()))
        publish(message)

    return send_state
