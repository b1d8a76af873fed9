"""The nodes and a robot simulated by MuJoCo. They arm themselves."""

from launch import LaunchDescription

from lqbr_control.ros.launch_description import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description(simulator="mujoco")
