"""Reads a JointTrajectory a few points at a time.

rclpy would convert the whole message at once, and a long one would take longer than a plan lasts.
"""

import struct
from collections.abc import Iterable, Sequence

import numpy as np
from trajectory_msgs.msg import JointTrajectory

from lqbr_control.errors import ConfigError
from lqbr_control.job import Job
from lqbr_control.reference.trajectory import Waypoints, check_point_count
from lqbr_control.ros.common import topics

POINTS_AT_ONCE = 32
MAX_NAMES = 1000
DERIVATIVES = ("positions", "velocities", "accelerations")
ENCAPSULATION = 4  # bytes before the content, from whose start alignment is counted

# A point's time from the start [s], and its values for each of DERIVATIVES.
Point = tuple[float, Sequence[Sequence[float]]]


class _CdrReader:
    """Reads the plain CDR encoding, in which each number is aligned to a multiple of its size."""

    def __init__(self, message: bytes) -> None:
        _, representation = struct.unpack_from("BB", message)
        self._byte_order = "<" if representation & 1 else ">"
        self._content = memoryview(message)[ENCAPSULATION:]
        self._offset = 0

    def count(self) -> int:
        (count,) = self._read("I")
        return count

    def seconds(self) -> float:
        """Read a Time or a Duration."""
        (seconds,) = self._read("i")
        (nanoseconds,) = self._read("I")
        return seconds + 1e-9 * nanoseconds

    def text(self) -> str:
        (terminated,) = self._read("s", self.count())
        return terminated[:-1].decode(errors="replace")

    def doubles(self) -> tuple[float, ...]:
        return self._read("d", self.count())

    def point(self) -> Point:
        derivatives = [self.doubles() for _ in DERIVATIVES]
        self.doubles()  # The efforts are not used.
        return self.seconds(), derivatives

    def _read(self, code: str, count: int = 1) -> tuple:
        size = struct.calcsize(code)
        padding = -self._offset % size if count else 0  # An empty sequence is not aligned.
        start = self._offset + padding
        self._offset = start + size * count
        return struct.unpack_from(f"{self._byte_order}{count}{code}", self._content, start)


def read_trajectory(message: bytes) -> Job[tuple[float, Waypoints]]:
    """Return the header's stamp [s] and the points of a serialized message."""
    try:
        reader = _CdrReader(message)
        stamp = reader.seconds()
        reader.text()  # The header's frame is not used.
        if (joints := reader.count()) > MAX_NAMES:
            raise ConfigError(f"The trajectory names {joints} joints: name only the robot's.")
        names = [reader.text() for _ in range(joints)]
        count = reader.count()
        waypoints = yield from _gather(names, count, (reader.point() for _ in range(count)))
    except struct.error:
        raise ConfigError("The trajectory's message is cut short: send it again.") from None
    return stamp, waypoints


def waypoints_of(message: JointTrajectory) -> Job[Waypoints]:
    """Return the points of a message that rclpy has converted, as it does an action's goal."""
    points = (
        (topics.seconds(point.time_from_start), [getattr(point, name) for name in DERIVATIVES])
        for point in message.points
    )
    return _gather(list(message.joint_names), len(message.points), points)


def _gather(names: list[str], count: int, points: Iterable[Point]) -> Job[Waypoints]:
    """Stack the points. Velocities or accelerations are kept only if every point has them."""
    check_point_count(count)
    times = np.empty(count)
    values = np.empty((len(DERIVATIVES), count, len(names)))
    orders_kept = len(DERIVATIVES)
    for index, (time, derivatives) in enumerate(points):
        times[index] = time
        for order, row in enumerate(derivatives):
            if len(row) == len(names):
                values[order, index] = row
            elif order > 0 and len(row) == 0:
                orders_kept = min(orders_kept, order)
            else:
                raise ConfigError(
                    f"Point {index} has {len(row)} {DERIVATIVES[order]} for {len(names)} joints."
                )
        if index % POINTS_AT_ONCE == 0:
            yield
    return Waypoints(names, times, *values[:orders_kept])
