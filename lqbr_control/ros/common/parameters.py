"""Converts between the schema's settings and ROS parameters."""

import array
import sys
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.parameter import Parameter

from lqbr_control.config import schema
from lqbr_control.setting import Numbers

MAX_INTEGER = 2**53  # the largest that a float holds exactly


def descriptor(key: schema.Key) -> ParameterDescriptor:
    """Describe a setting to ROS.

    Its type is dynamic, so that ROS lets `2`, `1e-6` and one number for a list reach the schema.
    """
    spec = key.about
    unit = f" [{spec.unit}]" if spec.unit else ""
    rules = ["live" if spec.live else "only while inactive"]
    if spec.choices:
        rules.append(f"one of {', '.join(spec.choices)}")
    described = ParameterDescriptor(
        description=spec.description + unit,
        additional_constraints="; ".join(rules),
        dynamic_typing=True,
    )
    if key.kind is int:
        minimum = int(max(spec.minimum, -MAX_INTEGER))
        maximum = int(min(spec.maximum, MAX_INTEGER))
        described.integer_range = [IntegerRange(from_value=minimum, to_value=maximum, step=1)]
    elif key.kind in (float, Numbers):
        lowest = max(spec.minimum, -sys.float_info.max)
        highest = min(spec.maximum, sys.float_info.max)
        described.floating_point_range = [FloatingPointRange(from_value=lowest, to_value=highest)]
    return described


def to_ros(value: Any) -> Any:
    """In ROS an empty list has no type and None undeclares a parameter, so both become ""."""
    return "" if value in (None, ()) else schema.plain(value)


def from_ros(parameter: Parameter) -> Any:
    value = parameter.value
    return list(value) if isinstance(value, array.array) else value
