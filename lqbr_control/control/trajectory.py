"""A joint trajectory with ros2_controllers' semantics, as a motion that the planner previews."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lqbr_control.control.limits import Limits
from lqbr_control.control.motion import Motion
from lqbr_control.errors import ConfigError
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot

MAX_POINTS = 100_000
LARGEST_JUMP = 0.05  # rad or m between the present reference and a trajectory that has begun
AT_REST = 1e-6


class Waypoint(NamedTuple):
    time: float  # from the trajectory's start
    positions: Sequence[float]
    velocities: Sequence[float] = ()
    accelerations: Sequence[float] = ()


def splice(
    robot: Robot,
    limits: Limits,
    present: Motion,
    now: float,
    start: float,
    names: Sequence[str],
    waypoints: Sequence[Waypoint],
) -> Motion:
    """The motion from the present reference through the waypoints, which ends held at the last.

    Positions alone give straight pieces; with velocities, cubics; with accelerations, quintics.
    Passive joints that are left out keep their goal.
    """
    columns = _columns(robot, names)
    if not 1 <= len(waypoints) <= MAX_POINTS:
        raise ConfigError(f"A trajectory has 1 to {MAX_POINTS} points, not {len(waypoints)}.")
    times = start + np.array([point.time for point in waypoints])
    if waypoints[0].time < 0 or not (np.diff(times) > 0).all():
        raise ConfigError("time_from_start must be 0 or more, and strictly increasing.")
    if times[-1] < now:
        raise ConfigError(f"The trajectory ended {now - times[-1]:.3g} s ago: check its stamp.")
    current = present.at(now)
    points = np.zeros((len(waypoints), 3, robot.nq))
    points[:, 0], orders = present.at(present.end_time)[0], 3
    for index, waypoint in enumerate(waypoints):
        for order, values in enumerate(waypoint[1:]):
            if len(values) == len(columns):
                points[index, order, columns] = values
            elif order and not len(values):
                orders = min(orders, order)
            else:
                raise ConfigError(
                    f"Point {index} has {len(values)} {Waypoint._fields[1 + order]} "
                    f"for {len(columns)} joints."
                )
    if not np.isfinite(points).all():
        raise ConfigError("The trajectory holds a number that is not finite.")
    if np.abs(points[-1, 1]).max() > AT_REST:
        raise ConfigError("The last point is held, so its velocities must be zero.")
    limits.check_position(robot, "The trajectory", points[:, 0])
    points[:, 0] += nearest_turn(points[0, 0], current[0], robot.wraps) - points[0, 0]
    if times[0] > now:
        times, points = np.append(now, times), np.concatenate([current[None], points])
    motion = Motion.through(times, points, orders)
    _check_followable(robot, limits, motion, now, current[0])
    return motion


def _columns(robot: Robot, names: Sequence[str]) -> list[int]:
    for name in names:
        if name not in robot.joint_names or list(names).count(name) > 1:
            raise ConfigError(
                f"Joint {name!r} is unknown or repeated: use {', '.join(robot.joint_names)}."
            )
    if missing := [name for name in robot.actuated_names if name not in names]:
        raise ConfigError(f"Every driven joint must be given: add {', '.join(missing)}.")
    return [robot.joint_names.index(name) for name in names]


def joint_target(
    robot: Robot, names: Sequence[str], positions: Sequence[float], others: np.ndarray
) -> np.ndarray:
    """A goal given by name; passive joints that are left out keep those in `others`."""
    if len(positions) != len(names):
        raise ConfigError(f"The goal has {len(names)} names but {len(positions)} positions.")
    target = others.copy()
    target[_columns(robot, names)] = positions
    return target


def _check_followable(
    robot: Robot, limits: Limits, motion: Motion, now: float, position: np.ndarray
) -> None:
    jump = np.abs(motion.at(now)[0] - position) * ~robot.swings
    for index in np.flatnonzero(jump > LARGEST_JUMP):
        raise ConfigError(
            f"The trajectory starts {jump[index]:.3g} from where joint "
            f"{robot.joint_names[index]!r} is: start it there, or make its first point later."
        )
    inside = motion.times[:-1, None] + np.outer(np.diff(motion.times), [0.25, 0.5, 0.75])
    speed = np.abs(motion.sample(inside.ravel())[:, robot.nq : 2 * robot.nq]).max(0, initial=0)
    for index in np.flatnonzero(~(speed <= 1.01 * limits.velocity)):
        raise ConfigError(
            f"The trajectory moves joint {robot.joint_names[index]!r} at {speed[index]:.3g}, over "
            f"its limit of {limits.velocity[index]:g}: give it more time."
        )
