"""Which numbers of a command go on which topic, and to which ros2_control controller.

ros2_control has two forward controllers. One takes a single interface of many joints, and the
other several interfaces of a single joint. So a command may have to be split either way.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lqbr_control.config.sections.drive import DriveSettings
from lqbr_control.errors import ConfigError

GAINS = ("stiffness", "damping")


@dataclass(frozen=True)
class Route:
    """One topic's part of a command: all its joints' first interface, then their next."""

    topic: str
    output: str  # the kind of message, as `drive.output` names it
    controller: str  # the node that should take it; empty if there is none to check
    joints: list[str]
    interfaces: list[str]  # by the driver's names
    indices: np.ndarray  # of its numbers in the flat command
    only_gains: bool

    @property
    def claims(self) -> list[str]:
        """The command interface of each number, as ros2_control writes it."""
        return [f"{joint}/{name}" for name in self.interfaces for joint in self.joints]


def command_routes(
    drive: DriveSettings, joints: Sequence[str], interfaces: Sequence[str]
) -> list[Route]:
    """Split a flat command of these interfaces, as the placeholders in `drive` say."""
    names = _driver_names(drive, interfaces)
    numbers = defaultdict(list)
    for index, (interface, joint) in enumerate(itertools.product(interfaces, joints)):
        topic, output = _filled(drive.command_topic, joint, names[interface]), drive.output
        controller = _filled(drive.forward_controller, joint, names[interface])
        if output == "joint_state" and interface in GAINS:  # it has no field for them
            topic, output = f"{topic}/{names[interface]}", "array"
        key = topic, output, controller if drive.output == "array" else ""
        numbers[key].append((index, joint, interface))
    routes = []
    for key, members in numbers.items():
        indices, its_joints, its_interfaces = zip(*members, strict=True)
        routes.append(
            Route(
                *key,
                joints=list(dict.fromkeys(its_joints)),
                interfaces=[names[interface] for interface in dict.fromkeys(its_interfaces)],
                indices=np.array(indices),
                only_gains=set(its_interfaces) <= set(GAINS),
            )
        )
    _check(drive, routes)
    return routes


def _driver_names(drive: DriveSettings, interfaces: Sequence[str]) -> dict[str, str]:
    names = {interface: interface for interface in interfaces if interface not in GAINS}
    gains = drive.gain_interfaces
    if len(gains) != len(GAINS) or len(set(gains) - {"", *names}) != len(GAINS):
        raise ConfigError(
            "drive.gain_interfaces takes the driver's own names for the stiffness and the "
            f"damping, such as [kp, kd], not {list(gains)}."
        )
    return names | dict(zip(GAINS, gains, strict=True))


def _filled(template: str, joint: str, interface: str) -> str:
    return template.replace("{interface}", interface).replace("{joint}", joint)


def _check(drive: DriveSettings, routes: list[Route]) -> None:
    if drive.output == "per_joint":
        if "{joint}" not in drive.command_topic:
            raise ConfigError("With drive.output per_joint, drive.command_topic must hold {joint}.")
        if any(len(route.interfaces) > 1 for route in routes):
            raise ConfigError(
                f"A Float64 holds one number, so with drive.mode {drive.mode} and drive.output "
                "per_joint, drive.command_topic must hold {interface} too."
            )
    topics = {route.topic for route in routes}
    controllers = {route.controller for route in routes} - {""}
    if controllers and not len(topics) == len(controllers) == len(routes):
        raise ConfigError(
            f"Each forward controller has one topic, so drive.command_topic ({drive.command_topic})"
            f" and drive.forward_controller ({drive.forward_controller}) must both hold "
            "{joint}, or {interface}, or neither."
        )
