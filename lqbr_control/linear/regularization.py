"""Levenberg-Marquardt step control: how the damping mu in (H + mu I) step = -gradient moves."""

from lqbr_control.kernels.jit import compiled

FIRST_GROWTH = 2.0


@compiled
def update_damping(
    damping: float, growth: float, ratio: float, minimum: float
) -> tuple[float, float]:
    """Return the next (damping, growth), given ratio = actual / predicted decrease.

    A step is accepted when ratio > 0; pass NaN for a failed factorization or a diverged rollout.
    Successive failures multiply the damping by 2, 4, 8, ..., starting from at least `minimum`.
    """
    if ratio > 0.0:
        return damping * max(1.0 / 3.0, 1.0 - (2.0 * ratio - 1.0) ** 3), FIRST_GROWTH
    return max(damping * growth, minimum), 2.0 * growth
