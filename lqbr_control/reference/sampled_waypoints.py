"""Mends what motion planners leave in a trajectory when they sample it at a fixed step.

Each function takes and returns the times (points,), and then the positions and as many of their
derivatives as were given, each (points, joints). The first and last points never change.
"""

import numpy as np

from lqbr_control.reference.motion import Motion

# The last piece gets the time that is left over, down to nanoseconds. It counts as such a remnant
# if it is shorter than both of these.
REMNANT_TIME = 0.08  # s
REMNANT_FRACTION = 0.8  # of the piece before it
REMNANT_ERROR = 0.005  # rad or m by which the spline may miss the point where a remnant begins
MIN_DIFFERENCES = 3  # points, since fewer could have such velocities by chance
DIFFERENCE_TOLERANCE = 1e-6  # rad/s or m/s


def without_remnant(times: np.ndarray, *derivatives: np.ndarray) -> list[np.ndarray]:
    """Join a very short last piece to the one before, if that hardly changes the path.

    Over so short a time, a small error in a velocity would take a huge acceleration to make good.
    """
    arrays = [times, *derivatives]
    if len(times) < 3:
        return arrays
    before, last = np.diff(times[-3:])
    points = np.stack([values[-3:] for values in derivatives], axis=1)
    if last >= min(REMNANT_TIME, REMNANT_FRACTION * before) or not np.isfinite(points).all():
        return arrays
    joined = Motion.through(times[[-3, -1]], points[[0, 2]], len(derivatives))
    if np.abs(joined.position_at(times[-2]) - points[1, 0]).max() > REMNANT_ERROR:
        return arrays
    return [np.delete(values, -2, axis=0) for values in arrays]


def with_central_differences(times: np.ndarray, *derivatives: np.ndarray) -> list[np.ndarray]:
    """Replace derivatives that are backward differences, as those of Pilz's LIN and CIRC are.

    They lag by half a step, so a quintic through them swings to and fro in every piece, with
    several times the true acceleration. A point at which the robot rests stays as it is.
    """
    if len(derivatives) < 3 or not all(np.isfinite(values).all() for values in derivatives):
        return [times, *derivatives]
    positions, velocities, accelerations = derivatives
    moving = 1 + np.flatnonzero(velocities[1:-1].any(axis=1))
    durations = np.diff(times)[:, None]
    slopes = np.diff(positions, axis=0) / durations
    if len(moving) < MIN_DIFFERENCES or (
        np.abs(velocities[moving] - slopes[moving - 1]).max() > DIFFERENCE_TOLERANCE
    ):
        return [times, *derivatives]
    # These are the derivatives of the parabola through each point and its two neighbours.
    velocities, accelerations = velocities.copy(), accelerations.copy()
    before, after = durations[moving - 1], durations[moving]
    accelerations[moving] = 2 * (slopes[moving] - slopes[moving - 1]) / (before + after)
    velocities[moving] = slopes[moving - 1] + accelerations[moving] * before / 2
    return [times, positions, velocities, accelerations]
