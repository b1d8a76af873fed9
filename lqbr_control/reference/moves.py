"""Smooth moves and stops that stay within the limits on speed, effort and effort rate."""

import numpy as np

from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot
from lqbr_control.reference.motion import MIN_DURATION, PEAK_ACCELERATION, PEAK_JERK, Motion

SPEED_FRACTION = 0.8  # of a velocity limit, which leaves room for feedback
EFFORT_FRACTION = 0.3  # of the limits on effort and its rate, which leaves room for gravity too
STOPPING_FRACTION = 0.6  # of the same limits, since a stop has less time


def smooth_move(
    robot: Robot, limits: Limits, time: float, start: np.ndarray, goal: np.ndarray, speed: float
) -> Motion:
    """Return a move from the point `start`, with rows (q, v, a), to rest at `goal`.

    A move by d in the time T takes a peak effort of PEAK_ACCELERATION M d / T^2, and a peak effort
    rate of PEAK_JERK M d / T^3. T is chosen so that both fit, with the mass matrix M of either end.
    """
    position, velocity, _ = start
    speeds = np.minimum(speed, SPEED_FRACTION * limits.velocity)
    if velocity.any():  # Stop first, because one quintic from a moving start can exceed the speed.
        stop = smooth_stop(robot, limits, time, start, speeds)
        rest = stop.at(stop.end_time)
        return stop.then(smooth_move(robot, limits, stop.end_time, rest, goal, speed))
    distance = goal - position
    min_duration = MIN_DURATION
    if distance.any():
        for pose in (position, goal):
            load = np.abs(robot.mass_matrix(pose) @ distance)[robot.actuated] / EFFORT_FRACTION
            for_effort = (PEAK_ACCELERATION * load / limits.effort).max() ** (1 / 2)
            for_rate = (PEAK_JERK * load / limits.effort_rate).max() ** (1 / 3)
            min_duration = max(min_duration, for_effort, for_rate)
    return Motion.approach(time, start, goal, speeds, min_duration)


def smooth_stop(
    robot: Robot, limits: Limits, time: float, start: np.ndarray, speeds: np.ndarray
) -> Motion:
    """Return a stop from the point `start`, with rows (q, v, a).

    A stop from v in the time T takes a peak effort of 1.5 M v / T, and a peak rate of 6 M v / T^2.
    """
    position, velocity, _ = start
    momentum = np.abs(robot.mass_matrix(position) @ velocity)[robot.actuated] / STOPPING_FRACTION
    for_effort = (1.5 * momentum / limits.effort).max()
    for_rate = np.sqrt((6 * momentum / limits.effort_rate).max())
    return Motion.stopping(time, start, speeds, max(for_effort, for_rate))
