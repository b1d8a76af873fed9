"""The linear quadratic bilinear regulator: its policy u = -K C x is bilinear in K and x."""

from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError, whole_number
from lqbr_control.linear import assembly, matrices, plants
from lqbr_control.linear.conditions import require_weighted_inputs
from lqbr_control.linear.continuation import worst_growth
from lqbr_control.linear.following import ExplicitModel, ImplicitModel
from lqbr_control.linear.lyapunov import STABILITY_MARGIN
from lqbr_control.linear.restarts import SearchOptions, minimize
from lqbr_control.linear.result import LinearDesign, Solved
from lqbr_control.linear.riccati import riccati_gain
from lqbr_control.status import Status

DEFAULTS = SearchOptions()
USAGE = (
    "Call lqbr(A, B, Q, R[, N]) or lqbr(plant, Q, R[, N]), where plant is a state-space object or "
    "a list of them, and give everything else by name, such as C=C."
)


def lqbr(
    *arguments: Any,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    N: ArrayLike | None = None,
    C: ArrayLike | None = None,
    dt: float | None = None,
    discrete: bool | None = None,
    discount: float | None = None,
    X0: ArrayLike | None = None,
    W: ArrayLike | None = None,
    V: ArrayLike | None = None,
    S: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    order: int = 0,
    follow: ImplicitModel | ExplicitModel | None = None,
    K0: ArrayLike | None = None,
    restarts: int | None = None,
    seed: int = DEFAULTS.seed,
    tolerance: float = DEFAULTS.tolerance,
    max_iterations: int = DEFAULTS.max_iterations,
) -> LinearDesign:
    """Find the K of u = -K y that minimizes the expected sum or integral of x'Qx + 2 x'Nu + u'Ru.

        lqbr(A, B, Q, R[, N], ...)
        lqbr(plant, Q, R[, N], ...)    # a python-control or SciPy StateSpace, or a LinearModel
        lqbr([plant, ...], Q, R[, N], weights=..., ...)    # one gain for several models

    Args:
        C: The sensors, y = C x + v. By default the plant's own, or else the whole state.
        dt, discrete: A period, or `discrete=True`, for discrete time. By default the plant's own.
        discount: A factor per step, or in continuous time a rate in 1/s.
        X0: E[x0 x0'], the identity by default.
        W, V, S: E[ww'] of the process noise, E[vv'] and E[wv']; intensities in continuous time.
        mask: 1 for each free entry of K, and 0 for each that must be zero.
        weights: Each model's weight in the cost, equal by default.
        order: The number of states of a dynamic compensator.
        follow: A reference model, whose error is added to the cost.
        K0: A first gain, stabilizing or not.
        restarts: Random starts. By default none after a stabilizing K0, else up to 32.
        seed: Makes the random starts repeatable.
        tolerance: The relative decrease that a Newton step must predict for descent to go on.
        max_iterations: The maximum number of steps in one descent.

    Raises:
        ProblemError: The input is wrong, or no stabilizing gain was found.
    """
    systems, costs = _split_arguments(arguments, [Q, R, N])
    period = plants.sample_time(systems, dt, discrete)
    discrete = bool(period)
    models = plants.stack_models(systems, C, discrete)
    decay = assembly.decay_rate(discount, discrete)
    covariances = assembly.Covariances(X0, W, V, S)
    plant = assembly.assemble(models, weights, discrete, decay, costs, covariances)
    if follow is not None:
        if not isinstance(follow, ImplicitModel | ExplicitModel):
            raise ProblemError("follow must be an ImplicitModel or an ExplicitModel.")
        plant = follow.apply(plant, models.sizes[0])
    room = matrices.MAX_STATES - len(plant.Q)
    if room < 0:
        raise ProblemError(f"The limit is {matrices.MAX_STATES} states. Reduce the model first.")
    order = whole_number("order", order, 0, room)
    problem = undiscounted = assembly.structured(plant, order, mask, V is not None)
    if not (discrete or matrices.is_definite(plant.R)):
        require_weighted_inputs(plant if order else undiscounted)
    if decay:
        plant, problem = plant.discounted(decay), undiscounted.discounted(decay)
    options = _search_options(restarts, seed, tolerance, max_iterations)

    if K0 is not None:
        first = assembly.gain_matrix("K0", K0, undiscounted)
        best = minimize(problem, first, options, trusted=True)
    else:
        is_lqg = order > 0 and mask is None and len(systems) == 1
        best = minimize(problem, riccati_gain(plant, order), options, trusted=is_lqg)
    hides_growth = decay and worst_growth(undiscounted, best.K) > -STABILITY_MARGIN
    status = Status.UNSTABLE if hides_growth else best.status
    best.K.setflags(write=False)  # The diagnostics are computed from it later.
    solved = Solved(plant, undiscounted, models.sizes, best.solutions)
    return LinearDesign(best.K, best.cost, status, best.iterations, period, solved)


def _split_arguments(arguments: tuple, named: list) -> tuple[list, assembly.CostWeights]:
    """The models and (Q, R, N), from either form of the call."""
    if arguments and plants.is_plant(arguments[0]):
        first, rest = arguments[0], arguments[1:]
        systems = list(first) if isinstance(first, list | tuple) else [first]
    elif len(arguments) >= 2:
        systems, rest = [plants.LinearModel(arguments[0], arguments[1])], arguments[2:]
    else:
        raise ProblemError(USAGE)
    for index, value in enumerate(rest):
        if index > 2 or named[index] is not None:
            raise ProblemError(USAGE)
        named[index] = value
    costs = assembly.CostWeights(*named)
    if costs.Q is None or costs.R is None:
        raise ProblemError(f"The weights Q and R are both needed. {USAGE}")
    return systems, costs


def _search_options(restarts: Any, seed: Any, tolerance: Any, max_iterations: Any) -> SearchOptions:
    if not (isinstance(tolerance, float | Real) and 0 <= float(tolerance) < 1):
        raise ProblemError(f"tolerance must be at least 0 and below 1: got {tolerance!r}.")
    return SearchOptions(
        None if restarts is None else whole_number("restarts", restarts),
        whole_number("seed", seed),
        float(tolerance),
        whole_number("max_iterations", max_iterations, 0, 10**9),
    )
