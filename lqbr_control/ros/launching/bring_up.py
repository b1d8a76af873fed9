"""Configures the named lifecycle nodes, then activates them in that order, and ends."""

import argparse
import sys
import time
from collections.abc import Sequence
from typing import Any

import rclpy
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from lqbr_control.errors import ConfigError
from lqbr_control.ros.common.dds import our_profile
from lqbr_control.ros.launching.processes import BRING_UP

ANSWER_TIME = 3.0  # s
DESCRIPTION_TIME = 2.0  # s for the nodes to get a description that we have got
STEPS = (
    ("configure", Transition.TRANSITION_CONFIGURE, State.PRIMARY_STATE_UNCONFIGURED),
    ("activate", Transition.TRANSITION_ACTIVATE, State.PRIMARY_STATE_INACTIVE),
)


class Managed:
    """Another process's lifecycle node. Discovery can lose a young node's answers."""

    def __init__(self, node: Node, name: str) -> None:
        self._node, self.name = node, name
        self._get: Any = node.create_client(GetState, f"{name}/get_state")
        self._change: Any = node.create_client(ChangeState, f"{name}/change_state")

    def state(self) -> int:
        """Waits for as long as the node is starting or compiling."""
        while (answer := self._ask(self._get, GetState.Request())) is None:
            pass
        return answer.current_state.id

    def leave(self, state: int, transition: int) -> bool:
        """Only ever asks in that state, since an invalid request ends a node on Jazzy."""
        request = ChangeState.Request(transition=Transition(id=transition))
        while self.state() == state:
            if (answer := self._ask(self._change, request)) is not None:
                return answer.success
        return True

    def _ask(self, client: Any, request: Any) -> Any:
        if not client.wait_for_service(ANSWER_TIME):
            return None
        future = client.call_async(request)
        rclpy.spin_until_future_complete(self._node, future, timeout_sec=ANSWER_TIME)
        return future.result()


def bring_up(node: Node, names: Sequence[str], await_description: bool) -> None:
    nodes = [Managed(node, name) for name in names]
    for managed in nodes:
        managed.state()
    if await_description:
        _await_description(node)
    for verb, transition, state in STEPS:
        for managed in nodes:
            if not managed.leave(state, transition):
                raise ConfigError(f"{managed.name} failed to {verb}: its own message says why.")
    node.get_logger().info(f"Active: {', '.join(names)}.")


def _await_description(node: Node) -> None:
    arrived: rclpy.Future = rclpy.Future()
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(String, "robot_description", arrived.set_result, latched)
    rclpy.spin_until_future_complete(node, arrived)
    time.sleep(DESCRIPTION_TIME)


def main() -> int:
    parser = argparse.ArgumentParser(prog=BRING_UP, description=__doc__)
    parser.add_argument("nodes", nargs="+")
    parser.add_argument("--await-description", action="store_true")
    arguments, _ = parser.parse_known_args()
    try:
        with our_profile():
            rclpy.init()
            node = Node(BRING_UP)
        bring_up(node, arguments.nodes, arguments.await_description)
    except ConfigError as error:
        print(error, file=sys.stderr)
        return 2
    except (KeyboardInterrupt, ExternalShutdownException):
        pass  # the whole system is being stopped
    finally:
        rclpy.try_shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
