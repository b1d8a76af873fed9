"""A joint trajectory with ros2_controllers' semantics, as a motion that the planner previews."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ConfigError
from lqbr_control.job import Job
from lqbr_control.models.limits import Limits
from lqbr_control.models.plant import nearest_turn
from lqbr_control.models.robot import Robot
from lqbr_control.reference.motion import DEGREE, Motion

MAX_POINTS = 100_000
LARGEST_JUMP = 0.05  # rad or m between the present reference and a trajectory that has begun
AT_REST = 1e-6
SHARPEST_CORNER = 0.7  # rad/s or m/s of step in velocity; the robot would overshoot a sharper one
# Each piece is checked this often [s], at no fewer and no more than so many places.
CHECK_STEP, MIN_CHECKS, MAX_CHECKS = 0.01, 2, 64
CHECKS_AT_ONCE = 512
# Straight pieces and cubics have steps in velocity or acceleration, which the plan rounds off. So
# the rate of effort is that of differences over this time [s].
ROUNDING_TIME = 0.08
SMOOTHER = "give it more time, or velocities that round its corners"


class Waypoints(NamedTuple):
    """A row a point, and a column for each of `names`."""

    names: Sequence[str]
    times: ArrayLike  # from the trajectory's start
    positions: ArrayLike
    velocities: ArrayLike | None = None
    accelerations: ArrayLike | None = None


class Trajectory:
    """Positions alone give straight pieces; with velocities, cubics; with accelerations, quintics.
    The last point is held. Passive joints that are left out keep their goal.

    `prepare` does all that takes long. `splice` then joins the result to the reference as it is
    by that time. `model` is a vector of the dynamics' parameters.
    """

    def __init__(self, robot: Robot, limits: Limits, model: np.ndarray) -> None:
        self._robot, self.limits, self._model = robot, limits, model

    def prepare(self, waypoints: Waypoints, present: Motion, now: float) -> Job[None]:
        robot, position = self._robot, present.at(now)[0]
        self._room = self.limits.widened(position)
        columns, (times, *orders) = _columns(robot, waypoints.names), _arrays(waypoints)
        resting = present.at(present.end_time)
        turns = resting[0].copy()
        turns[columns] = orders[0][0]
        turns = nearest_turn(turns, position, robot.wraps) - turns

        def points(rows: slice) -> np.ndarray:
            """Shape (points, 3, nq)."""
            block = np.tile(resting, (len(times[rows]), 1, 1))
            for order, values in enumerate(orders):
                block[:, order, columns] = values[rows]
            if not np.isfinite(block).all():
                raise ConfigError("The trajectory holds a number that is not finite.")
            block[:, 0] += turns
            return block

        # The first piece is left for the way from the reference to the first point.
        self._times, self._orders, self._first = times, len(orders), points(slice(1))[0]
        self._coefficients = np.zeros((1 + len(times), DEGREE + 1, 3 * robot.nq))
        for first in range(0, len(times), CHECKS_AT_ONCE // 4):
            rows = slice(first, first + CHECKS_AT_ONCE // 4 + 1)
            self._room.check_position(robot, "The trajectory", (block := points(rows))[:, 0])
            self._coefficients[1:][rows] = Motion.through(
                times[rows], block, len(orders)
            ).coefficients
            yield
        if len(orders) > 1 and np.abs(orders[1][-1]).max() > AT_REST:
            raise ConfigError("The last point is held, so its velocities must be zero.")
        body, pieces = Motion(times, self._coefficients[1:]), np.arange(len(times) - 1)
        counts = _check_counts(np.diff(times))
        for part in np.split(
            pieces, np.flatnonzero(np.diff(counts.cumsum() // CHECKS_AT_ONCE)) + 1
        ):
            if part.size:
                checked = _check_times(times[part[0] : part[-1] + 2])
                self._check_path(body, checked)
                self._check_corners(body.sample, times[part + 1])
                self._check_rate(body.sample, checked[checked > times[0] + 1.5 * ROUNDING_TIME])
                yield

    def splice(self, present: Motion, now: float, start: float) -> Motion:
        """The motion from the `present` reference, for a trajectory that counts from `start`."""
        robot, times, current = self._robot, start + self._times, present.at(now)
        if times[-1] < now:
            raise ConfigError(f"The trajectory ended {now - times[-1]:.3g} s ago: check its stamp.")
        motion, joined = Motion(times, self._coefficients[1:]), max(times[0], now)
        if times[0] > now:
            ends = np.array([now, times[0]])
            head = Motion.through(ends, np.stack([current, self._first]), self._orders)
            self._coefficients[0] = head.coefficients[0]
            motion = Motion(np.append(now, times), self._coefficients)
            self._check_path(motion, _check_times(ends))
        jump = np.abs(motion.at(now)[0] - current[0]) * ~robot.swings
        for index in np.flatnonzero(jump > LARGEST_JUMP):
            raise ConfigError(
                f"The trajectory starts {jump[index]:.3g} from where joint "
                f"{robot.joint_names[index]!r} is: start it there, or make its first point later."
            )

        def sample(at: np.ndarray) -> np.ndarray:
            # A small jump is closed by feedback, and is no step of the trajectory's own.
            before = present.sample(at)
            before[:, : robot.nq] += motion.at(now)[0] - current[0]
            return np.where((at < now)[:, None], before, motion.sample(at))

        self._check_corners(sample, np.array([now, joined]))
        edges = np.array([now, joined])[:, None] + ROUNDING_TIME * np.linspace(-1.5, 1.5, 13)
        self._check_rate(sample, np.append(edges, np.linspace(now, joined, MAX_CHECKS)))
        return motion

    def _check_path(self, motion: Motion, times: np.ndarray) -> None:
        robot, limits, points = self._robot, self.limits, motion.sample(times)
        self._room.check_position(robot, "The trajectory's spline", points[:, : robot.nq])
        speed = np.abs(points[:, robot.nq : 2 * robot.nq]).max(axis=0)
        for index in np.flatnonzero(~(speed <= 1.01 * limits.velocity)):
            raise ConfigError(
                f"The trajectory moves joint {robot.joint_names[index]!r} at {speed[index]:.3g}, "
                f"over its limit of {limits.velocity[index]:g}: give it more time."
            )
        efforts = robot.efforts(points, self._model)
        limits.check_effort(robot, "The trajectory", efforts, "give it more time")

    def _check_corners(self, sample: Callable[[np.ndarray], np.ndarray], times: np.ndarray) -> None:
        robot = self._robot
        change = sample(times + 1e-5) - sample(times - 1e-5)
        step = np.abs(change[:, robot.nq : 2 * robot.nq]).max(axis=0) * ~robot.unguarded
        for index in np.flatnonzero(step > SHARPEST_CORNER):
            raise ConfigError(
                f"The trajectory changes the velocity of joint {robot.joint_names[index]!r} by "
                f"{step[index]:.3g} at once, which is over {SHARPEST_CORNER:g}: {SMOOTHER}."
            )

    def _check_rate(self, sample: Callable[[np.ndarray], np.ndarray], times: np.ndarray) -> None:
        """At each time, the change between the efforts half a rounding time before and after."""
        robot, h = self._robot, ROUNDING_TIME
        # Closer checks than this would add nothing.
        times = times[np.unique(times // (h / 8), return_index=True)[1]]
        if not times.size:
            return
        q = [sample(times + steps * h)[:, : robot.nq] for steps in (-1.5, -0.5, 0.5, 1.5)]
        before, after = (
            robot.efforts(np.hstack([b, (c - a) / (2 * h), (c - 2 * b + a) / h**2]), self._model)
            for a, b, c in (q[:3], q[1:])
        )
        self.limits.check_effort(robot, "The trajectory", np.vstack([before, after]), SMOOTHER)
        rate = np.abs(after - before).max(axis=0) / h * ~robot.unguarded[robot.actuated]
        for index in np.flatnonzero(~(rate <= self.limits.effort_rate)):
            raise ConfigError(
                f"The trajectory changes the effort of joint {robot.actuated_names[index]!r} at "
                f"{rate[index]:.3g} a second, over its limit of "
                f"{self.limits.effort_rate[index]:g}: {SMOOTHER}."
            )


def joint_target(
    robot: Robot, names: Sequence[str], positions: Sequence[float], others: np.ndarray
) -> np.ndarray:
    """A goal given by name; passive joints that are left out keep those in `others`."""
    if len(positions) != len(names):
        raise ConfigError(f"The goal has {len(names)} names but {len(positions)} positions.")
    target = others.copy()
    target[_columns(robot, names)] = positions
    return target


def check_point_count(count: int) -> None:
    if not 1 <= count <= MAX_POINTS:
        raise ConfigError(f"A trajectory has 1 to {MAX_POINTS} points, not {count}.")


def _arrays(waypoints: Waypoints) -> list[np.ndarray]:
    """The times, the positions, and as many of their derivatives as are given."""
    given = dict(zip(Waypoints._fields[1:], waypoints[1:], strict=True))
    if waypoints.velocities is None:
        given["accelerations"] = None
    try:
        arrays = {
            key: np.asarray(value, float) for key, value in given.items() if value is not None
        }
    except (TypeError, ValueError):
        raise ConfigError("A trajectory takes rows of numbers, all of one length.") from None
    times = arrays.pop("times", np.zeros(0)).ravel()
    check_point_count(len(times))
    for key, values in ({"positions": np.zeros(0)} | arrays).items():
        if values.shape != (len(times), len(waypoints.names)):
            raise ConfigError(
                f"The trajectory's {key} have shape {values.shape}: give a row for each of its "
                f"{len(times)} times, and a column for each of {len(waypoints.names)} joints."
            )
    if not (times[0] >= 0 and (np.diff(times) > 0).all() and np.isfinite(times[-1])):
        raise ConfigError("The times must be 0 or more, and strictly increasing.")
    return [times, *arrays.values()]


def _columns(robot: Robot, names: Sequence[str]) -> list[int]:
    for name in names:
        if name not in robot.joint_names or list(names).count(name) > 1:
            raise ConfigError(
                f"Joint {name!r} is unknown or repeated: use {', '.join(robot.joint_names)}."
            )
    if missing := [name for name in robot.actuated_names if name not in names]:
        raise ConfigError(f"Every driven joint must be given: add {', '.join(missing)}.")
    return [robot.joint_names.index(name) for name in names]


def _check_counts(spans: np.ndarray) -> np.ndarray:
    return np.clip(np.ceil(spans / CHECK_STEP), MIN_CHECKS, MAX_CHECKS).astype(int)


def _check_times(ends: np.ndarray) -> np.ndarray:
    """Evenly over each piece between these times, from its start to just short of its end."""
    counts = _check_counts(spans := np.diff(ends)) + 1
    piece = np.repeat(np.arange(len(spans)), counts)
    place = np.arange(len(piece)) - (counts.cumsum() - counts)[piece]
    return ends[piece] + spans[piece] * (1 - 1e-6) * place / (counts[piece] - 1)
