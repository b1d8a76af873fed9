"""Checks that the nodes can run on this ROS install, without importing it."""

import importlib.util
import sys
from importlib.machinery import PathFinder

from lqbr_control.errors import ConfigError

LAST_PYTHON_WITH_WHEELS = (3, 13)  # as in the `ros` extra
WITHOUT_ROS = "`lqbr simulate` and ControlLoop run without it."


def require_rclpy() -> None:
    """Raise unless there is an rclpy with the events executor, on which every node spins."""
    rclpy = importlib.util.find_spec("rclpy")
    if rclpy is None:
        has_wheels = sys.version_info[:2] <= LAST_PYTHON_WITH_WHEELS
        raise ConfigError(
            "The nodes need rclpy: source ROS 2 Jazzy or Lyrical, or add this package's `ros` extra"
            f"{'' if has_wheels else ' on Python 3.13 or older'}. {WITHOUT_ROS}"
        )
    if PathFinder.find_spec("experimental", rclpy.submodule_search_locations) is None:
        raise ConfigError(
            f"The nodes need rclpy.experimental, which {rclpy.origin} lacks. ROS 2 Humble does not "
            "have it: run the nodes and the driver on Jazzy or Lyrical, in a container if need be. "
            f"On Jazzy, upgrade rclpy to 7.1.4 or later. {WITHOUT_ROS}"
        )
