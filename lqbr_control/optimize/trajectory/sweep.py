"""The backward pass: quadratic models of the cost to go, and gains that respect effort limits."""

import math

from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled
from lqbr_control.optimize.trajectory.workspace import Sweep, Trajectory

PATIENCE = 3  # block pivots that may fail to help; then one input at a time, which cannot cycle
MAX_PIVOTS = 100


@compiled
def linearize(t: Trajectory, s: Sweep) -> None:
    for k in range(0, t.knots, s.first.size):
        point = t.states[k], t.efforts[k], t.reference[k]
        call(s.kernels.linearize, *point, t.parameters, t.weights, s.records[k])


@compiled
def _hold(t: Trajectory, s: Sweep, k: int, j: int, side: float) -> None:
    """Fix input j at its limit on that side, or free it if `side` is 0."""
    s.sides[j] = side
    s.bounds[0, j] = side == 0.0
    s.bounds[1, j] = math.copysign(t.limit[j], side) - t.efforts[k, j] if side else 0.0


@compiled
def _misplaced(t: Trajectory, s: Sweep, k: int, j: int) -> bool:
    """Whether a free input passes its limit, or a fixed one pulls back."""
    if s.sides[j]:
        return s.report[2 + j, 0] * s.sides[j] > 0.0
    return abs(t.efforts[k, j] + t.gains[k, j, 0]) > t.limit[j]


@compiled
def minimize_knot(t: Trajectory, s: Sweep, k: int) -> bool:
    """From `s.q`, set knot k's gains and `s.value`. False if Quu is not positive definite.

    The inputs at their limits are found by principal pivoting, with Judice and Pires's rule,
    starting from those of the next knot.
    """
    minimize, inputs = s.kernels.minimize, t.limit.size
    for j in range(inputs):
        _hold(t, s, k, j, s.sides[j] if k + 1 < t.knots else 0.0)
        if s.sides[j]:
            minimize = s.kernels.minimize_bounded
    fewest, patience = inputs + 1, PATIENCE
    for _ in range(MAX_PIVOTS):
        call(minimize, s.q, s.q, s.first, s.damping, s.bounds, t.gains[k], s.value, s.report)
        if not s.report[1, 0] > 0.0:
            return False
        wrong = 0
        for j in range(inputs):
            wrong += _misplaced(t, s, k, j)
        if not wrong:
            break
        fewest, patience = min(wrong, fewest), PATIENCE if wrong < fewest else patience - 1
        for j in range(inputs):
            if _misplaced(t, s, k, j):
                _hold(t, s, k, j, 0.0 if s.sides[j] else t.efforts[k, j] + t.gains[k, j, 0])
                if patience < 0:
                    break
        minimize = s.kernels.minimize_bounded
    return True


@compiled
def sweep_back(t: Trajectory, s: Sweep, damping: float) -> float:
    """Set the gains, and return the predicted decrease: NaN if Quu is not positive definite."""
    kernels, end = s.kernels, t.knots
    s.damping[0] = damping
    call(kernels.end, t.states[end], t.reference[end], t.parameters, t.weights, s.value)
    decrease = 0.0
    for k in range(end - 1, -1, -1):
        call(kernels.expand, s.value, s.records[k], s.records[k], s.first, t.parameters, s.q)
        if not minimize_knot(t, s, k):
            return math.nan
        decrease += s.report[0, 0]
    return decrease
