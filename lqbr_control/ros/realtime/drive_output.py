"""Publishes commands in the form that the driver takes, as `drive.output` says."""

import array
from collections.abc import Callable

import numpy as np
from rclpy.exceptions import InvalidTopicNameException
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64

from lqbr_control.errors import ConfigError
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode


def command_sender(node: LqbrNode, interface: str) -> Callable[[float, np.ndarray], None]:
    """Return send(time, command). `interface` is the field of a JointState that holds it."""
    drive, names = node.config.drive, node.robot.actuated_names
    if drive.output == "array":
        publish = node.speak(drive.command_topic, topics.COMMANDS).publish
        return lambda _, command: publish(topics.encode(command))
    if drive.output == "joint_state":
        writer, message = node.speak(drive.command_topic, topics.COMMANDS, JointState), JointState()
        message.name = names

        def send_state(time: float, command: np.ndarray) -> None:
            message.header.stamp = topics.stamp_of(time)
            setattr(message, interface, array.array("d", command.tobytes()))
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
        for writer, value in zip(writers, command.tolist(), strict=True):
            writer.publish(Float64(data=value))

    return send_each
