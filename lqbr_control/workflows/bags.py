"""Samples of (time, positions, applied efforts), from a ROS 2 bag or from a recorded run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import casadi as ca
import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from lqbr_control.config.config import Config
from lqbr_control.errors import ConfigError, LqbrError
from lqbr_control.messages.recording import Recording
from lqbr_control.messages.report import COMMANDING, Report
from lqbr_control.models.robot import Robot

MAX_MESSAGES = 5_000_000
JOINT_STATE = "sensor_msgs/msg/JointState"
COMMAND_TYPES = {
    "array": "std_msgs/msg/Float64MultiArray",
    "joint_state": JOINT_STATE,
    "per_joint": "std_msgs/msg/Float64",
}


def read_samples(path: Path, config: Config, robot: Robot) -> tuple[np.ndarray, str]:
    """The samples, and where their efforts came from."""
    if not path.exists():
        raise ConfigError(f"There is no {path}: name a bag's folder or a recorded .npz file.")
    if path.suffix == ".npz":
        return _from_recording(Recording.load(path), robot), "the controller's commands"
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            return _from_bag(reader, config, robot)
    except LqbrError:
        raise
    except Exception as error:  # each of its storage formats fails in its own way
        raise ConfigError(f"{path} is not a ROS 2 bag that can be read: {error}") from None


def _from_recording(recording: Recording, robot: Robot) -> np.ndarray:
    theirs = recording.robot()
    if (theirs.joint_names, theirs.actuated_names) != (robot.joint_names, robot.actuated_names):
        raise ConfigError(
            f"The recording is of the joints {', '.join(theirs.joint_names)}, driving "
            f"{', '.join(theirs.actuated_names)}: use a configuration with the same."
        )
    rows, columns = recording.tracks["reports"], Report(robot).columns
    state, residual, applied = (rows[:, columns[name]] for name in ("state", "residual", "applied"))
    samples = np.hstack([rows[:, :1], state[:, : robot.nq] + residual, applied])
    return samples[np.isin(rows[:, 1], list(COMMANDING))]


def _from_bag(reader: AnyReader, config: Config, robot: Robot) -> tuple[np.ndarray, str]:
    drive, driven = config.drive, robot.actuated_names
    states = [
        [
            arrival,
            _seconds(message.header.stamp),
            *positions,
            *_named(message.name, message.effort, driven),
        ]
        for arrival, message in _messages(reader, drive.state_topic, JOINT_STATE)
        if np.isfinite(positions := _named(message.name, message.position, robot.joint_names)).all()
    ]
    if not states:
        raise ConfigError(
            f"The bag has no JointState of {', '.join(robot.joint_names)} on {drive.state_topic}. "
            f"Set drive.state_topic to one of its topics: {', '.join(reader.topics) or 'none'}."
        )
    arrivals, samples = np.array(states)[:, 0], np.array(states)[:, 1:]
    if not samples[:, 0].any():  # the driver stamps nothing
        samples[:, 0] = arrivals
    commands = _commands(reader, config, robot)
    efforts = samples[:, 1 + robot.nq :]
    if not all(len(rows) for rows in commands):
        if not np.nan_to_num(efforts).any():
            raise ConfigError(
                f"The bag has no commands on {drive.command_topic}, and its joint states hold no "
                "efforts: record the commands too, or set drive.command_topic and drive.output."
            )
        return samples, "the joint states' efforts"
    # A state's command is the last to arrive before the next state does.
    until = np.append(arrivals[1:], np.inf)
    for column, rows in zip(efforts.T, commands, strict=True):
        latest = rows[:, 0].searchsorted(until) - 1
        column[:] = np.where(latest >= 0, rows[latest, 1], np.nan)
    if config.robot.adds_gravity:
        efforts += _drive_gravity(robot, config, samples[:, 1 : 1 + robot.nq])
    np.clip(efforts, -robot.effort_limit, robot.effort_limit, out=efforts)
    return samples, f"the commands on {drive.command_topic}"


def _commands(reader: AnyReader, config: Config, robot: Robot) -> list[np.ndarray]:
    """For each driven joint, rows of (arrival, effort)."""
    drive, driven = config.drive, robot.actuated_names
    kind = COMMAND_TYPES[drive.output]
    if drive.output == "per_joint":
        topics = [drive.command_topic.replace("{joint}", name) for name in driven]
        return [np.array([(t, m.data) for t, m in _messages(reader, n, kind)]) for n in topics]
    rows = [
        [arrival, *(m.data if drive.output == "array" else _named(m.name, m.effort, driven))]
        for arrival, m in _messages(reader, drive.command_topic, kind)
    ]
    if any(len(row) != 1 + robot.nu for row in rows):
        raise ConfigError(
            f"The commands on {drive.command_topic} are not one for each of {', '.join(driven)}: "
            "set robot.actuated to the joints that they drive."
        )
    table = np.reshape(rows, (-1, 1 + robot.nu))
    return [table[:, [0, 1 + index]] for index in range(robot.nu)]


def _messages(reader: AnyReader, topic: str, kind: str) -> Iterator[tuple[float, Any]]:
    """(arrival, message) on that topic, in whichever namespace it was recorded."""
    typed = [c for c in reader.connections if c.msgtype == kind]
    wanted = "/" + topic.lstrip("/")
    found = [c for c in typed if c.topic == wanted] or [
        c for c in typed if c.topic.endswith(wanted)
    ]
    if len(names := {connection.topic for connection in found}) > 1:
        raise ConfigError(f"The bag has {' and '.join(sorted(names))}: give {topic} in full.")
    if sum(connection.msgcount for connection in found) > MAX_MESSAGES:
        raise ConfigError(f"{topic} is over the limit of {MAX_MESSAGES} messages: split the bag.")
    for connection, nanoseconds, raw in reader.messages(found) if found else ():
        yield 1e-9 * nanoseconds, reader.deserialize(raw, connection.msgtype)


def _seconds(stamp: Any) -> float:
    return stamp.sec + 1e-9 * stamp.nanosec


def _named(names: Sequence[str], values: Sequence[float], wanted: list[str]) -> list[float]:
    given = dict(zip(names, values, strict=False))
    return [given.get(name, np.nan) for name in wanted]


def _drive_gravity(robot: Robot, config: Config, positions: np.ndarray) -> np.ndarray:
    q = robot.dynamics.q
    added = robot.dynamics.drive_gravity(q, bool(config.robot.adds_payload))
    return ca.Function("drive_gravity", [q], [added])(positions.T).full().T
