"""The configuration as ROS parameters, kept in step across the nodes."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode
from rclpy.parameter import Parameter
from std_msgs.msg import String

from lqbr_control.config import schema
from lqbr_control.config.config import Config
from lqbr_control.config.files import PATH_KEYS, ROS_KEYS
from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.ros import parameters, topics
from lqbr_control.ros.processes import SIMULATED_DRIVE


class ConfiguredNode(LifecycleNode):
    """Declares the sections that it owns, and learns of changes to the rest from their owners."""

    def __init__(
        self, role: str, values: Mapping[str, Any], simulated: bool, **options: Any
    ) -> None:
        super().__init__(role, automatically_declare_parameters_from_overrides=True, **options)
        self.role, self.simulated = role, simulated
        self.active = False  # while it is, only live settings change
        self._deferred: dict[str, Any] = {}  # another owner's structural changes
        self._heard: dict[str, Any] = {}  # the values that owners last shared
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

    def retune(self, config: Config) -> None:
        """Apply live settings, or raise and change nothing."""
        raise NotImplementedError

    def catch_up(self) -> None:
        """Take on the changes that had to wait until this node was inactive."""
        self.config, self._deferred = self._changed(self.config, self._deferred), {}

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
            shared, heard = dict(json.loads(message.data)), self._heard
            news = {n: v for n, v in shared.items() if n not in heard or heard[n] != v}
            values = {n: v for n, v in news.items() if schema.find(n).owner != self.role}
            config = self._changed(self.config, values)
            if self.active:
                self._deferred = {n: v for n, v in self._deferred.items() if n not in values}
                if structural := self._structural_changes(config, values):
                    self._deferred |= {name: values[name] for name in structural}
                    live = {n: v for n, v in values.items() if n not in structural}
                    config = self._changed(self.config, live)
            self._adopt(config)
            heard |= news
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
