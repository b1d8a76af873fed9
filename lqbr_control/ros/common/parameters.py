"""The schema as ROS parameters."""

import array
import sys
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.parameter import Parameter

from lqbr_control.config import schema


def descriptor(key: schema.Key) -> ParameterDescriptor:
    """Typed dynamically, so that `2`, `1e-6` and one number for a list reach the schema."""
    about = key.about
    unit = f" [{about.unit}]" if about.unit else ""
    rules = ["live" if about.live else "only while inactive"]
    rules += [f"one of {', '.join(about.choices)}"] if about.choices else []
    described = ParameterDescriptor(
        description=about.description + unit,
        additional_constraints="; ".join(rules),
        dynamic_typing=True,
    )
    least, most = max(about.minimum, -sys.float_info.max), min(about.maximum, sys.float_info.max)
    if key.kind is int:
        bounds = int(max(least, -(2**53))), int(min(most, 2**53))
        described.integer_range = [IntegerRange(from_value=bounds[0], to_value=bounds[1], step=1)]
    elif key.kind in (float, schema.Numbers):
        described.floating_point_range = [FloatingPointRange(from_value=least, to_value=most)]
    return described


def to_ros(value: Any) -> Any:
    """An empty list has no type and None would undeclare, so both are the empty string."""
    return "" if value in (None, ()) else schema.plain(value)


def from_ros(parameter: Parameter) -> Any:
    value = parameter.value
    return list(value) if isinstance(value, array.array) else value
