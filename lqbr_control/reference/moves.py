"""Smooth moves and stops that stay within the limits on speed, effort and effort rate."""

import numpy as np

from lqbr_control.models.limits import Limits
from lqbr_control.models.robot import Robot
from lqbr_control.reference.motion import PEAK_ACCELERATION, PEAK_JERK, Motion

SPEED_SHARE = 0.8  # of a velocity limit, which leaves room for feedback
EFFORT_SHARE = 0.3  # of the limits on effort and its rate, which leaves room for gravity too
STOPPING_SHARE = 0.6  # of the same, since a stop has less time


def smooth_move(
    robot: Robot, limits: Limits, time: float, start: np.ndarray, goal: np.ndarray, speed: float
) -> Motion:
    """From (q, v, a) to rest at `goal`, within `speed` and the limits on effort and its rate."""
    speeds = np.minimum(speed, SPEED_SHARE * limits.velocity)
    if start[1].any():  # one quintic from a moving start can overshoot the cap
        stop = smooth_stop(robot, limits, time, start, speeds)
        rest = stop.at(stop.end_time)
        return stop.then(smooth_move(robot, limits, stop.end_time, rest, goal, speed))
    least = 1e-3  # s
    for position in (start[0], goal) if (goal != start[0]).any() else ():
        load = (
            np.abs(robot.mass_matrix(position) @ (goal - start[0]))[robot.actuated] / EFFORT_SHARE
        )
        by_effort = (PEAK_ACCELERATION * load / limits.effort).max() ** (1 / 2)
        least = max(least, by_effort, (PEAK_JERK * load / limits.effort_rate).max() ** (1 / 3))
    return Motion.approach(time, start, goal, speeds, least)


def smooth_stop(
    robot: Robot, limits: Limits, time: float, start: np.ndarray, speeds: np.ndarray
) -> Motion:
    """A stop from v in T takes an acceleration of 1.5 v / T, and a jerk of 6 v / T^2."""
    momentum = np.abs(robot.mass_matrix(start[0]) @ start[1])[robot.actuated] / STOPPING_SHARE
    by_rate = np.sqrt((6 * momentum / limits.effort_rate).max())
    return Motion.stopping(
        time, start, speeds, max((1.5 * momentum / limits.effort).max(), by_rate)
    )
