"""Levenberg-Marquardt step control: how the damping mu in (H + mu I) step = -gradient moves."""

from lqbr_control.kernels.jit import compiled

FIRST_GROWTH = 2.0


@compiled
def update_damping(damping: float, growth: float, gain: float, least: float) -> tuple[float, float]:
    """Return the next (damping, growth), given gain = actual / predicted decrease.

    A step is accepted when gain > 0; pass NaN for a failed factorization or a diverged rollout.
    Successive failures multiply the damping by 2, 4, 8, ..., starting from at least `least`.
    """
    if gain > 0.0:
        return damping * max(1.0 / 3.0, 1.0 - (2.0 * gain - 1.0) ** 3), FIRST_GROWTH
    return max(damping * growth, least), 2.0 * growth
