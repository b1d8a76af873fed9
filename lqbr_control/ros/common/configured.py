"""The configuration as ROS parameters, kept in step across the nodes."""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.lifecycle import LifecycleNode
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_parameters
from std_msgs.msg import String

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import PATH_KEYS, ROS_KEYS
from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.ros.common import parameters, topics
from lqbr_control.ros.common.async_service import create_async_service
from lqbr_control.ros.launching.processes import SIMULATED_DRIVE

REVIEW = "review_settings"  # the name of each node's review service
REVIEW_TIME = 4.0  # s to wait for a reviewer's answer
APPROVAL_TIME = 1.0  # s for which an approved change is expected to arrive


class ConfiguredNode(LifecycleNode):
    """A lifecycle node that holds the whole configuration, and keeps it in step with the others.

    It declares the sections that it owns as ROS parameters. It learns of changes to the other
    sections from their owners, who share their values on a topic.

    All nodes take a live change, or none does. Its owner first has it reviewed, by itself and by
    its `reviewers`, and only then sets and shares it. No node refuses what has been shared.
    """

    def __init__(
        self, role: str, values: Mapping[str, Any], simulated: bool, **options: Any
    ) -> None:
        super().__init__(role, automatically_declare_parameters_from_overrides=True, **options)
        self.role, self.simulated = role, simulated
        self.active = False  # While the node is active, only live settings may change.
        self._deferred: dict[str, Any] = {}  # other owners' changes that are not live
        self._heard: dict[str, Any] = {}  # the values that the owners last shared
        overrides = {
            name: parameters.from_ros(parameter)
            for name, parameter in self.get_parameters_by_prefix("").items()
            if not name.startswith(ROS_KEYS)
        }
        stated = schema.changed(Config(), {**values, **overrides})
        self.config = self._changed(stated, {})
        # A simulation replaces these settings, but a saved configuration must get them back.
        replaced = SIMULATED_DRIVE if simulated else {}
        self.unsimulated = {name: schema.find(name).of(stated) for name in replaced}
        for name in overrides:
            self.undeclare_parameter(name)
        self._owned = [key for key in schema.keys_of(self.config) if key.owner == role]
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
        self._approved: dict[str, tuple[float, Any]] = {}  # each name's time and value
        self._review_clients: dict[str, Any] = {
            name: self.create_client(SetParametersAtomically, f"{name}/{REVIEW}")
            for name in self.reviewers
        }
        create_async_service(self, SetParametersAtomically, f"~/{REVIEW}", self._on_review)
        self._replace_parameter_services()

    def _replace_parameter_services(self) -> None:
        """Ours can await a review. Those of rclpy would block the control loop meanwhile."""
        for kind, name, callback in (
            (SetParameters, "set_parameters", self._on_set),
            (SetParametersAtomically, "set_parameters_atomically", self._on_set_atomically),
        ):
            full_name = f"{self.get_name()}/{name}"
            self.destroy_service(
                next(service for service in self.services if service.srv_name == full_name)
            )
            create_async_service(
                self, kind, f"~/{name}", callback, qos_profile=qos_profile_parameters
            )

    @property
    def reviewers(self) -> list[str]:
        """The other nodes that must approve a live change of this one's settings."""
        return []

    async def review(self, candidate: Callable[[], Config]) -> None:
        """Raise if this active node could not go on with the settings that `candidate` gives."""

    def retune(self, config: Config) -> None:
        """Apply live settings that have been reviewed."""
        raise NotImplementedError

    async def ask(self, client: Any, request: Any, patience: float) -> Any:
        """Call a service. Return None if it is absent, or takes longer than `patience` [s]."""
        if not client.service_is_ready():
            return None
        pending = client.call_async(request)

        def give_up() -> None:
            if not pending.done():
                client.remove_pending_request(pending)
                pending.set_result(None)

        timer = self.create_timer(patience, give_up, clock=Clock(clock_type=ClockType.STEADY_TIME))
        try:
            return await pending
        finally:
            self.destroy_timer(timer)

    def catch_up(self) -> None:
        """Take on the changes that had to wait until this node was inactive."""
        self.config = self._changed(self.config, self._deferred)
        self._deferred = {}

    def _changed(self, config: Config, values: Mapping[str, Any]) -> Config:
        if self.simulated:
            values = {**values, **SIMULATED_DRIVE}
        return schema.changed(config, values)

    def _normalize(self, changes: list[Parameter]) -> list[Parameter]:
        """Give each value the ROS type of its setting, however the client wrote it."""

        def normal(parameter: Parameter) -> Parameter:
            try:
                value = schema.convert(schema.find(parameter.name), parameters.from_ros(parameter))
            except LqbrError:  # `_on_parameters` refuses it, and gives the reason.
                return parameter
            return Parameter(parameter.name, value=parameters.to_ros(value))

        return [normal(parameter) for parameter in changes]

    async def _on_set(self, request: Any, response: Any) -> Any:
        response.results = [await self._set([message]) for message in request.parameters]
        return response

    async def _on_set_atomically(self, request: Any, response: Any) -> Any:
        response.result = await self._set(request.parameters)
        return response

    async def _set(self, messages: list[Any]) -> SetParametersResult:
        changes = [Parameter.from_parameter_msg(message) for message in messages]
        try:
            values = self._own_values(changes)
            config = self._with_changes(values)
            live = {
                key.name
                for key in map(schema.find, values)
                if key.about.live and key.of(config) != key.of(self.config)
            }
            if live:
                await self._review({name: values[name] for name in live})
                live_messages = [message for message in messages if message.name in live]
                for name in self.reviewers:
                    await self._ask_reviewer(name, live_messages)
            return self.set_parameters_atomically(changes)
        except (LqbrError, ParameterException) as error:
            return self._refusal(error)

    async def _ask_reviewer(self, name: str, messages: list[Any]) -> None:
        client = self._review_clients.get(name)
        request = SetParametersAtomically.Request()
        request.parameters = messages
        answer = await self.ask(client, request, REVIEW_TIME) if client else None
        if answer is None and self.active:
            raise ConfigError(
                f"{name} does not answer, so the change cannot be rehearsed: start it."
            )
        if answer is not None and not answer.result.successful:
            raise ConfigError(answer.result.reason)

    async def _on_review(self, request: Any, response: Any) -> Any:
        changes = map(Parameter.from_parameter_msg, request.parameters)
        try:
            await self._review({change.name: parameters.from_ros(change) for change in changes})
            response.result.successful = True
        except LqbrError as error:
            response.result.reason = str(error)
        return response

    async def _review(self, values: dict[str, Any]) -> None:
        """Two owners can ask at once, so changes that are approved but not yet shared count too."""

        def candidate() -> Config:
            now = time.monotonic()
            coming = {
                name: value
                for name, (approved_at, value) in self._approved.items()
                if now - approved_at < APPROVAL_TIME
            }
            return self._changed(self.config, coming | values)

        if self.active:
            await self.review(candidate)
            self._approved |= {name: (time.monotonic(), value) for name, value in values.items()}

    def _own_values(self, changes: list[Parameter]) -> dict[str, Any]:
        """Return the changed settings by key, and refuse any that are not this node's."""
        values = {}
        for change in changes:
            if change.type_ == Parameter.Type.NOT_SET:
                raise ConfigError(f"{change.name} cannot be deleted: give it a value.")
            if change.name.startswith(ROS_KEYS):
                continue
            key = schema.find(change.name)
            if key.owner != self.role:
                raise ConfigError(f"{key.name} is a parameter of {key.owner}: set it there.")
            if not self.has_parameter(key.name):
                raise ConfigError(
                    f"There is no {key.section}.{key.group}, and a group cannot be added to a "
                    "running node: put it in the configuration file, and start the nodes again."
                )
            values[key.name] = parameters.from_ros(change)
        return values

    def _with_changes(self, values: dict[str, Any]) -> Config:
        config = self._changed(self.config, values)
        if self.active and (structural := schema.structural_changes(self.config, config, values)):
            raise ConfigError(f"{', '.join(structural)} can change only while inactive.")
        return config

    def _refusal(self, error: Exception) -> SetParametersResult:
        self.get_logger().warning(f"Refused: {error}")
        return SetParametersResult(successful=False, reason=str(error))

    def _on_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            self._adopt(self._with_changes(self._own_values(changes)))
        except LqbrError as error:
            return self._refusal(error)
        self._share()
        return SetParametersResult(successful=True)

    def _on_settings(self, message: String) -> None:
        """Look only at the values that changed, since this runs between two control ticks."""
        try:
            news = {
                name: value
                for name, value in dict(json.loads(message.data)).items()
                if name not in self._heard or self._heard[name] != value
            }
            self._take_shared(
                {name: news[name] for name in news if schema.find(name).owner != self.role}
            )
            self._heard |= news
        except (TypeError, ValueError) as error:
            self.get_logger().error(f"Keeping the old settings: {error}")

    def _take_shared(self, values: dict[str, Any]) -> None:
        """Adopt other owners' changes. An active node defers those that are not live."""
        values = self._deferred | values
        config = self._changed(self.config, values)
        structural = schema.structural_changes(self.config, config, values) if self.active else []
        self._deferred = {name: values.pop(name) for name in structural}
        if structural:
            config = self._changed(self.config, values)
        self._adopt(config)

    def _adopt(self, config: Config) -> None:
        if self.active and config != self.config:
            self.retune(config)
        self.config = config

    def _share(self) -> None:
        """Publish this node's settings, except paths: another host keeps its files elsewhere."""
        values = {key.name: key.of(self.config) for key in self._owned if key.name not in PATH_KEYS}
        if self._owned:
            self._settings.publish(String(data=json.dumps(values)))
