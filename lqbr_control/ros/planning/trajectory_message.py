"""Reads a JointTrajectory a few points at a time.

rclpy would convert the whole message at once, which for a long one outlasts a plan.
"""

import struct
from collections.abc import Iterable

import numpy as np
from trajectory_msgs.msg import JointTrajectory

from lqbr_control.errors import ConfigError
from lqbr_control.job import Job
from lqbr_control.reference.trajectory import Waypoints, check_point_count
from lqbr_control.ros.common import topics

POINTS_AT_ONCE = 32
MAX_NAMES = 1000
FIELDS = "positions", "velocities", "accelerations", "efforts"  # of a point, before its time
ENCAPSULATION = 4  # bytes before the content, from whose start alignment is counted


class _Cdr:
    """The plain CDR encoding, in which each number lies on a multiple of its size."""

    def __init__(self, message: bytes) -> None:
        self._content, self._at = memoryview(message)[ENCAPSULATION:], 0
        self._order = "<" if message[1] & 1 else ">"

    def numbers(self, kind: str, count: int = 1) -> tuple:
        size = struct.calcsize(kind)
        start = self._at + -self._at % size if count else self._at
        self._at = start + size * count
        return struct.unpack_from(f"{self._order}{count}{kind}", self._content, start)

    def count(self) -> int:
        return self.numbers("I")[0]

    def seconds(self) -> float:
        return self.numbers("i")[0] + 1e-9 * self.count()

    def text(self) -> str:
        return self.numbers("s", self.count())[0][:-1].decode(errors="replace")


def read_trajectory(message: bytes) -> Job[tuple[float, Waypoints]]:
    """From a serialized message: its header's stamp, and its points."""
    try:
        cdr = _Cdr(message)
        stamp, _frame = cdr.seconds(), cdr.text()
        if (joints := cdr.count()) > MAX_NAMES:
            raise ConfigError(f"The trajectory names {joints} joints: name only the robot's.")
        names, count = [cdr.text() for _ in range(joints)], cdr.count()
        points = (
            ([cdr.numbers("d", cdr.count()) for _ in FIELDS], cdr.seconds()) for _ in range(count)
        )
        return stamp, (yield from _gather(names, count, points))
    except (struct.error, IndexError):
        raise ConfigError("The trajectory's message is cut short: send it again.") from None


def waypoints_of(message: JointTrajectory) -> Job[Waypoints]:
    """From one that rclpy has converted already, as it does an action's goal."""
    points = (
        ([p.positions, p.velocities, p.accelerations], topics.seconds(p.time_from_start))
        for p in message.points
    )
    return _gather(list(message.joint_names), len(message.points), points)


def _gather(names: list[str], count: int, points: Iterable[tuple[list, float]]) -> Job[Waypoints]:
    """A derivative counts only if every point has it."""
    check_point_count(count)
    times, values, orders = np.empty(count), np.empty((3, count, len(names))), 3
    for index, (rows, time) in enumerate(points):
        times[index] = time
        for order, row in enumerate(rows[:3]):
            if len(row) == len(names):
                values[order, index] = row
            elif order and not len(row):
                orders = min(orders, order)
            else:
                raise ConfigError(
                    f"Point {index} has {len(row)} {FIELDS[order]} for {len(names)} joints."
                )
        if not index % POINTS_AT_ONCE:
            yield
    return Waypoints(names, times, *values[:orders])
