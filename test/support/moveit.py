"""Trajectories as MoveIt 2 times them at a scaling of 1, with its planners' oddities kept."""

from typing import NamedTuple

import numpy as np

SAMPLING = 0.1  # s between points; the last piece gets what is left over
BLEND = 0.1  # rad by which a path may cut a corner
LEAD = 0.001  # s: time-optimal velocities are those at the end of the integration step
GRID = 0.002  # rad along the path
# rad/s^2, from panda_moveit_config and ur_moveit_config
FRANKA_ACCELERATION = np.array([3.75, 1.875, 2.5, 3.125, 3.75, 5.0, 5.0])
UR_ACCELERATION = np.full(6, 5.0)


class Timed(NamedTuple):
    times: np.ndarray
    positions: np.ndarray
    velocities: np.ndarray
    accelerations: np.ndarray

    @property
    def allowance(self):
        """The time after which MoveIt cancels the goal."""
        return 1.1 * self.times[-1] + 0.5


def time_optimal(corners, max_velocity, max_acceleration):
    """The default timing: at every moment, some joint is at one of its limits."""
    q, tangent, curvature = _blended(np.array(corners, float))
    steps = np.linalg.norm(np.diff(q, axis=0), axis=1)
    # With x the squared speed along the path, |tangent x' / 2 + curvature x| <= max_acceleration.
    tangent = np.where(np.abs(tangent) < 1e-9, 1e-9, tangent)
    room, drift = max_acceleration / np.abs(tangent), curvature / tangent
    apart = np.abs(drift[:, :, None] - drift[:, None]) + 1e-12
    by_curvature = ((room[:, :, None] + room[:, None]) / apart).min(axis=(1, 2))
    x = np.minimum(by_curvature, (max_velocity / np.abs(tangent)).min(axis=1) ** 2)
    x[[0, -1]] = 0.0
    for i, step in enumerate(steps):
        x[i + 1] = np.clip(x[i] + 2 * step * (room[i] - drift[i] * x[i]).min(), 0, x[i + 1])
    for i, step in reversed(list(enumerate(steps, 1))):
        x[i - 1] = np.clip(x[i] + 2 * step * (room[i] + drift[i] * x[i]).min(), 0, x[i - 1])
    speed = np.sqrt(x)
    durations = 2 * steps / (speed[:-1] + speed[1:])
    knots, v = np.append(0, durations.cumsum()), tangent * speed[:, None]
    a = np.clip(np.diff(v, axis=0) / durations[:, None], -max_acceleration, max_acceleration)

    def sample(times):
        piece = np.minimum(knots.searchsorted(times, "right") - 1, len(steps) - 1)
        t = (times - knots[piece])[:, None]
        return q[piece] + v[piece] * t + a[piece] * t**2 / 2, v[piece] + a[piece] * t, a[piece]

    times = np.append(np.arange(0, knots[-1] - 1e-8, SAMPLING), knots[-1])
    positions, _, accelerations = sample(times)
    _, velocities, _ = sample(np.minimum(times + LEAD, knots[-1]))
    positions[-1], velocities[-1] = corners[-1], 0.0
    return Timed(times.round(9), positions, velocities, accelerations)


def pilz_point_to_point(start, goal, max_velocity, max_acceleration):
    """A trapezoid under the strictest joint's limits, whose last acceleration is zero."""
    timed = time_optimal([start, goal], max_velocity.min(), max_acceleration.min())
    timed.velocities[:-1] -= LEAD * timed.accelerations[:-1]
    timed.accelerations[-1] = 0.0
    return timed


def pilz_cartesian(timed):
    """The same positions as LIN and CIRC report them: with backward differences, which lag."""
    velocities, accelerations = np.zeros((2, *timed.positions.shape))
    velocities[1:-1] = np.diff(timed.positions, axis=0)[:-1] / SAMPLING
    accelerations[1:-1] = np.diff(velocities, axis=0)[:-1] / SAMPLING
    return timed._replace(velocities=velocities, accelerations=accelerations)


def ruckig_smoothed(timed, max_jerk=500.0):
    """Only the last piece changes. One that ends where it begins takes a swing of acceleration."""
    times = timed.times.copy()
    if times[-1] - times[-2] < LEAD:
        times[-1] = times[-2] + 4 * np.abs(timed.accelerations[-1]).max() / max_jerk
    return timed._replace(times=times)


def with_last_piece(duration, plan):
    """Return `plan(fraction)`, for a fraction of its way that leaves a last piece this long."""
    short, long = 0.7, 1.0
    wanted = plan(long).times[-2] - SAMPLING + duration
    for _ in range(22):
        middle = (short + long) / 2
        short, long = (middle, long) if plan(middle).times[-1] < wanted else (short, middle)
    return plan(long)


def _blended(corners):
    """Return points on straight lines joined by arcs, and two derivatives by the path's length."""
    parts, position = [], corners[0]

    def line_to(end):
        length = np.linalg.norm(end - position)
        if length > 1e-6:
            points = np.linspace(position, end, int(length / GRID) + 3)[:-1]
            parts.append(np.broadcast_arrays(points, (end - position) / length, 0.0))

    for before, corner, after in zip(corners, corners[1:], corners[2:], strict=False):
        lengths = np.linalg.norm([corner - before, after - corner], axis=1)
        way_in, way_out = (corner - before) / lengths[0], (after - corner) / lengths[1]
        angle = np.arccos(way_in @ way_out)
        cut = min(*lengths / 2, BLEND / np.tan(angle / 4))
        radius = cut / np.tan(angle / 2)
        inward = (way_out - np.cos(angle) * way_in) / np.sin(angle)
        line_to(corner - cut * way_in)
        turned = np.linspace(0, angle, int(radius * angle / GRID) + 2)[:-1, None]
        outward = np.sin(turned) * way_in - np.cos(turned) * inward
        points = corner - cut * way_in + radius * (inward + outward)
        parts.append((points, np.cos(turned) * way_in + np.sin(turned) * inward, -outward / radius))
        position = corner + cut * way_out
    line_to(corners[-1])
    _, tangent, curvature = parts[-1]
    parts.append((corners[-1:], tangent[-1:], curvature[-1:]))
    return map(np.vstack, zip(*parts, strict=True))
