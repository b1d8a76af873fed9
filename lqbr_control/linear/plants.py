"""The plant, or the several models of it, as the user gives them."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError
from lqbr_control.linear.matrices import identity, matrix, numbers

MAX_MODEL_ENTRIES = 5_000_000  # models x states^2; the solver holds about 100 bytes for each


@dataclass(frozen=True)
class LinearModel:
    """A linear plant, x+ or dx/dt = A x + B u and y = C x. Without C, y is model 0's state."""

    A: ArrayLike
    B: ArrayLike
    C: ArrayLike | None = None


class StackedModels(NamedTuple):
    """Every model's matrices in one stack. Smaller models are padded with states that decay."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    sizes: tuple[int, ...]  # each model's own number of states


def is_plant(value: Any) -> bool:
    """Whether this is a state-space object or a list of them, and so not the matrix A."""
    if isinstance(value, list | tuple) and value:
        value = value[0]
    return hasattr(value, "B")


def stack_models(plants: Sequence[Any], C: Any, discrete: bool) -> StackedModels:
    """`C`, if given, replaces every model's own and reads the first model's states."""
    read: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    m = p = None  # The first model sets the numbers of inputs and outputs.
    for index, plant in enumerate(plants):
        label = f"Model {index}'s " if len(plants) > 1 else ""
        if not hasattr(plant, "B"):
            raise ProblemError(f"Model {index} must be a LinearModel or a state-space object.")
        A = matrix(label + "A", plant.A, None, None, "square, with a row for each state")
        n = len(A)
        if index == 0:
            common = n
        if A.shape[1] != n:
            raise ProblemError(f"{label}A has shape {A.shape}, but must be square.")
        if n < common:
            raise ProblemError(
                f"Model {index} has {n} states and model 0 has {common}. Put the smallest model "
                "first: the others start with its states and may add their own."
            )
        B = matrix(label + "B", plant.B, n, m, "a row for each state, a column for each input")
        meaning = "a row for each sensor, a column for each state"
        if C is None and plant.C is not None:
            if hasattr(plant, "D") and np.any(plant.D):
                raise ProblemError(
                    f"{label}D is not zero, and u = -K y would be an algebraic loop. Subtract D u "
                    "from the measurement and pass D = 0, or model the sensor's lag."
                )
            sensors = matrix(label + "C", plant.C, p, n, meaning)
        else:
            sensors = matrix("C", identity(common) if C is None else C, p, common, meaning)
        read.append((A, B, sensors))
        m, p = B.shape[1], len(sensors)
    if len(read) == 1:
        return StackedModels(A[None], B[None], sensors[None], (n,))

    sizes = tuple(len(A) for A, _, _ in read)
    count, n = len(read), max(sizes)
    if count * n * n > MAX_MODEL_ENTRIES:
        raise ProblemError(
            f"{count} models of {n} states are too many: use at most {MAX_MODEL_ENTRIES // n**2}."
        )
    idle = np.tile((0.0 if discrete else -1.0) * np.eye(n), (count, 1, 1))
    stacked = idle, np.zeros((count, n, B.shape[1])), np.zeros((count, len(sensors), n))
    for index, matrices in enumerate(read):
        for target, source in zip(stacked, matrices, strict=True):
            target[index, : source.shape[0], : source.shape[1]] = source
    return StackedModels(*stacked, sizes)


def model_weights(weights: Any, count: int) -> np.ndarray:
    """The weights scaled to sum to 1, or equal ones."""
    if weights is None:
        return np.array([1.0 / count] * count)
    values = numbers("weights", weights).ravel()
    if len(values) != count or not np.all((values > 0) & np.isfinite(values)):
        raise ProblemError(f"weights must be {count} positive numbers, one for each model.")
    return values / values.sum()


def sample_time(plants: Sequence[Any], dt: Any, discrete: bool | None) -> float | bool:
    """The period [s]. As in python-control, 0 is continuous time and True an unknown period."""
    claims = [] if dt is None else [dt]
    for plant in plants:
        plant_dt = getattr(plant, "dt", None)
        if plant_dt is not None:
            claims.append(plant_dt)
        elif "scipy.signal" in sys.modules and isinstance(plant, sys.modules["scipy.signal"].lti):
            claims.append(0)  # None means continuous to SciPy, and undecided to python-control
    for claim in claims:
        if not (isinstance(claim, Real) and 0 <= float(claim) < math.inf):
            raise ProblemError(
                f"dt must be a period in seconds, or 0 for continuous time: got {claim!r}."
            )
    if discrete is not None:
        if discrete not in (True, False):
            raise ProblemError(f"discrete must be True or False: got {discrete!r}.")
        claims.append(True if discrete else 0)
    periods = {claim for claim in claims if claim is not True}
    if len(periods) > 1 or (0 in periods and any(claims)):
        raise ProblemError(
            f"dt, discrete and the models disagree about the sample time: {claims}, where 0 is "
            "continuous and True is discrete. Give them all the same one."
        )
    return float(periods.pop()) if periods else bool(claims)
