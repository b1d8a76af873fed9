"""The iLQR loop, for one model or for an ensemble: sweep backward, search forward, and repeat."""

import math

from lqbr_control.kernels.calls import monotonic
from lqbr_control.kernels.jit import compiled
from lqbr_control.linear.regularization import FIRST_GROWTH, update_damping
from lqbr_control.optimize.trajectory import multi_model, single_model
from lqbr_control.optimize.trajectory.workspace import Ensemble, Nominal, Rollouts, Sweep
from lqbr_control.status import Status

# The damping is relative to Quu's diagonal.
MIN_DAMPING = 1e-3
MAX_DAMPING = 1e6


@compiled
def ilqr(
    nominal: Nominal,
    sweep: Sweep,
    narrow: Rollouts,
    wide: Rollouts,
    ensemble: Ensemble | None,
    max_iterations: int,
    tolerance: float,
    deadline: float,
    clock: int,
) -> tuple[int, int, float]:
    """Run the present policy from the start, and improve it. Return (status, iterations, cost).

    Numba compiles this once with an ensemble and once without, and drops the branches not taken.
    """
    if ensemble is None:
        cost = single_model.simulate(nominal, narrow)
    else:
        cost = multi_model.roll_out(nominal, ensemble, 0.0)
    if not math.isfinite(cost):
        return Status.NOT_FINITE.value, 0, cost

    damping, growth = 0.0, FIRST_GROWTH
    moved = True
    for iteration in range(1, max_iterations + 1):
        began = monotonic(clock)
        if ensemble is None:  # noqa: SIM102 (Numba prunes only a bare test for None)
            if moved:
                single_model.linearize(nominal, sweep)
        while True:
            sweep.damping[0] = damping
            if ensemble is None:
                predicted = single_model.sweep_back(nominal, sweep)
            else:
                predicted = multi_model.sweep_back(sweep, ensemble)
            if math.isfinite(predicted):
                break
            damping, growth = update_damping(damping, growth, math.nan, MIN_DAMPING)
            if damping > MAX_DAMPING:
                return Status.NOT_FINITE.value, iteration, cost

        converged = predicted <= tolerance * abs(cost) + single_model.NEGLIGIBLE_COST
        ratio = math.nan  # of the actual decrease to the predicted one
        if ensemble is None:
            if not converged:
                cost, ratio = single_model.line_search(nominal, narrow, wide, cost, predicted)
        else:
            # The new gains change every model's cost, so even the last sweep must be rolled out.
            cost, ratio, adopted = multi_model.line_search(
                nominal, ensemble, cost, predicted, converged
            )
            # Damping shortens only the feedforward step, which that search has tried down to zero.
            if not adopted or not (converged or ratio > 0.0):
                return Status.NO_PROGRESS.value, iteration, cost
        if converged:
            # Strong damping predicts a small decrease anywhere, so that proves no minimum.
            status = Status.CONVERGED if damping < 1.0 else Status.NO_PROGRESS
            return status.value, iteration, cost

        moved = ratio > 0.0
        damping, growth = update_damping(damping, growth, ratio, MIN_DAMPING)
        if damping > MAX_DAMPING:
            return Status.NO_PROGRESS.value, iteration, cost
        now = monotonic(clock)
        if now + (now - began) > deadline:  # Another such iteration would overrun.
            return Status.OUT_OF_TIME.value, iteration, cost
    return Status.MAX_ITERATIONS.value, max_iterations, cost
