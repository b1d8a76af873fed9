"""The backward pass: quadratic models of the cost to go, and gains that respect effort limits."""

import math

from lqbr_control.kernels.calls import call
from lqbr_control.kernels.jit import compiled
from lqbr_control.optimize.trajectory.workspace import Sweep, Trajectory

BLOCK_PIVOTS = 4  # then one input at a time, which cannot cycle (Murty's rule)
MAX_PIVOTS = 100
AT_LIMIT = 1 - 1e-9


@compiled
def linearize(t: Trajectory, s: Sweep) -> None:
    for k in range(0, t.knots, s.first.size):
        point = t.states[k], t.efforts[k], t.reference[k]
        call(s.kernels.linearize, *point, t.parameters, t.weights, s.records[k])


@compiled
def _fix(t: Trajectory, s: Sweep, k: int, j: int, side: float) -> None:
    s.bounds[0, j], s.bounds[1, j] = 0.0, math.copysign(t.limit[j], side) - t.efforts[k, j]


@compiled
def minimize_knot(t: Trajectory, s: Sweep, k: int) -> bool:
    """From `s.q`, set knot k's gains and `s.value`. False if Quu is not positive definite."""
    minimize = s.kernels.minimize
    for j in range(t.limit.size):  # an input that is at its limit will likely stay there
        s.bounds[0, j], s.bounds[1, j] = 1.0, 0.0
        if abs(t.efforts[k, j]) >= AT_LIMIT * t.limit[j]:
            _fix(t, s, k, j, t.efforts[k, j])
            minimize = s.kernels.minimize_bounded
    for pivots in range(MAX_PIVOTS):
        call(minimize, s.q, s.q, s.first, s.damping, s.bounds, t.gains[k], s.value, s.report)
        if not s.report[1, 0] > 0.0:
            return False
        # Principal pivoting: fix each input that passes its limit, free each that pulls back.
        changed = False
        for j in range(t.limit.size):
            effort = t.efforts[k, j] + t.gains[k, j, 0]
            if s.bounds[0, j] == 1.0 and abs(effort) > t.limit[j]:
                _fix(t, s, k, j, effort)
                changed = True
            elif s.bounds[0, j] == 0.0 and s.report[2 + j, 0] * effort > 0.0:
                s.bounds[0, j], s.bounds[1, j] = 1.0, 0.0
                changed = True
            if changed and pivots >= BLOCK_PIVOTS:
                break
        if not changed:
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
