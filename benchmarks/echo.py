"""The peer of the latency benchmark: an rclpy node that only answers each state with a command."""

import gc
import sys

import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from lqbr_control.config.sections.drive import RealtimeSettings
from lqbr_control.ros.common import topics
from lqbr_control.ros.realtime import scheduling


def main(namespace: str) -> None:
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("echo", namespace=namespace)
    command = Float64MultiArray()
    publisher = node.create_publisher(Float64MultiArray, "echo/commands", topics.COMMANDS)

    def answer(state: JointState) -> None:
        command.data = state.position
        publisher.publish(command)

    node.create_subscription(JointState, "echo/joint_states", answer, topics.STATES)
    executor = EventsExecutor()
    never = rclpy.Future()
    executor.add_node(node)
    gc.freeze()
    scheduling.claim(RealtimeSettings())
    while True:  # until SIGTERM
        executor.spin_until_future_complete(never, timeout_sec=0.1)


if __name__ == "__main__":
    main(sys.argv[1])
