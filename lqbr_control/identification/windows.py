"""Means of a robot's motion and effort over a short window, from raw positions at any stamps.

The weight is the smooth bump w(s) = 35/32 (1 - s^2)^3, where s runs from -1 to 1 over the window.
Integrating by parts moves the derivatives onto w, so the mean acceleration needs no second
difference of the positions. Motion and effort pass through the same filter, so their means obey the
equations of motion, except for curvature within the window. No model or estimator enters.

`samples` has one row per reading, as `sample_layout` describes. It is a ring buffer: sample i is
the row i modulo its length. A window is named by `last`, the sample at which it ends.
"""

from typing import NamedTuple

import numpy as np

from lqbr_control.kernels.jit import compiled
from lqbr_control.kernels.layout import Layout
from lqbr_control.models.robot import Robot

OVERLAP = 6  # windows that each moment falls in
MIN_SAMPLES = 12  # per window
MAX_GAP = 0.25  # of a window: samples that lie this far apart have a gap between them
STAMP_ROUNDING = 1e-6  # s

# The columns of `sample_layout`, for the compiled loops.
_TIME = 0
_FIRST_POSITION = 1


def sample_layout(robot: Robot) -> Layout:
    """A stamp [s], the positions that were measured then, and the efforts sent from then on."""
    return Layout(time=1, position=robot.nq, effort=robot.nu)


class WindowMeans(NamedTuple):
    """The weighted means over one window."""

    position: np.ndarray  # (nq,)
    velocity: np.ndarray  # (nq,)
    acceleration: np.ndarray  # (nq,)
    # The standard deviations of those two means, per unit of white noise in the positions.
    velocity_noise_gain: np.ndarray  # (1,) 1/s
    acceleration_noise_gain: np.ndarray  # (1,) 1/s^2
    effort: np.ndarray  # (nu,): of the commands that acted in the window
    effort_by_delay: np.ndarray  # (nu,): d effort / d delay

    @classmethod
    def zeros(cls, robot: Robot) -> "WindowMeans":
        nq, nu = robot.nq, robot.nu
        return cls(*(np.zeros(size) for size in (nq, nq, nq, 1, 1, nu, nu)))


@compiled
def _bump(s: float) -> float:
    return 35 / 32 * max(1 - s * s, 0.0) ** 3


@compiled
def _bump_integral(s: float) -> float:
    s = min(max(s, -1.0), 1.0)
    return 35 / 32 * s * (1 - s * s * (1 - s * s * (3 / 5 - s * s / 7)))


@compiled
def mean_motion(samples: np.ndarray, last: int, half_window: float, means: WindowMeans) -> None:
    """Write the window's position, velocity, acceleration and noise gains into `means`."""
    nq, size = means.position.size, len(samples)
    centre = samples[last % size, _TIME] - half_window
    means.position[:] = 0.0
    means.velocity[:] = 0.0
    means.acceleration[:] = 0.0
    bump_area = 0.0  # by the trapezoid rule, which makes a constant acceleration's mean exact
    i = last
    while samples[i % size, _TIME] > centre - half_window:
        before, after = samples[(i - 1) % size], samples[i % size]
        dt = after[_TIME] - before[_TIME]
        s0 = (before[_TIME] - centre) / half_window
        s1 = (after[_TIME] - centre) / half_window
        weight = _bump_integral(s1) - _bump_integral(s0)
        bump_drop = _bump(s0) - _bump(s1)
        bump_area += dt * (_bump(s0) + _bump(s1)) / 2
        for j in range(nq):
            q0, q1 = before[_FIRST_POSITION + j], after[_FIRST_POSITION + j]
            velocity = (q1 - q0) / dt
            means.position[j] += weight * (q1 + q0) / 2
            means.velocity[j] += weight * velocity
            means.acceleration[j] += bump_drop * velocity
        i -= 1
    for j in range(nq):
        means.acceleration[j] /= bump_area
    # The integrals of w'^2 and w''^2 over s are 35/11 and 35.
    period = 2 * half_window / (last - i)
    means.velocity_noise_gain[0] = (35 / 11 * period / half_window**3) ** 0.5
    means.acceleration_noise_gain[0] = (35 * period / half_window**5) ** 0.5


@compiled
def mean_effort(
    samples: np.ndarray, last: int, half_window: float, delay: float, means: WindowMeans
) -> None:
    """Write the effort that acted in the window, which was sent `delay` earlier, into `means`."""
    nu, size = means.effort.size, len(samples)
    first_effort = _FIRST_POSITION + means.position.size
    centre = samples[last % size, _TIME] - half_window - delay
    means.effort[:] = 0.0
    means.effort_by_delay[:] = 0.0
    i = last
    while samples[i % size, _TIME] > centre - half_window:
        before, after = samples[(i - 1) % size], samples[i % size]
        s0 = (before[_TIME] - centre) / half_window
        s1 = (after[_TIME] - centre) / half_window
        weight = _bump_integral(s1) - _bump_integral(s0)
        weight_by_delay = (_bump(s1) - _bump(s0)) / half_window
        for j in range(nu):
            means.effort[j] += weight * before[first_effort + j]
            means.effort_by_delay[j] += weight_by_delay * before[first_effort + j]
        i -= 1
