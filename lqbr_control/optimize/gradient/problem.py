"""What a policy is optimized for: J = sum_i w_i (sum_k d^k L(x_k, u_k) + d^T Lf(x_T)).

Each trajectory i is one start, on one model, under one sample of the noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.costs.constraints import Constraint
from lqbr_control.costs.cost import Cost
from lqbr_control.errors import ProblemError, whole_number
from lqbr_control.models.plant import Plant
from lqbr_control.policies.policy import Policy

MAX_TRAJECTORIES = 1_000_000
MAX_HORIZON = 100_000
MAX_BYTES = 2 * 10**9  # for any one array


@dataclass(frozen=True)
class Noise:
    """Gaussian noise, drawn once so that the cost is a deterministic function of the policy.

    Each is a standard deviation: one number, or one per state. Appended states may be left out.
    """

    process: ArrayLike = 0.0  # added to the state at every step
    sensor: ArrayLike = 0.0  # added to the state that the policy reads
    samples: int = 1  # sequences for each start and model
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """A plant and a cost, with the starts, models and noise over which a policy is judged."""

    plant: Plant
    cost: Cost
    starts: ArrayLike  # (starts, nx); states that a wrapper appended may be left out
    horizon: int  # steps
    start_weights: ArrayLike | None = None  # equal by default; scaled to sum to 1
    models: ArrayLike | None = None  # rows of plant.parameters.values(...)
    model_weights: ArrayLike | None = None
    discount: float = 1.0  # a factor per step
    weights: ArrayLike | None = None  # cost.weights.values(...)
    reference: ArrayLike | None = None  # cost.reference.values(...), or horizon + 1 such rows
    constraints: Sequence[Constraint] = ()
    noise: Noise = Noise()

    def __post_init__(self) -> None:
        whole_number("horizon", self.horizon, 1, MAX_HORIZON)
        whole_number("noise.samples", self.noise.samples, 1, MAX_TRAJECTORIES)
        whole_number("noise.seed", self.noise.seed, 0, 2**63)
        if not 0 < self.discount <= 1:
            raise ProblemError(f"discount must be above 0 and at most 1: got {self.discount!r}.")
        count = len(self.start_rows()) * len(self.model_rows()) * self.noise.samples
        if count > MAX_TRAJECTORIES:
            raise ProblemError(
                f"{count} trajectories are over the limit of {MAX_TRAJECTORIES}: use fewer starts, "
                "models or noise samples."
            )
        # Each of these raises if its fields are wrong.
        self.start_probabilities()
        self.model_probabilities()
        self.weight_values()
        self.reference_rows()
        self.deviations()

    @property
    def dt(self) -> float:
        return self.model_rows()[0, self.plant.parameters.span("dt")].item()

    def start_rows(self) -> np.ndarray:
        return self.completed("starts", self.starts)

    def completed(self, name: str, states: ArrayLike) -> np.ndarray:
        """Rows of whole states, from rows that may lack the appended ones."""
        nx, tail = self.plant.nx, self.plant.tail
        rows = _rows(name, states, nx - len(tail), nx)
        missing = nx - rows.shape[1]
        return np.hstack([rows, np.tile(tail[len(tail) - missing :], (len(rows), 1))])

    def model_rows(self) -> np.ndarray:
        default = self.plant.parameters.values()
        return _rows("models", default if self.models is None else self.models, len(default))

    def start_probabilities(self) -> np.ndarray:
        """`start_weights`, scaled to sum to 1."""
        return _normalized("start_weights", self.start_weights, len(self.start_rows()))

    def model_probabilities(self) -> np.ndarray:
        """`model_weights`, scaled to sum to 1."""
        return _normalized("model_weights", self.model_weights, len(self.model_rows()))

    def weight_values(self) -> np.ndarray:
        default = self.cost.weights.values()
        return default if self.weights is None else _rows("weights", self.weights, len(default))[0]

    def reference_rows(self) -> np.ndarray:
        default = self.cost.reference.values()
        knots = self.horizon + 1
        rows = _rows(
            "reference", default if self.reference is None else self.reference, len(default)
        )
        if len(rows) not in (1, knots):
            raise ProblemError(
                f"reference has {len(rows)} rows: give one, or {knots}: one per knot."
            )
        return np.broadcast_to(rows, (knots, len(default))).copy()

    def deviations(self) -> np.ndarray:
        """The standard deviations of the process noise and of the sensor noise, shape (2, nx)."""
        nx = self.plant.nx
        unwrapped = nx - len(self.plant.tail)
        result = np.zeros((2, nx))
        for row, key in zip(result, ("process", "sensor"), strict=True):
            deviation = getattr(self.noise, key)
            if np.isscalar(deviation):
                deviation = np.full(unwrapped, deviation)
            values = _rows(f"noise.{key}", deviation, unwrapped, nx)[0]
            row[: len(values)] = values
        if (result < 0).any():
            raise ProblemError("Noise is given as standard deviations: use numbers of 0 or more.")
        return result

    def checked_blocks(self, policy: Policy) -> np.ndarray:
        """A copy of the policy's blocks. Raises unless the policy fits this horizon and step."""
        structure = policy.structure
        if (structure.timed or structure.memory.numel()) and not math.isclose(policy.dt, self.dt):
            raise ProblemError(
                f"The policy steps every {policy.dt:g} s and the plant every {self.dt:g} s: "
                "build the plant with the policy's dt."
            )
        blocks = np.array(policy.blocks, dtype=float, ndmin=2, order="C")
        if structure.timed:
            count = self.horizon
        elif structure.distance is not None:
            count = max(len(blocks), 1)
        else:
            count = 1
        wanted = count, structure.block.numel()
        if blocks.shape != wanted:
            raise ProblemError(
                f"The blocks have shape {blocks.shape}: "
                f"this {structure.name} policy needs {wanted}."
            )
        return blocks


def require_room(what: str, doubles: int, remedy: str) -> None:
    """Refuse an array of this many doubles before it can exhaust the memory."""
    if 8 * doubles > MAX_BYTES:
        raise ProblemError(
            f"{what} would take {8e-9 * doubles:.1f} GB, over the limit of {MAX_BYTES / 1e9:g}: "
            f"{remedy}."
        )


def _rows(name: str, values: ArrayLike, size: int, max_size: int = 0) -> np.ndarray:
    """A checked copy, as finite rows of `size` numbers, or of any number up to `max_size`."""
    try:
        rows = np.array(values, dtype=float, ndmin=2, order="C")
    except (TypeError, ValueError):
        raise ProblemError(f"{name} must be rows of {size} numbers.") from None
    if rows.ndim != 2 or not len(rows) or not size <= rows.shape[1] <= max(size, max_size):
        raise ProblemError(f"{name} has shape {rows.shape}: give rows of {size} numbers.")
    if not np.isfinite(rows).all():
        raise ProblemError(f"{name} holds NaN or infinity: give finite numbers.")
    return rows


def _normalized(name: str, values: ArrayLike | None, count: int) -> np.ndarray:
    weights = np.ones(count) if values is None else _rows(name, values, count)[0]
    if (weights < 0).any() or not weights.any():
        raise ProblemError(f"{name} must be 0 or more, and not all 0.")
    return weights / weights.sum()
