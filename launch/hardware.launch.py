"""The nodes, for a robot whose driver is running. They send nothing until armed."""

from launch import LaunchDescription

from lqbr_control.ros.launch_description import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description(simulator=None)
