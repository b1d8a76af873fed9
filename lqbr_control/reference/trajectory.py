"""A joint trajectory with ros2_controllers' semantics, as a motion that the planner previews."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ConfigError
from lqbr_control.job import Job
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.reference.motion import DEGREE, Motion
from lqbr_control.reference.sampled_waypoints import with_central_differences, without_remnant
from lqbr_control.reference.trajectory_checks import (
    MAX_CHECKS,
    RATE_REACH,
    ROUNDING_TIME,
    TrajectoryChecks,
    check_counts,
    check_times,
)

MAX_POINTS = 100_000
MAX_JUMP = 0.05  # rad or m between the present reference and a trajectory that has begun
MAX_FINAL_SPEED = 1e-6  # rad/s
POINTS_PER_SLICE = 128  # that the job fits before it yields
CHECKS_PER_SLICE = 512  # that the job makes before it yields


class Waypoints(NamedTuple):
    """A trajectory as the user gives it, with a row per point and a column per name."""

    names: Sequence[str]
    times: ArrayLike  # s from the trajectory's start
    positions: ArrayLike
    velocities: ArrayLike | None = None
    accelerations: ArrayLike | None = None


class Trajectory:
    """A spline through waypoints, which is checked against the limits before it is followed.

    Positions alone give straight pieces, velocities too give cubics, and accelerations too give
    quintics. The last point is held. Passive joints that are left out keep their goal.

    `prepare` does all that takes long. `splice` then joins the result to the reference as it is
    by that time. `model` is a vector of the dynamics' parameters.
    """

    def __init__(self, robot: Robot, limits: Limits, model: np.ndarray) -> None:
        self._robot = robot
        self.limits = limits
        self._model = model

    def prepare(self, waypoints: Waypoints, present: Motion, now: float) -> Job[None]:
        """Fit the spline, and check it from its first waypoint to its last."""
        position = present.position_at(now)
        self._checks = TrajectoryChecks(self._robot, self.limits, self._model, position)
        yield from self._fit(waypoints, position, present.at(present.end_time))
        yield from self._check_pieces()

    def _fit(self, waypoints: Waypoints, position: np.ndarray, goal: np.ndarray) -> Job[None]:
        """The joints that `waypoints` leaves out stay at the resting point `goal`."""
        robot = self._robot
        columns = _columns(robot, waypoints.names)
        times, *derivatives = with_central_differences(*without_remnant(*_arrays(waypoints)))
        # A continuous joint takes the whole trajectory on the turn nearest to where it is.
        first_position = goal[0].copy()
        first_position[columns] = derivatives[0][0]
        turns = nearest_turn(first_position, position, robot.wraps) - first_position

        def points_in(rows: slice) -> np.ndarray:
            """Return these waypoints for all joints, shape (points, 3, nq)."""
            points = np.tile(goal, (len(times[rows]), 1, 1))
            for order, values in enumerate(derivatives):
                points[:, order, columns] = values[rows]
            if not np.isfinite(points).all():
                raise ConfigError("The trajectory holds a number that is not finite.")
            points[:, 0] += turns
            return points

        self._times = times
        self._orders = len(derivatives)
        (self._first_point,) = points_in(slice(1))
        # The first piece is left free for the way from the reference to the first point.
        self._coefficients = np.zeros((1 + len(times), DEGREE + 1, 3 * robot.nq))
        for first in range(0, len(times), POINTS_PER_SLICE):
            rows = slice(first, first + POINTS_PER_SLICE + 1)
            points = points_in(rows)
            self._checks.waypoints(points[:, 0])
            part = Motion.through(times[rows], points, self._orders)
            self._coefficients[1:][rows] = part.coefficients
            yield
        _, final_velocity, _ = points[-1]
        if np.abs(final_velocity).max() > MAX_FINAL_SPEED:
            raise ConfigError("The last point is held, so its velocities must be zero.")

    def _check_pieces(self) -> Job[None]:
        times, checks = self._times, self._checks
        spline = Motion(times, self._coefficients[1:])
        slice_of_piece = check_counts(np.diff(times)).cumsum() // CHECKS_PER_SLICE
        slice_starts = np.flatnonzero(np.diff(slice_of_piece)) + 1
        for pieces in np.split(np.arange(len(times) - 1), slice_starts):
            if not pieces.size:  # A single waypoint makes no piece.
                continue
            checked = check_times(times[pieces[0] : pieces[-1] + 2])
            checks.path(spline.sample, checked)
            checks.corners(spline.sample, times[pieces + 1])
            # The rate near the start depends on the way in, so `splice` checks it.
            checks.effort_rate(spline.sample, checked[checked > times[0] + RATE_REACH])
            yield

    def splice(self, present: Motion, now: float, start: float) -> Motion:
        """Return the motion from the `present` reference on, with times counted from `start`."""
        robot, checks = self._robot, self._checks
        times = start + self._times
        if times[-1] < now:
            raise ConfigError(f"The trajectory ended {now - times[-1]:.3g} s ago: check its stamp.")
        joined = now  # when the present reference gives way
        if times[0] <= now:
            motion = Motion(times, self._coefficients[1:])
        elif self._times[0] == 0 and start < now + ROUNDING_TIME:
            # The first point is where the sender saw the robot, and there is no time to move to it.
            joined, later = start, now + ROUNDING_TIME
            motion = self._led_in(times, [now, later], [present.at(now), present.at(later)], 3)
        else:
            ends = [now, times[0]]
            motion = self._led_in(times, ends, [present.at(now), self._first_point], self._orders)
            checks.path(motion.sample, check_times(np.array(ends)))
        jump = motion.position_at(joined) - present.position_at(joined)
        for joint in np.flatnonzero((np.abs(jump) > MAX_JUMP) & ~robot.swings):
            raise ConfigError(
                f"The trajectory starts {abs(jump[joint]):.3g} from where joint "
                f"{robot.joint_names[joint]!r} is: start it there, or make its first point later."
            )

        def sample_joined(at: np.ndarray) -> np.ndarray:
            # Feedback closes a small jump, so it must not count as a step of the trajectory.
            before = present.sample(at)
            before[:, : robot.nq] += jump
            return np.where((at < joined)[:, None], before, motion.sample(at))

        seams = np.array([joined, max(times[0], now)])  # where the way in begins and ends
        checks.corners(sample_joined, seams)
        around_seams = seams[:, None] + np.linspace(-RATE_REACH, RATE_REACH, 13)
        between_seams = np.linspace(seams[0], seams[1], MAX_CHECKS)
        checks.effort_rate(sample_joined, np.append(around_seams, between_seams))
        return motion

    def _led_in(
        self, times: np.ndarray, ends: list[float], points: list[np.ndarray], orders: int
    ) -> Motion:
        """Return the spline at `times`, after a piece through two `points` at the times `ends`."""
        piece = Motion.through(np.array(ends), np.stack(points), orders)
        self._coefficients[0], _ = piece.coefficients
        return Motion(np.append(ends[0], times), self._coefficients)


def joint_target(
    robot: Robot, names: Sequence[str], positions: Sequence[float], others: np.ndarray
) -> np.ndarray:
    """Return a goal given by name. Passive joints that are left out take theirs from `others`."""
    if len(positions) != len(names):
        raise ConfigError(f"The goal has {len(names)} names but {len(positions)} positions.")
    target = others.copy()
    target[_columns(robot, names)] = positions
    return target


def check_point_count(count: int) -> None:
    if not 1 <= count <= MAX_POINTS:
        raise ConfigError(f"A trajectory has 1 to {MAX_POINTS} points, not {count}.")


def _arrays(waypoints: Waypoints) -> list[np.ndarray]:
    """Return the times, the positions, and as many of their derivatives as can be used."""
    tables = {"positions": waypoints.positions}
    if waypoints.velocities is not None:
        tables["velocities"] = waypoints.velocities
        if waypoints.accelerations is not None:
            tables["accelerations"] = waypoints.accelerations
    try:
        times = np.asarray(waypoints.times, float).ravel()
        arrays = {name: np.asarray(table, float) for name, table in tables.items()}
    except (TypeError, ValueError):
        raise ConfigError("A trajectory takes rows of numbers, all of one length.") from None
    check_point_count(len(times))
    for name, values in arrays.items():
        if values.shape != (len(times), len(waypoints.names)):
            raise ConfigError(
                f"The trajectory's {name} have shape {values.shape}: give a row for each of its "
                f"{len(times)} times, and a column for each of {len(waypoints.names)} joints."
            )
    if not (times[0] >= 0 and (np.diff(times) > 0).all() and np.isfinite(times[-1])):
        raise ConfigError("The times must be 0 or more, and strictly increasing.")
    return [times, *arrays.values()]


def _columns(robot: Robot, names: Sequence[str]) -> list[int]:
    """Return the place in q of each named joint. Every driven joint must be among them."""
    for name in names:
        if name not in robot.joint_names or list(names).count(name) > 1:
            raise ConfigError(
                f"Joint {name!r} is unknown or repeated: use {', '.join(robot.joint_names)}."
            )
    if missing := [name for name in robot.actuated_names if name not in names]:
        raise ConfigError(f"Every driven joint must be given: add {', '.join(missing)}.")
    return [robot.joint_names.index(name) for name in names]
