"""Reads the samples that identification fits, from a ROS 2 bag or from a recording."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from lqbr_control.config.config import Config
from lqbr_control.drives import ServoDrive
from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.identification.windows import sample_layout
from lqbr_control.messages.command_routes import Route, command_routes
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import COMMANDING
from lqbr_control.models.robot import Robot
from lqbr_control.models.statics import Statics

MAX_MESSAGES = 5_000_000
# Where a joint's weight is over this fraction of its capacity, its effort must carry this much.
MIN_WEIGHT = 0.05
MIN_CARRIED = 0.3
JOINT_STATE = "sensor_msgs/msg/JointState"
COMMAND_TYPES = {
    "array": "std_msgs/msg/Float64MultiArray",
    "joint_state": JOINT_STATE,
    "per_joint": "std_msgs/msg/Float64",
}


class _JointStates(NamedTuple):
    arrivals: np.ndarray  # (count,), s: when the bag received each
    stamps: np.ndarray  # (count,), s
    positions: np.ndarray  # (count, nq)
    efforts: np.ndarray  # (count, nu), NaN where the driver sent none


class _JointCommands(NamedTuple):
    """The commands to one joint."""

    arrivals: np.ndarray  # (count,), s
    values: np.ndarray  # (count,)


def read_samples(path: Path, config: Config, robot: Robot) -> tuple[np.ndarray, str]:
    """Return rows in `sample_layout`, and a phrase that says where their efforts came from."""
    if not path.exists():
        raise ConfigError(f"There is no {path}: name a bag's folder or a recorded .npz file.")
    if path.suffix == ".npz":
        return _from_recording(Recording.load(path), robot), "the controller's commands"
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            return _from_bag(reader, config, robot)
    except LqbrError:
        raise
    except Exception as error:  # Each of the bags' storage formats fails in its own way.
        raise ConfigError(f"{path} is not a ROS 2 bag that can be read: {error}") from None


def _from_recording(recording: Recording, robot: Robot) -> np.ndarray:
    theirs = recording.robot()
    if (theirs.joint_names, theirs.actuated_names) != (robot.joint_names, robot.actuated_names):
        raise ConfigError(
            f"The recording is of the joints {', '.join(theirs.joint_names)}, driving "
            f"{', '.join(theirs.actuated_names)}: use a configuration with the same."
        )
    if theirs.has_servo != robot.has_servo:
        raise ConfigError(
            f"The recording is of drive.mode {recording.config.drive.mode}: use that."
        )
    reports = recording.tracks["reports"]
    reports = reports.select(np.isin(reports.scalar("mode"), list(COMMANDING)))
    measured = reports["position"] + reports["residual"]
    if isinstance(theirs.drive, ServoDrive):
        sent = _setpoints(theirs.drive, reports.time, reports["command"])
    else:
        sent = reports["applied"]
    return _samples(robot, time=reports.time, position=measured, effort=sent)


def _from_bag(reader: AnyReader, config: Config, robot: Robot) -> tuple[np.ndarray, str]:
    states = _joint_states(reader, config, robot)
    times = states.stamps if states.stamps.any() else states.arrivals  # Some drivers do not stamp.
    routes = command_routes(config.drive, robot.actuated_names, robot.drive.interfaces)
    routes = [route for route in routes if route.indices.min() < robot.nu]  # the first interface's
    commands = _commands(reader, routes, robot)
    topic = ", ".join(route.topic for route in routes)
    source = f"the commands on {topic}"
    if all(len(joint.arrivals) for joint in commands):
        sent = np.column_stack([_command_after_each(states, joint) for joint in commands])
        if isinstance(robot.drive, ServoDrive):
            sent = _setpoints(robot.drive, times, sent)
        else:
            sent = _with_drive_gravity(sent, states.positions, config, robot)
    elif np.nan_to_num(states.efforts).any() and not robot.has_servo:
        _check_units(states, robot)
        sent, source = states.efforts, "the joint states' efforts"
    else:
        nor_efforts = "" if robot.has_servo else ", and its joint states hold no efforts"
        raise ConfigError(
            f"The bag has no commands on {topic}{nor_efforts}: record the commands too, or set "
            "drive.command_topic and drive.output."
        )
    return _samples(robot, time=times, position=states.positions, effort=sent), source


def _setpoints(drive: ServoDrive, times: np.ndarray, commands: np.ndarray) -> np.ndarray:
    """Return the servo's mean setpoint while each command stood, from any origin if it drifts."""
    if not drive.integrates:
        return commands
    steps = np.diff(times, append=times[-1:])[:, None] * np.nan_to_num(commands)
    return np.cumsum(steps, axis=0) - steps / 2


def _with_drive_gravity(
    efforts: np.ndarray, positions: np.ndarray, config: Config, robot: Robot
) -> np.ndarray:
    if config.robot.adds_gravity:
        efforts = efforts + Statics(robot).drive_gravity(positions, bool(config.robot.adds_payload))
    return efforts.clip(-robot.effort_limit, robot.effort_limit)


def _check_units(states: _JointStates, robot: Robot) -> None:
    """Refuse efforts that could not have held the robot up. Some drivers send motor currents."""
    weights = Statics(robot).gravity_torque(states.positions)[:, robot.actuated]
    is_loaded = np.abs(weights) > MIN_WEIGHT * robot.capacity
    if robot.swings.any() or not (known := is_loaded & np.isfinite(states.efforts)).any():
        return
    fraction = states.efforts[known] @ weights[known] / (weights[known] @ weights[known])
    if fraction < MIN_CARRIED:
        raise ConfigError(
            f"The joint states' efforts are only {fraction:.2g} times what holds the robot up, so "
            "they are motor currents, or leave gravity out: record the commands too."
        )


def _samples(robot: Robot, **fields: np.ndarray) -> np.ndarray:
    return np.column_stack(sample_layout(robot).in_order(**fields))


def _joint_states(reader: AnyReader, config: Config, robot: Robot) -> _JointStates:
    """Return the joint states that hold a position for every joint of the robot."""
    topic = config.drive.state_topic
    states = []
    for arrival, message in _messages(reader, topic, JOINT_STATE):
        positions = _by_name(message.name, message.position, robot.joint_names)
        if np.isfinite(positions).all():
            stamp = message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
            efforts = _by_name(message.name, message.effort, robot.actuated_names)
            states.append((arrival, stamp, positions, efforts))
    if not states:
        raise ConfigError(
            f"The bag has no JointState of {', '.join(robot.joint_names)} on {topic}. "
            f"Set drive.state_topic to one of its topics: {', '.join(reader.topics) or 'none'}."
        )
    return _JointStates(*map(np.array, zip(*states, strict=True)))


def _commands(reader: AnyReader, routes: list[Route], robot: Robot) -> list[_JointCommands]:
    """Return the commands to each driven joint. Of an impedance command, that is the effort."""
    commands = {}
    for route in routes:
        arrivals, rows = [], []
        for arrival, message in _messages(reader, route.topic, COMMAND_TYPES[route.output]):
            arrivals.append(arrival)
            if route.output == "joint_state":
                fields = (getattr(message, interface) for interface in route.interfaces)
                rows.append(np.ravel([_by_name(message.name, f, route.joints) for f in fields]))
            else:
                rows.append(np.ravel(message.data))
        if any(len(row) != len(route.indices) for row in rows):
            raise ConfigError(
                f"The commands on {route.topic} are not one for each of {', '.join(route.joints)}: "
                "set robot.actuated to the joints that they drive."
            )
        columns = np.reshape(rows, (-1, len(route.indices))).T
        for index, values in zip(route.indices, columns, strict=True):
            commands[index] = _JointCommands(np.array(arrivals), values)
    return [commands[index] for index in range(robot.nu)]


def _command_after_each(states: _JointStates, commands: _JointCommands) -> np.ndarray:
    """Return the last command to arrive before each state's successor, or NaN if there is none."""
    next_arrivals = np.append(states.arrivals[1:], np.inf)
    latest = commands.arrivals.searchsorted(next_arrivals) - 1
    return np.where(latest >= 0, commands.values[latest], np.nan)


def _messages(reader: AnyReader, topic: str, kind: str) -> Iterator[tuple[float, Any]]:
    """Yield each arrival [s] and message on a topic, in whichever namespace it was recorded."""
    of_kind = [connection for connection in reader.connections if connection.msgtype == kind]
    absolute = "/" + topic.lstrip("/")
    found = [connection for connection in of_kind if connection.topic == absolute]
    if not found:
        found = [connection for connection in of_kind if connection.topic.endswith(absolute)]
    if not found:  # Given no connections, the reader would yield every message in the bag.
        return
    if len(names := {connection.topic for connection in found}) > 1:
        raise ConfigError(f"The bag has {' and '.join(sorted(names))}: give {topic} in full.")
    if sum(connection.msgcount for connection in found) > MAX_MESSAGES:
        raise ConfigError(f"{topic} is over the limit of {MAX_MESSAGES} messages: split the bag.")
    for connection, nanoseconds, raw in reader.messages(found):
        yield 1e-9 * nanoseconds, reader.deserialize(raw, connection.msgtype)


def _by_name(names: Sequence[str], values: Sequence[float], wanted: list[str]) -> list[float]:
    """Return the values of the wanted joints in their order, with NaN for any that is absent."""
    value_of = dict(zip(names, values, strict=False))
    return [value_of.get(name, np.nan) for name in wanted]
