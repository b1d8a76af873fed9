"""A real controller manager on mock hardware, and our nodes beside it."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch_ros.actions import Node

HARDWARE = Path(__file__).parents[2] / "launch/hardware.launch.py"


def actions(context):
    values = context.launch_configurations
    common = {"package": "controller_manager", "namespace": values["namespace"], "output": "both"}
    return [
        Node(
            executable="ros2_control_node",
            parameters=[values["controllers"]],
            on_exit=Shutdown(),
            **common,
        ),
        IncludeLaunchDescription(
            str(HARDWARE), launch_arguments={"config": values["config"]}.items()
        ),
    ]


def generate_launch_description():
    return LaunchDescription([OpaqueFunction(function=actions)])
