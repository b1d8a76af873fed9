"""What `lqbr` returns. Diagnostics take longer than a small design, so each is made on demand."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from lqbr_control.linear.conditions import unmet_conditions
from lqbr_control.linear.lyapunov import ADJOINT
from lqbr_control.linear.margins import NO_MARGINS, Margins, loop_margins, worst_margins
from lqbr_control.linear.problem import LinearProblem
from lqbr_control.linear.restarts import SearchOptions, minimize
from lqbr_control.linear.riccati import riccati_gain
from lqbr_control.status import Status


class Compensator(NamedTuple):
    """A dynamic controller: z+ or dz/dt = A z + B y, and u = C z + D y."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


class Solved(NamedTuple):
    """What a design keeps in order to compute its diagnostics."""

    plant: LinearProblem  # discounted, without the compensator
    loop: LinearProblem  # undiscounted, with the compensator
    sizes: tuple[int, ...]  # each model's own states, before the padding
    solutions: np.ndarray  # (models, 2, n, n): X and P


@dataclass(frozen=True, eq=False)
class LinearDesign:
    """An optimal gain for u = -K y, with its diagnostics. With a compensator, K = -[D C; B A]."""

    K: np.ndarray
    cost: float
    status: Status
    iterations: int  # Newton steps, over all starts
    dt: float | bool  # 0 in continuous time, True for an unknown period
    _solved: Solved = field(repr=False)

    @property
    def stable(self) -> bool:
        """Whether every model's loop is stable. Only a discounted design can fail this."""
        return self.status is not Status.UNSTABLE

    @cached_property
    def P(self) -> np.ndarray:
        """The first model's cost to go, x'Px, where x ends with any reference and compensator."""
        P = self._solved.solutions[0, ADJOINT][self._without_padding(0)]
        return (P + P.T) / 2

    @cached_property
    def model_poles(self) -> tuple[np.ndarray, ...]:
        """Each model's closed-loop poles, without the discount."""
        loops = enumerate(self._solved.loop.loops(self.K))
        return tuple(
            np.sort_complex(np.linalg.eigvals(A[self._without_padding(i)])) for i, A in loops
        )

    @property
    def poles(self) -> np.ndarray:
        """The first model's closed-loop poles."""
        return self.model_poles[0]

    @property
    def compensator(self) -> Compensator:
        """The controller as a state-space system from y to u; a static gain has no states."""
        m, p = self._solved.plant.mask.shape
        return Compensator(-self.K[m:, p:], -self.K[m:, :p], -self.K[:m, p:], -self.K[:m, :p])

    @cached_property
    def margins(self) -> Margins:
        if not self.stable:
            return NO_MARGINS
        loop, inputs = self._solved.loop, len(self._solved.plant.R)
        return worst_margins(
            loop_margins(A, B[:, i], self.K[i] @ C, float(self.dt))
            for A, B, C in zip(loop.loops(self.K), loop.B, loop.C, strict=True)
            for i in range(inputs)
        )

    @cached_property
    def lqr_cost(self) -> float:
        """The cost if each model had its own LQR gain on the exact state: a lower bound."""
        plant = self._solved.plant
        total = 0.0
        for model, weight in enumerate(plant.weights):
            ideal = plant.with_state_feedback(model)
            first = riccati_gain(ideal, 0)
            if first is None and self.K.shape == plant.mask.shape:
                first = self.K @ plant.C[model]
            total += weight * minimize(ideal, first, SearchOptions(), trusted=True).cost
        return min(float(total), self.cost)

    @property
    def loss(self) -> float:
        """cost / lqr_cost - 1: the price of the sensors, the structure and the models' spread."""
        if self.lqr_cost == 0:
            return math.inf if self.cost else 0.0
        return self.cost / self.lqr_cost - 1

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """In words, each condition for a unique optimum that fails, and any cause for doubt."""
        notes = list(unmet_conditions(self._solved.plant))
        growth = self._solved.loop.growth(np.concatenate(self.model_poles))
        if not self.stable:
            notes.append(
                "The loop is unstable: the discount hides its growth from the cost. Discount less."
            )
        elif growth.max() > -1e-8 * (1.0 if self.dt else abs(growth).max()):
            notes.append(
                "A pole is at the edge of stability, where the cost may have no minimum. Let Q see "
                "every state, and X0 or W excite it."
            )
        if self.status in (Status.MAX_ITERATIONS, Status.NO_PROGRESS):
            notes.append(
                f"The gain is stabilizing, but not shown to be a minimum ({self.status!s})."
            )
        return tuple(notes)

    def responses(self, states: int, samples: int) -> tuple[np.ndarray, np.ndarray]:
        """The first model's free responses to a 1 in each of its first `states`, if it is stable.

        Return the times, and the outputs with shape (states, samples, outputs).
        """
        loop = self._solved.loop
        A = loop.loops(self.K)[0]
        span = 6 / max(-loop.growth(self.poles).max(), 1e-9)  # six of the slowest time constant
        if self.dt:
            stride = math.ceil(span / samples)
            samples = max(math.ceil(span / stride), 10)
            step = stride * float(self.dt)
            advance = np.linalg.matrix_power(A, stride)
        else:
            step = span / samples
            advance = expm(step * A)
        x = np.eye(len(A), min(states, self._solved.sizes[0]))
        outputs = []
        for _ in range(samples):
            outputs.append(loop.C[0] @ x)
            x = advance @ x
        return step * np.arange(samples), np.transpose(outputs, (2, 0, 1))

    def _without_padding(self, model: int) -> tuple[np.ndarray, ...]:
        """The index that drops this model's padding from a square matrix."""
        sizes = self._solved.sizes
        kept = np.r_[: sizes[model], max(sizes) : len(self._solved.loop.Q)]
        return np.ix_(kept, kept)
