"""ros2_control's side: whether our commands reach the right joints, and switching controllers.

An inactive forward controller still answers for its parameters and still subscribes. Only the
controller manager knows whether it acts.
"""

import math
import time
from collections.abc import Callable
from typing import Any

from rcl_interfaces.srv import GetParameters

from lqbr_control.errors import ConfigError
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode

try:
    from controller_manager_msgs import msg as manager_messages
    from controller_manager_msgs import srv as manager_services
except ImportError:  # it comes with ros2_control
    manager_messages = manager_services = None

ANSWER_LIFETIME = 3.0  # s for which an answer is trusted
POLL_PERIOD = 0.2  # s
SWITCH_TIME = 3.0  # s that the manager may take to switch
NEEDS_MESSAGES = "needs controller_manager_msgs: source a ROS install that has ros2_control"


class ServicePoll:
    """Asks a service again and again, and drops a request that went unanswered."""

    def __init__(self, node: LqbrNode, client: Any, request: Any, take: Callable) -> None:
        self._client, self._request, self._take = client, request, take
        self._pending: Any = None
        self._asked = self._answered = -math.inf
        node.on_stop(lambda: node.destroy_client(client))

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._answered < ANSWER_LIFETIME

    def ask(self) -> None:
        if time.monotonic() - self._asked > ANSWER_LIFETIME / 3:
            self.cancel()
        if self._pending is None and self._client.service_is_ready():
            self._pending, self._asked = self._client.call_async(self._request), time.monotonic()
            self._pending.add_done_callback(self._on_answer)

    def cancel(self) -> None:
        if self._pending is not None:
            self._client.remove_pending_request(self._pending)
        self._pending = None

    def _on_answer(self, future: Any) -> None:
        if future is self._pending:
            self._pending, self._answered = None, time.monotonic()
            self._take(future.result())


class JointOrderCheck:
    """Checks that the forward controller has our joints, in our order.

    An array has no names, so in another order each joint would get another's torque.
    """

    def __init__(self, node: LqbrNode) -> None:
        self._peer, self._our_joints = forward_controller(node), node.robot.actuated_names
        self._its_joints: list[str] = []
        if self._peer:
            client: Any = node.create_client(GetParameters, f"{self._peer}/get_parameters")
            self._poll = ServicePoll(
                node, client, GetParameters.Request(names=["joints"]), self._take
            )
            node.every(0.5, self._poll.ask)

    def blocker(self) -> str | None:
        if not self._peer:
            return None
        if not self._poll.is_fresh:
            return (
                f"The node {self._peer} does not answer, so its joint order cannot be checked: "
                "start it, or correct drive.forward_controller."
            )
        if self._its_joints != self._our_joints:
            return (
                f"{self._peer} drives {self._its_joints}, but the commands are for "
                f"{self._our_joints}: make robot.actuated the same."
            )
        return None

    def _take(self, answer: Any) -> None:
        self._its_joints = [name for value in answer.values for name in value.string_array_value]


class ControllerManager:
    """Watches the forward controller while `watching()`, and switches to it and away from it.

    `silenced` is called when our commands no longer act, with a reason if we did not ask for that.
    """

    def __init__(
        self, node: LqbrNode, watching: Callable[[], bool], silenced: Callable[[str], None]
    ) -> None:
        self._node, self._drive, self._silenced = node, node.config.drive, silenced
        self._forward = forward_controller(node).rsplit("/", 1)[-1]
        self._controllers: dict[str, Any] = {}  # by name, as the manager last listed them
        self.switching = False
        self._poll: ServicePoll | None = None
        if manager_services is None and self._drive.stop_controller:
            raise ConfigError(f"drive.stop_controller {NEEDS_MESSAGES}, or leave it empty.")
        if manager_services is None or not (self._forward or self._drive.stop_controller):
            return
        name, listing = self._drive.controller_manager, manager_services.ListControllers
        client: Any = node.create_client(listing, f"{name}/list_controllers")
        self._poll = poll = ServicePoll(node, client, listing.Request(), self._take)
        self._switch: Any = node.create_client(
            manager_services.SwitchController, f"{name}/switch_controller"
        )
        node.on_stop(lambda: node.destroy_client(self._switch))

        def look(*_: Any) -> None:
            if watching() and not self.switching:
                poll.ask()

        node.every(POLL_PERIOD, look)
        # From Jazzy on, the manager tells of each change at once.
        if activity := getattr(manager_messages, "ControllerManagerActivity", None):
            node.listen(f"{name}/activity", look, topics.LATCHED, activity)

    def blocker(self) -> str | None:
        """Why commands could not be made to act. It reads the graph: call it only while silent."""
        manager = self._drive.controller_manager
        if not self._forward:
            return None
        if self._poll is None or not self._poll.is_fresh:
            found = [
                name.rpartition("/")[0]
                for name, _ in self._node.get_service_names_and_types()
                # The graph lists what clients ask for too.
                if name.endswith("/list_controllers") and self._node.count_services(name)
            ]
            if not found:  # the forward controller is not one of ros2_control's
                return None
            if self._poll is None:
                return f"Checking that {self._forward} is active {NEEDS_MESSAGES}."
            return (
                f"{manager} does not say whether {self._forward} is active: set "
                f"drive.controller_manager to {' or '.join(found)}."
            )
        if self._state not in ("active", "inactive"):
            return f"{self._forward} is {self._state} in {manager}: spawn it, with --inactive."
        return None

    async def engage(self) -> None:
        """Make the forward controller the one that drives our joints, or raise."""
        if self._poll is None or not self._forward or not self._poll.is_fresh:
            return
        if self._state != "active" and not await self._switch_to(self._forward):
            raise ConfigError(f"The controller manager did not start {self._forward}: see its log.")

    async def hand_over(self) -> None:
        """Give the robot to the stop controller, if there is one."""
        if not (name := self._drive.stop_controller) or self.switching:
            return
        if await self._switch_to(name):
            self._node.get_logger().info(f"{name} holds the robot.")
            self._silenced("")
        else:
            self._node.get_logger().error(f"The controller manager did not start {name}.")

    @property
    def _state(self) -> str:
        listed = self._controllers.get(self._forward)
        return listed.state if listed else "not loaded"

    def _take(self, answer: Any) -> None:
        self._controllers = {controller.name: controller for controller in answer.controller}
        if self._forward and self._state != "active":
            self._silenced(f"{self._forward} was deactivated, so commands reach nothing")

    async def _switch_to(self, name: str) -> bool:
        """Every other controller that commands one of our joints has to give way."""
        assert self._poll is not None
        joints, request = self._node.robot.actuated_names, self._switch.srv_type.Request()
        displaced = {
            other
            for other, listed in self._controllers.items()
            if any(claim.rpartition("/")[0] in joints for claim in listed.claimed_interfaces)
        }
        # Ours may have been started since the manager last listed them.
        displaced = (displaced | {self._forward}) - {name, ""}
        request.activate_controllers, request.deactivate_controllers = [name], sorted(displaced)
        request.strictness, request.activate_asap = request.STRICT, True
        self._poll.cancel()  # its answer could be from before the switch
        self.switching = True
        answer = await self._node.ask(self._switch, request, SWITCH_TIME)
        self.switching = False
        if switched := bool(answer and answer.ok):
            for other in displaced & set(self._controllers):
                self._controllers[other].state = "inactive"
                self._controllers[other].claimed_interfaces = []
            if name in self._controllers:
                self._controllers[name].state = "active"
        self._poll.ask()
        return switched


def forward_controller(node: LqbrNode) -> str:
    """Its node's name; empty if there is none to check."""
    drive = node.config.drive
    return drive.forward_controller if drive.output == "array" else ""
