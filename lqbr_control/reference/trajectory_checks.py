"""Checks a trajectory against the limits on position, speed, effort and effort rate."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lqbr_control.errors import ConfigError
from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot

CHECK_STEP = 0.01  # s between two checks of one piece
MIN_CHECKS = 2  # per piece
MAX_CHECKS = 64  # per piece
# A spline through points that touch a limit passes it a little between them. The robot does not.
POSITION_OVERSHOOT = 0.002  # rad or m
SPEED_OVERSHOOT = 1.1  # times a velocity limit, for a moment
SPEED_TOLERANCE = 1.01  # times a velocity limit, for the mean speed over MEAN_SPEED_TIME
MEAN_SPEED_TIME = 0.2  # s
MAX_VELOCITY_STEP = 0.7  # rad/s or m/s at a corner; the robot would overshoot a sharper one
CORNER_TIME = 1e-5  # s before and after a corner at which its velocities are read
# Straight pieces and cubics have steps in velocity or acceleration, which the plan rounds off. So
# the effort rate is taken from finite differences over this time.
ROUNDING_TIME = 0.08  # s
RATE_CHECK_STEP = ROUNDING_TIME / 8  # s; closer checks would add nothing
RATE_REACH = 1.5 * ROUNDING_TIME  # s before and after its time that a rate check looks
SMOOTHER = "give it more time, or velocities that round its corners"

Sampler = Callable[[np.ndarray], np.ndarray]  # from times to rows (q, v, a), as `Motion.sample`


class TrajectoryChecks:
    """The checks of one trajectory. Each raises a ConfigError that names the joint and the remedy.

    `model` is a vector of the dynamics' parameters. The trajectory may begin at `position` even if
    that is outside the limits.
    """

    def __init__(
        self, robot: Robot, limits: Limits, model: np.ndarray, position: np.ndarray
    ) -> None:
        self._robot = robot
        self._limits = limits.widened(position)
        self._model = model

    def waypoints(self, positions: np.ndarray) -> None:
        self._limits.check_position(self._robot, "The trajectory", positions)

    def path(self, sample: Sampler, times: np.ndarray) -> None:
        """Check the position, the speed and the effort at each of these times."""
        robot, limits = self._robot, self._limits
        points = sample(times)
        positions, velocities, _ = np.hsplit(points, 3)
        overshot = replace(
            limits, lower=limits.lower - POSITION_OVERSHOOT, upper=limits.upper + POSITION_OVERSHOOT
        )
        overshot.check_position(robot, "The trajectory's spline", positions)
        speed = np.abs(velocities).max(axis=0)
        if (speed > SPEED_TOLERANCE * limits.velocity).any():
            travel = sample(times + MEAN_SPEED_TIME / 2) - sample(times - MEAN_SPEED_TIME / 2)
            mean_speed = np.abs(travel[:, : robot.nq]).max(axis=0) / MEAN_SPEED_TIME
            speed = np.where(speed <= SPEED_OVERSHOOT * limits.velocity, mean_speed, speed)
        for joint in np.flatnonzero(~(speed <= SPEED_TOLERANCE * limits.velocity)):
            raise ConfigError(
                f"The trajectory moves joint {robot.joint_names[joint]!r} at {speed[joint]:.3g}, "
                f"over its limit of {limits.velocity[joint]:g}: give it more time."
            )
        efforts = robot.efforts(points, self._model)
        limits.check_effort(robot, "The trajectory", efforts, "give it more time")

    def corners(self, sample: Sampler, times: np.ndarray) -> None:
        """Check the step in velocity at each of these times, where two pieces meet."""
        robot = self._robot
        _, steps, _ = np.hsplit(sample(times + CORNER_TIME) - sample(times - CORNER_TIME), 3)
        step = np.abs(steps).max(axis=0)
        for joint in np.flatnonzero((step > MAX_VELOCITY_STEP) & ~robot.unguarded):
            raise ConfigError(
                f"The trajectory changes the velocity of joint {robot.joint_names[joint]!r} by "
                f"{step[joint]:.3g} at once, which is over {MAX_VELOCITY_STEP:g}: {SMOOTHER}."
            )

    def effort_rate(self, sample: Sampler, times: np.ndarray) -> None:
        """Check the change in effort from half a ROUNDING_TIME before each time to half after."""
        robot, limits = self._robot, self._limits
        _, distinct = np.unique(times // RATE_CHECK_STEP, return_index=True)
        if not distinct.size:
            return
        positions = [
            sample(times[distinct] + offset * ROUNDING_TIME)[:, : robot.nq]
            for offset in (-1.5, -0.5, 0.5, 1.5)
        ]
        before = self._rounded_efforts(*positions[:3])
        after = self._rounded_efforts(*positions[1:])
        limits.check_effort(robot, "The trajectory", np.vstack([before, after]), SMOOTHER)
        guarded = ~robot.unguarded[robot.actuated]
        rate = np.abs(after - before).max(axis=0) / ROUNDING_TIME
        for joint in np.flatnonzero(guarded & ~(rate <= limits.effort_rate)):
            raise ConfigError(
                f"The trajectory changes the effort of joint {robot.actuated_names[joint]!r} at "
                f"{rate[joint]:.3g} a second, over its limit of "
                f"{limits.effort_rate[joint]:g}: {SMOOTHER}."
            )

    def _rounded_efforts(self, earlier: np.ndarray, q: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Return the inverse dynamics at `q`, by central differences over ROUNDING_TIME."""
        v = (later - earlier) / (2 * ROUNDING_TIME)
        a = (later - 2 * q + earlier) / ROUNDING_TIME**2
        return self._robot.efforts(np.hstack([q, v, a]), self._model)


def check_counts(durations: np.ndarray) -> np.ndarray:
    """Return the number of intervals into which the checks divide pieces of these durations."""
    return np.clip(np.ceil(durations / CHECK_STEP), MIN_CHECKS, MAX_CHECKS).astype(int)


def check_times(ends: np.ndarray) -> np.ndarray:
    """Return times spread over each piece between `ends`, from its start to just before its end."""
    durations = np.diff(ends)
    counts = check_counts(durations) + 1
    piece = np.repeat(np.arange(len(durations)), counts)
    index_in_piece = np.arange(len(piece)) - (counts.cumsum() - counts)[piece]
    return ends[piece] + durations[piece] * (1 - 1e-6) * index_in_piece / (counts[piece] - 1)
