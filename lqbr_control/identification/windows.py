"""Means of a robot's motion and effort over a short window, from raw positions at any stamps.

With a smooth bump w for a weight, the mean acceleration is the sum of w times each change of
slope. Motion and effort pass through the same filter, so their means obey the equations of motion
but for curvature within the window, and no model or estimator enters.

A sample is (time, positions, efforts sent from then on). Samples form a ring: sample i is row
i modulo the length.
"""

import numpy as np

from lqbr_control.kernels.jit import compiled

OVERLAP = 6  # windows that each moment falls in
MIN_SAMPLES = 12  # in a window


@compiled
def _bump(s: float) -> float:
    return 35 / 32 * max(1 - s * s, 0.0) ** 3


@compiled
def _bump_integral(s: float) -> float:
    s = min(max(s, -1.0), 1.0)
    return 35 / 32 * s * (1 - s * s * (1 - s * s * (3 / 5 - s * s / 7)))


@compiled
def mean_motion(samples: np.ndarray, last: int, half: float, motion: np.ndarray) -> None:
    """Write (q, v, a, the noise's gain into v and a) of the window that ends at sample `last`."""
    nq, size = (motion.size - 2) // 3, len(samples)
    centre, total, i = samples[last % size, 0] - half, 0.0, last
    motion[:] = 0.0
    while samples[i % size, 0] > centre - half:
        before, after = samples[(i - 1) % size], samples[i % size]
        dt, s0, s1 = after[0] - before[0], (before[0] - centre) / half, (after[0] - centre) / half
        share, change = _bump_integral(s1) - _bump_integral(s0), _bump(s0) - _bump(s1)
        total += dt * (_bump(s0) + _bump(s1)) / 2
        for j in range(nq):
            slope = (after[1 + j] - before[1 + j]) / dt
            motion[j] += share * (after[1 + j] + before[1 + j]) / 2
            motion[nq + j] += share * slope
            motion[2 * nq + j] += change * slope
        i -= 1
    for j in range(nq):
        motion[2 * nq + j] /= total
    # The integrals of w'^2 and w''^2 are 35/11 and 35, over these powers of the half width.
    spacing = 2 * half / (last - i)
    motion[3 * nq] = (35 / 11 * spacing / half**3) ** 0.5
    motion[3 * nq + 1] = (35 * spacing / half**5) ** 0.5


@compiled
def mean_effort(samples: np.ndarray, last: int, half: float, delay: float, out: np.ndarray) -> None:
    """Write the efforts that acted in that window, and then their derivatives in the delay."""
    nu, size = out.size // 2, len(samples)
    centre, first, i = samples[last % size, 0] - half - delay, samples.shape[1] - nu, last
    out[:] = 0.0
    while samples[i % size, 0] > centre - half:
        before = samples[(i - 1) % size]
        s0, s1 = (before[0] - centre) / half, (samples[i % size, 0] - centre) / half
        share, slope = _bump_integral(s1) - _bump_integral(s0), (_bump(s1) - _bump(s0)) / half
        for j in range(nu):
            out[j] += share * before[first + j]
            out[nu + j] += slope * before[first + j]
        i -= 1
