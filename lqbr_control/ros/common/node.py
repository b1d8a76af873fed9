"""What our lifecycle nodes share: the transitions, the robot, and diagnostics."""

import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import State, TransitionCallbackReturn
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger

from lqbr_control.config.config import Config
from lqbr_control.config.files import load_robot
from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.models.robot import Robot
from lqbr_control.ros.common import topics
from lqbr_control.ros.common.async_service import create_async_service
from lqbr_control.ros.common.configured import ConfiguredNode

NodeStatus = tuple[bytes, str, dict[str, Any]]  # a DiagnosticStatus's level, message and values
DIAGNOSTICS_PERIOD = 1.0  # s
COMPLAINT_PERIOD = 5.0  # s


class LqbrNode(ConfiguredNode):
    """The base of our lifecycle nodes, which loads the robot and publishes diagnostics.

    A subclass implements `build`, `start`, `retune` and `diagnose`. Whatever `start` creates with
    `listen`, `speak`, `serve` and `every` is destroyed when the node is deactivated.
    """

    robot: Robot

    def __init__(
        self, role: str, values: Mapping[str, Any], simulated: bool, **options: Any
    ) -> None:
        super().__init__(role, values, simulated, **options)
        self.failure: LqbrError | None = None  # why the last transition failed
        self._description: str | None = None
        self._quiet_until = 0.0
        self._built: Config | None = None  # the configuration that `build` last saw
        self._cleanups: list[Callable[[], Any]] = []
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        if not self.config.robot.urdf:
            self.create_subscription(String, "robot_description", self._on_robot, topics.LATCHED)
        self._refuse_invalid_transitions()

    def build(self) -> None:
        """Make the control objects for `robot` and `config`."""
        raise NotImplementedError

    def start(self) -> None:
        """Create the topics, services and timers of the active node."""
        raise NotImplementedError

    def diagnose(self) -> NodeStatus:
        """Return what to publish on /diagnostics."""
        raise NotImplementedError

    def wind_down(self) -> bool:
        """Begin to stop safely, and return whether that is done."""
        return True

    @property
    def has_robot(self) -> bool:
        return bool(self.config.robot.urdf or self._description)

    def on_configure(self, state: State) -> TransitionCallbackReturn:
        return self._attempt(self._build)

    def on_activate(self, state: State) -> TransitionCallbackReturn:
        def activate() -> None:
            if self._built != self.config:
                self._build()
            if self.get_parameter("use_sim_time").value:  # A simulator's clock may pause.
                clock = self.get_clock()
                self.now = lambda: clock.now().nanoseconds * 1e-9
            else:  # This is cheaper to read than a ROS clock.
                self.now = time.monotonic
            # rclpy's first log scans every module, for longer than the watchdog would wait.
            self.get_logger().info("Starting.")
            self.start()
            self.every(DIAGNOSTICS_PERIOD, self._publish_diagnostics)
            self.active = True

        return self._attempt(activate)

    def on_deactivate(self, state: State) -> TransitionCallbackReturn:
        if self.active and not self.wind_down():
            self.get_logger().warning("Stopping the robot first: deactivate again in a second.")
            return TransitionCallbackReturn.FAILURE
        self.stop()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_deactivate

    def listen(
        self, topic: str, callback: Callable, qos: Any, kind: type | None = None, raw: bool = False
    ) -> None:
        """Subscribe. Without a message type, the callback gets a Float64MultiArray's bytes."""
        raw = raw or kind is None
        reader = self.create_subscription(kind or Float64MultiArray, topic, callback, qos, raw=raw)
        self._cleanups.append(lambda: self.destroy_subscription(reader))

    def speak(self, topic: str, qos: Any, kind: type = Float64MultiArray) -> Any:
        """Return a publisher."""
        writer: Any = self.create_publisher(kind, topic, qos)
        self._cleanups.append(lambda: self.destroy_publisher(writer))
        return writer

    def serve(self, name: str, action: Callable[[], str | Awaitable[str]]) -> None:
        """Offer a Trigger service. The action says what it did, or raises an LqbrError."""

        async def respond(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                done = action()
                response.message = done if isinstance(done, str) else await done
                response.success = True
            except LqbrError as error:
                response.message = str(error)
            return response

        service = create_async_service(self, Trigger, f"~/{name}", respond)
        self._cleanups.append(lambda: self.destroy_service(service))

    def every(self, period: float, callback: Callable[[], Any]) -> Any:
        """Return a timer on the steady clock, which runs even while a simulator is paused."""
        timer = self.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._cleanups.append(lambda: self.destroy_timer(timer))
        return timer

    def complain(self, text: str) -> None:
        """Log an error, throttled. rclpy's throttle costs milliseconds even when it is silent."""
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + COMPLAINT_PERIOD
            self.get_logger().error(text)

    def on_stop(self, action: Callable[[], Any]) -> None:
        """Call `action` when the node stops. The last to be added is called first."""
        self._cleanups.append(action)

    def _build(self) -> None:
        config = self.config
        if not self.has_robot:
            raise ConfigError("robot.urdf is empty, and nothing has come on robot_description yet.")
        if self._description and not config.robot.urdf:
            self.robot = config.build_robot(self._description)
        else:
            self.robot = load_robot(config)
        self.identity = topics.identity(self.robot, config)
        self.build()
        self._built = config

    def stop(self) -> None:
        self.active = False
        self._built = None  # The next activation starts afresh.
        while self._cleanups:
            self._cleanups.pop()()
        self.catch_up()

    def _refuse_invalid_transitions(self) -> None:
        """On Jazzy, such a request raises out of the executor, which would end the process."""
        service: Any = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def answer(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError:  # rclpy's RCLError. rcl has logged the transition and the state.
                response.success = False
                return response

        service.callback = answer

    def _attempt(self, action: Callable[[], None]) -> TransitionCallbackReturn:
        """Run a transition and log its exception, which rclpy would swallow."""
        try:
            action()
        except Exception as error:
            self.failure = error if isinstance(error, LqbrError) else None
            self.get_logger().error(str(error) if self.failure else repr(error))
            self.stop()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _on_robot(self, message: String) -> None:
        self._description = message.data  # It is read at the next build, so never while armed.

    def _publish_diagnostics(self) -> None:
        level, summary, values = self.diagnose()
        status = DiagnosticStatus(
            level=level,
            name=f"{self.get_fully_qualified_name()}: status",
            message=summary,
            hardware_id=self.robot.fingerprint[:12],
            values=[KeyValue(key=key, value=_text(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
