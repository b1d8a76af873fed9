"""ros2_control's side: whether our commands reach the right joints, and switching controllers.

An inactive forward controller still answers for its parameters and still subscribes. Only the
controller manager knows whether it acts.
"""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from rcl_interfaces.srv import GetParameters
from rclpy.clock import Clock, ClockType
from rclpy.task import Future

from lqbr_control.errors import ConfigError
from lqbr_control.messages.command_routes import Route
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.node import LqbrNode
from lqbr_control.ros.realtime.controller_list import ControllerList
from lqbr_control.ros.realtime.drive_output import command_sender, routes_of
from lqbr_control.ros.realtime.service_poll import ServicePoll

try:
    from controller_manager_msgs import msg as manager_messages
    from controller_manager_msgs import srv as manager_services
except ImportError:  # it comes with ros2_control
    manager_messages = manager_services = None

ORDER_PERIOD = 1.0  # s in which every forward controller is asked for its order
POLL_PERIOD = 0.2  # s
LIST_TIME = 0.2  # s that a switch waits for a new list, before it goes by the last one
SWITCH_TIME = 3.0  # s that the manager may take to switch
PAUSE = 0.01  # s
DELIVERY_PAUSES = 10  # in which a command is sure to reach the drive, even at 25 Hz
NEEDS_MESSAGES = "needs controller_manager_msgs: source a ROS install that has ros2_control"


class _Order:
    """The order in which one forward controller reads its array."""

    def __init__(self, node: LqbrNode, route: Route) -> None:
        self._peer = route.controller
        self._by_interface = len(route.joints) == 1 < len(route.interfaces)
        self._ours = route.interfaces if self._by_interface else route.joints
        self._theirs: list[str] = []
        client: Any = node.create_client(GetParameters, f"{self._peer}/get_parameters")
        request = GetParameters.Request(
            names=["interface_names" if self._by_interface else "joints"]
        )
        self.poll = ServicePoll(node, client, request, self._take)

    def blocker(self) -> str | None:
        if not self.poll.is_fresh:
            return (
                f"The node {self._peer} does not answer, so its joint order cannot be checked: "
                "start it, or correct drive.forward_controller."
            )
        if self._theirs == self._ours:
            return None
        remedy = "its interface_names" if self._by_interface else "robot.actuated"
        return (
            f"{self._peer} drives {self._theirs}, but the commands are for {self._ours}: "
            f"make {remedy} the same."
        )

    def _take(self, answer: Any) -> None:
        self._theirs = [name for value in answer.values for name in value.string_array_value]


class JointOrderCheck:
    """Checks that each forward controller has our joints or interfaces, in our order.

    An array has no names, so in another order each joint would get another's torque.
    """

    def __init__(self, node: LqbrNode) -> None:
        self._orders = [_Order(node, route) for route in routes_of(node) if route.controller]
        if self._orders:  # They take turns, so that no tick waits for more than one.
            turns = itertools.cycle(self._orders)
            node.every(ORDER_PERIOD / (len(self._orders) + 1), lambda: next(turns).poll.ask())

    def blocker(self) -> str | None:
        return next(filter(None, (order.blocker() for order in self._orders)), None)


class ControllerManager:
    """Watches the forward controllers while `watching()`, and switches to them and away from them.

    `silenced` is called when our commands no longer act, with a reason if we did not ask for that.
    It returns whether commands were still being sent.
    """

    def __init__(
        self, node: LqbrNode, watching: Callable[[], bool], silenced: Callable[[str], bool]
    ) -> None:
        self._node, self._drive, self._silenced = node, node.config.drive, silenced
        self._routes = routes_of(node)
        self._list = ControllerList(self._drive, self._routes, [])  # the latest
        self._forward = self._list.forward
        self.switching = False
        self._poll: ServicePoll | None = None
        if manager_services is None and self._drive.stop_controller:
            raise ConfigError(f"drive.stop_controller {NEEDS_MESSAGES}, or leave it empty.")
        if manager_services is None or not (self._forward or self._drive.stop_controller):
            return
        name, listing = self._drive.controller_manager, manager_services.ListControllers
        self._lister: Any = node.create_client(listing, f"{name}/list_controllers")
        self._poll = poll = ServicePoll(node, self._lister, listing.Request(), self._take)
        self._switch: Any = node.create_client(
            manager_services.SwitchController, f"{name}/switch_controller"
        )
        node.on_stop(lambda: node.destroy_client(self._switch))
        takes_velocity = node.robot.drive.interfaces == ("velocity",)
        self._send_velocity = command_sender(node) if takes_velocity and self._forward else None

        def look(*_: Any) -> None:
            if watching() and not self.switching:
                poll.ask()

        node.every(POLL_PERIOD, look)
        # From Jazzy on, the manager tells of each change at once.
        if activity := getattr(manager_messages, "ControllerManagerActivity", None):
            node.listen(f"{name}/activity", look, topics.LATCHED, activity)

    def blocker(self) -> str | None:
        """Why commands could not be made to act. It reads the graph: call it only while silent."""
        for route in self._routes:
            if route.only_gains and not route.controller and not self._readers(route):
                return f"No node reads the gains on {route.topic}: make the driver take them."
        if self._poll is None or not self._poll.is_fresh:
            return self._unasked_manager() if self._forward else None
        misrouted = (
            self._list.misrouted(name, self._readers(route))
            for name, route in self._forward.items()
        )
        return self._list.blocker() or next(filter(None, misrouted), None)

    async def engage(self) -> None:
        """Make the forward controllers the ones that drive our joints, or raise."""
        if self._poll is None or not self._forward or not self._poll.is_fresh:
            return
        with self._exclusively():
            await self._refresh()
            holders = self._list.others_commanding(self._forward)
            if await self._start_forward():
                return
            if holders:  # A switch that fails halfway leaves them stopped.
                await self._refresh()
                await self._switch_to(holders)
        names = ", ".join(self._forward)
        raise ConfigError(f"The controller manager did not start {names}: see its log.")

    async def hand_over(self) -> None:
        """Give the robot to the stop controller, if there is one."""
        if not (name := self._drive.stop_controller):
            return
        while self.switching:
            await self._pause()
        with self._exclusively():
            await self._refresh()
            switched = await self._switch_to([name])
        if switched:
            self._node.get_logger().info(f"{name} holds the robot.")
            self._silenced("")
        else:
            self._node.get_logger().error(f"The controller manager did not start {name}.")

    def _readers(self, route: Route) -> list[str]:
        return [info.node_name for info in self._node.get_subscriptions_info_by_topic(route.topic)]

    def _unasked_manager(self) -> str | None:
        found = [
            name.rpartition("/")[0]
            for name, _ in self._node.get_service_names_and_types()
            # The graph lists what clients ask for too.
            if name.endswith("/list_controllers") and self._node.count_services(name)
        ]
        if not found:  # the forward controller is not one of ros2_control's
            return None
        first = next(iter(self._forward))
        if self._poll is None:
            return f"Checking that {first} is active {NEEDS_MESSAGES}."
        return (
            f"{self._drive.controller_manager} does not say whether {first} is active: set "
            f"drive.controller_manager to {' or '.join(found)}."
        )

    def _take(self, answer: Any) -> None:
        self._list = ControllerList(self._drive, self._routes, answer.controller)
        reason = self._list.why_silenced()
        if reason and self._silenced(reason) and self._send_velocity and self._node.executor:
            self._node.executor.create_task(self._clear_velocity)

    async def _start_forward(self) -> bool:
        """Gains of their own start last, or they could act on a target that is not yet ours."""
        targets = [name for name, route in self._forward.items() if not route.only_gains]
        if len(targets) < len(self._forward) and self._list.not_active(self._forward):
            if not await self._switch_to(targets, keeping=self._forward):
                return False
            for _ in range(DELIVERY_PAUSES):
                await self._pause()
            await self._refresh()
        return await self._switch_to(self._forward)

    async def _clear_velocity(self) -> None:
        """A ForwardCommandController that is deactivated leaves its last velocity in the drive.

        Unless another controller has the robot, it is started for long enough to write zeros. The
        stop controller will not do: it would later pull back a robot that was moved meanwhile.
        """
        assert self._send_velocity is not None
        if self.switching or self._list.others_commanding(self._forward):
            return
        stopped = self._list.not_active(self._forward)
        with self._exclusively():
            if not await self._request(stopped, []):
                self._node.get_logger().error("The drive may still have the last velocity.")
                return
            for _ in range(DELIVERY_PAUSES):
                self._send_velocity(0.0, np.zeros(self._node.robot.nu))
                await self._pause()
            await self._request([], stopped)

    @contextlib.contextmanager
    def _exclusively(self) -> Iterator[None]:
        assert self._poll is not None
        self._poll.cancel()  # its answer could be from before the switch
        self.switching = True
        try:
            yield
        finally:
            self.switching = False
            self._poll.ask()

    async def _refresh(self) -> None:
        """A strict switch fails if it names a controller that is already as it asks."""
        if answer := await self._node.ask(self._lister, self._lister.srv_type.Request(), LIST_TIME):
            self._list = ControllerList(self._drive, self._routes, answer.controller)

    async def _switch_to(self, names: Collection[str], keeping: Collection[str] = ()) -> bool:
        """Every other controller that commands one of our joints has to give way."""
        displaced = self._list.others_commanding([*names, *keeping])
        return await self._request(self._list.not_active(names), displaced)

    async def _request(self, activate: list[str], deactivate: list[str]) -> bool:
        if not (activate or deactivate):
            return True
        request = self._switch.srv_type.Request()
        request.activate_controllers, request.deactivate_controllers = activate, deactivate
        request.strictness, request.activate_asap = request.STRICT, True
        answer = await self._node.ask(self._switch, request, SWITCH_TIME)
        return bool(answer and answer.ok)

    async def _pause(self) -> None:
        node = self._node
        over: Future = Future(executor=node.executor)

        def end() -> None:
            if not over.done():
                over.set_result(None)

        timer = node.create_timer(PAUSE, end, clock=Clock(clock_type=ClockType.STEADY_TIME))
        try:
            await over
        finally:
            node.destroy_timer(timer)
