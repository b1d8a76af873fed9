"""What our lifecycle nodes share: the configuration as parameters, the robot, and diagnostics."""

import contextlib
import datetime
import json
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import platformdirs
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, State, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import PATH_KEYS, ROS_KEYS, load_robot
from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.models.robot import Robot
from lqbr_control.ros import parameters, topics
from lqbr_control.ros.processes import SIMULATED_DRIVE

Diagnosis = tuple[bytes, str, dict[str, Any]]  # level, summary, values


class LqbrNode(LifecycleNode):
    """Declares the sections that it owns, and learns of changes to the rest from their owners.

    A subclass implements `build`, `start`, `retune` and `diagnose`. What `start` creates through
    `listen`, `serve` and `every` lasts while the node is active.
    """

    robot: Robot

    def __init__(
        self, role: str, values: Mapping[str, Any], simulated: bool, **options: Any
    ) -> None:
        super().__init__(role, automatically_declare_parameters_from_overrides=True, **options)
        self.role, self.simulated = role, simulated
        self.active = False
        self.failure: LqbrError | None = None  # why the last transition failed
        self._description: str | None = None
        self._quiet_until = 0.0
        self._built: Config | None = None
        self._deferred: dict[str, Any] = {}  # another owner's structural changes
        self._heard: dict[str, Any] = {}  # the values that owners last shared
        self._lasting: list[Callable[[], Any]] = []
        given = self.get_parameters_by_prefix("")
        overrides = {
            n: parameters.from_ros(p) for n, p in given.items() if not n.startswith(ROS_KEYS)
        }
        stated = schema.changed(Config(), {**values, **overrides})
        self.config = self._changed(stated, {})
        # What a simulation replaces, for a saved configuration to get back.
        self.unsimulated = {n: schema.KEYS[n].of(stated) for n in SIMULATED_DRIVE if simulated}
        for name in overrides:
            self.undeclare_parameter(name)
        self._owned = [key for key in schema.KEYS.values() if key.owner == role]
        for key in self._owned:
            value = parameters.to_ros(key.of(self.config))
            self.declare_parameter(
                key.name, value, parameters.descriptor(key), ignore_override=True
            )
        self.add_pre_set_parameters_callback(self._normalize)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._settings = self.create_publisher(String, topics.SETTINGS, topics.LATCHED)
        self.create_subscription(String, topics.SETTINGS, self._on_settings, topics.HISTORY)
        self._share()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        if not self.config.robot.urdf:
            self.create_subscription(String, "robot_description", self._on_robot, topics.LATCHED)

    def build(self) -> None:
        """Make the control objects for `robot` and `config`."""
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def retune(self, config: Config) -> None:
        """Apply live settings, or raise and change nothing."""
        raise NotImplementedError

    def diagnose(self) -> Diagnosis:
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
            # The steady clock is cheaper to read, but a simulator's may pause.
            simulated_time, clock = self.get_parameter("use_sim_time").value, self.get_clock()
            self.now = (
                (lambda: clock.now().nanoseconds * 1e-9) if simulated_time else time.monotonic
            )
            # rclpy's first log scans every module, for longer than the watchdog would wait.
            self.get_logger().info("Starting.")
            self.start()
            self.every(1.0, self._publish_diagnostics)
            self.active = True

        return self._attempt(activate)

    def on_deactivate(self, state: State) -> TransitionCallbackReturn:
        if self.active and not self.wind_down():
            self.get_logger().warning("Stopping the robot first: deactivate again in a second.")
            return TransitionCallbackReturn.FAILURE
        self.stop()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_deactivate

    def listen(self, topic: str, callback: Callable, qos: Any, kind: type | None = None) -> None:
        """Without a message type, the callback gets a raw Float64MultiArray."""
        raw = kind is None
        reader = self.create_subscription(kind or Float64MultiArray, topic, callback, qos, raw=raw)
        self._lasting.append(lambda: self.destroy_subscription(reader))

    def speak(self, topic: str, qos: Any, kind: type = Float64MultiArray) -> Any:
        writer: Any = self.create_publisher(kind, topic, qos)
        self._lasting.append(lambda: self.destroy_publisher(writer))
        return writer

    def serve(self, name: str, action: Callable[[], str]) -> None:
        """A Trigger service: the action returns what it did, or raises why not."""

        def respond(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message, response.success = action(), True
            except LqbrError as error:
                response.message = str(error)
            return response

        service = self.create_service(Trigger, f"~/{name}", respond)
        self._lasting.append(lambda: self.destroy_service(service))

    def every(self, period: float, callback: Callable[[], Any]) -> Any:
        timer = self.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._lasting.append(lambda: self.destroy_timer(timer))
        return timer

    def complain(self, text: str) -> None:
        """Log now and then. rclpy's own throttle costs milliseconds even when it stays silent."""
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 5.0
            self.get_logger().error(text)

    def on_stop(self, action: Callable[[], Any]) -> None:
        self._lasting.append(action)

    def _build(self) -> None:
        config = self.config
        if not self.has_robot:
            raise ConfigError("robot.urdf is empty, and nothing has come on robot_description yet.")
        from_topic = None if config.robot.urdf else self._description
        self.robot = config.robot.build(from_topic) if from_topic else load_robot(config)
        self.identity = topics.identity(self.robot, config)
        self.build()
        self._built = config

    def stop(self) -> None:
        self.active, self._built = False, None  # the next activation starts afresh
        while self._lasting:
            self._lasting.pop()()
        self.config, self._deferred = self._changed(self.config, self._deferred), {}

    def _attempt(self, action: Callable[[], None]) -> TransitionCallbackReturn:
        """rclpy swallows a transition's exception without a word."""
        try:
            action()
        except Exception as error:
            self.failure = error if isinstance(error, LqbrError) else None
            self.get_logger().error(str(error) if self.failure else repr(error))
            self.stop()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _changed(self, config: Config, values: Mapping[str, Any]) -> Config:
        return schema.changed(config, {**values, **(SIMULATED_DRIVE if self.simulated else {})})

    def _normalize(self, changes: list[Parameter]) -> list[Parameter]:
        def normal(parameter: Parameter) -> Parameter:
            try:
                value = schema.convert(schema.find(parameter.name), parameters.from_ros(parameter))
            except LqbrError:  # refused with its reason in the next callback
                return parameter
            return Parameter(parameter.name, value=parameters.to_ros(value))

        return [normal(parameter) for parameter in changes]

    def _on_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            for parameter in changes:
                if parameter.type_ == Parameter.Type.NOT_SET:
                    raise ConfigError(f"{parameter.name} cannot be deleted: give it a value.")
            values = {p.name: parameters.from_ros(p) for p in changes}
            values = {n: value for n, value in values.items() if not n.startswith(ROS_KEYS)}
            config = self._changed(self.config, values)
            if self.active and (structural := self._structural_changes(config, values)):
                raise ConfigError(f"{', '.join(structural)} can change only while inactive.")
            self._adopt(config)
        except LqbrError as error:
            self.get_logger().warning(f"Refused: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        self._share()
        return SetParametersResult(successful=True)

    def _on_settings(self, message: String) -> None:
        """Only the news is looked at, since this runs between the control loop's ticks."""
        try:
            shared = dict(json.loads(message.data))
            values = {
                n: v for n, v in shared.items() if n not in self._heard or self._heard[n] != v
            }
            if any(schema.find(name).owner == self.role for name in values):
                self._heard |= values
                return
            config = self._changed(self.config, values)
            if self.active:
                self._deferred = {n: v for n, v in self._deferred.items() if n not in values}
                if structural := self._structural_changes(config, values):
                    self._deferred |= {name: values[name] for name in structural}
                    live = {n: v for n, v in values.items() if n not in structural}
                    config = self._changed(self.config, live)
            self._adopt(config)
            self._heard |= values
        except (TypeError, ValueError) as error:
            self.get_logger().error(f"Keeping the old settings: {error}")

    def _structural_changes(self, config: Config, names: Iterable[str]) -> list[str]:
        keys = map(schema.find, names)
        return [k.name for k in keys if not k.about.live and k.of(config) != k.of(self.config)]

    def _adopt(self, config: Config) -> None:
        if self.active and config != self.config:
            self.retune(config)
        self.config = config

    def _share(self) -> None:
        """Paths stay behind, since another host keeps its files elsewhere."""
        values = {k.name: k.of(self.config) for k in self._owned if k.name not in PATH_KEYS}
        if self._owned:
            self._settings.publish(String(data=json.dumps(values)))

    def _on_robot(self, message: String) -> None:
        self._description = message.data  # read when next configured, so never while armed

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


def state_file(kind: str, suffix: str) -> Path:
    """A new name in the user's state folder, which sorts by time."""
    folder = platformdirs.user_state_path("lqbr_control")
    with contextlib.suppress(OSError):  # writing the file will say why
        folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{kind}-{datetime.datetime.now():%Y%m%d-%H%M%S-%f}{suffix}"


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
