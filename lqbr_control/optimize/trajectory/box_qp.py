"""One knot of the backward sweep: the quadratic program that keeps the efforts within their limits.

    minimize Qu' a + a' Quu a / 2    subject to    |effort + a| <= limit

An input that is clamped at its limit gets no feedback, as in control-limited DDP.
"""

import math

from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled
from lqbr_control.optimize.trajectory.graphs import CLAMPED_STEP, FIRST_GRADIENT, IS_FREE, MIN_PIVOT
from lqbr_control.optimize.trajectory.workspace import Nominal, Sweep

# After this many block pivots that do not help, one input changes at a time, which cannot cycle.
PATIENCE = 3
MAX_PIVOTS = 100


@compiled
def minimize_knot(nominal: Nominal, sweep: Sweep, k: int) -> bool:
    """From `sweep.q`, set knot k's gains and `sweep.value`. False unless Quu is positive definite.

    The clamped inputs are found by principal pivoting, with Judice and Pires's rule, starting from
    those of the next knot.
    """
    minimize, inputs = sweep.kernels.minimize, nominal.limit.size
    for j in range(inputs):
        _clamp(nominal, sweep, k, j, sweep.sides[j] if k + 1 < nominal.knots else 0.0)
        if sweep.sides[j]:
            minimize = sweep.kernels.minimize_bounded
    fewest_misplaced, patience = inputs + 1, PATIENCE
    for _ in range(MAX_PIVOTS):
        problem = sweep.q, sweep.q, sweep.first_lane, sweep.damping, sweep.bounds
        call(minimize, *problem, nominal.gains[k], sweep.value, sweep.report)
        if not sweep.report[MIN_PIVOT, 0] > 0.0:
            return False
        misplaced = 0
        for j in range(inputs):
            misplaced += _is_misplaced(nominal, sweep, k, j)
        if not misplaced:
            break
        if misplaced < fewest_misplaced:
            fewest_misplaced, patience = misplaced, PATIENCE
        else:
            patience -= 1
        for j in range(inputs):
            if _is_misplaced(nominal, sweep, k, j):
                side = 0.0 if sweep.sides[j] else _stepped_effort(nominal, k, j)
                _clamp(nominal, sweep, k, j, side)
                if patience < 0:
                    break
        minimize = sweep.kernels.minimize_bounded
    return True


@compiled
def _clamp(nominal: Nominal, sweep: Sweep, k: int, j: int, side: float) -> None:
    """Clamp input j at the limit that has the sign of `side`, or free it if `side` is 0."""
    sweep.sides[j] = side
    sweep.bounds[IS_FREE, j] = side == 0.0
    step = math.copysign(nominal.limit[j], side) - nominal.efforts[k, j]
    sweep.bounds[CLAMPED_STEP, j] = step if side else 0.0


@compiled
def _is_misplaced(nominal: Nominal, sweep: Sweep, k: int, j: int) -> bool:
    """Whether a free input passes its limit, or the gradient pulls a clamped one back inside."""
    if sweep.sides[j]:
        return sweep.report[FIRST_GRADIENT + j, 0] * sweep.sides[j] > 0.0
    return abs(_stepped_effort(nominal, k, j)) > nominal.limit[j]


@compiled
def _stepped_effort(nominal: Nominal, k: int, j: int) -> float:
    return nominal.efforts[k, j] + nominal.gains[k, j, 0]
