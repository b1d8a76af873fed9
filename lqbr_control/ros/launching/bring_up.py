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
from lqbr_control.ros.launching.processes import ALL_ACTIVE, BRING_UP

ANSWER_TIME = 3.0  # s
DESCRIPTION_TIME = 2.0  # s for robot_description to reach the nodes, once it has reached us
# Each step's name, its transition, and the state that it leaves.
STEPS = (
    ("configure", Transition.TRANSITION_CONFIGURE, State.PRIMARY_STATE_UNCONFIGURED),
    ("activate", Transition.TRANSITION_ACTIVATE, State.PRIMARY_STATE_INACTIVE),
)


class LifecycleClient:
    """A client of another process's lifecycle node.

    It repeats its requests, because answers can be lost until discovery has finished.
    """

    def __init__(self, node: Node, name: str) -> None:
        self._node, self.name = node, name
        self._get: Any = node.create_client(GetState, f"{name}/get_state")
        self._change: Any = node.create_client(ChangeState, f"{name}/change_state")

    def state(self) -> int:
        """Return the node's state, waiting for as long as it is starting or compiling."""
        while (answer := self._ask(self._get, GetState.Request())) is None:
            pass
        return answer.current_state.id

    def leave(self, state: int, transition: int) -> bool:
        """Take the node out of `state`, and return whether that succeeded.

        The request is sent only in that state, since a repeated one would be refused.
        """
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
    clients = [LifecycleClient(node, name) for name in names]
    for client in clients:
        client.state()  # This waits until the node answers.
    if await_description:
        _await_description(node)
    for verb, transition, state in STEPS:
        for client in clients:
            if not client.leave(state, transition):
                raise ConfigError(f"{client.name} failed to {verb}: its own message says why.")
    node.get_logger().info(f"{ALL_ACTIVE}{', '.join(names)}.")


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
        pass  # The whole system is being stopped.
    finally:
        rclpy.try_shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
