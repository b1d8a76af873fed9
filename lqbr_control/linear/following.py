"""Model following: costs that make the outputs H x behave like a reference model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError
from lqbr_control.linear import matrices
from lqbr_control.linear.problem import LinearProblem

PER_OUTPUT = "a row and a column for each row of H"


@dataclass(frozen=True)
class ImplicitModel:
    """The dynamics z+ or dz/dt = A z that the outputs z = H x should obey.

    The cost gains e' weight e, where e is the error of that equation.
    """

    A: ArrayLike
    H: ArrayLike
    weight: ArrayLike = 1.0

    def apply(self, problem: LinearProblem, states: int) -> LinearProblem:
        if len(problem.weights) > 1:
            raise ProblemError(
                "An ImplicitModel derives its cost from one plant. With several models, follow an "
                "ExplicitModel."
            )
        H = _followed(self.H, problem, states)
        target = matrices.matrix("follow.A", self.A, len(H), len(H), PER_OUTPUT)
        weight = matrices.weight("follow.weight", self.weight, len(H), PER_OUTPUT)
        Ex, Eu = H @ problem.A[0] - target @ H, H @ problem.B[0]  # e = Ex x + Eu u
        return problem._replace(
            Q=problem.Q + Ex.T @ weight @ Ex,
            N=problem.N + Ex.T @ weight @ Eu,
            R=problem.R + Eu.T @ weight @ Eu,
        )


@dataclass(frozen=True)
class ExplicitModel:
    """A reference system r+ or dr/dt = A r, which runs beside the plant for H x to follow.

    The cost gains e' weight e, where e = H x - C r. The reference starts with covariance X0. If it
    is `measured`, K gains a feedforward column for each of its states. It must be stable, or else
    the cost must be discounted.
    """

    A: ArrayLike
    C: ArrayLike
    H: ArrayLike
    weight: ArrayLike = 1.0
    X0: ArrayLike = 1.0
    measured: bool = True

    def apply(self, problem: LinearProblem, states: int) -> LinearProblem:
        H = _followed(self.H, problem, states)
        C = matrices.matrix("follow.C", self.C, len(H), None, "a row for each row of H")
        size = C.shape[1]
        per_state = "a row and a column for each column of follow.C"
        dynamics = matrices.matrix("follow.A", self.A, size, size, per_state)
        weight = matrices.weight("follow.weight", self.weight, len(H), PER_OUTPUT)
        problem = problem.extended(dynamics, driven=False, measured=self.measured)
        problem.W[-size:, -size:] = matrices.weight("follow.X0", self.X0, size, per_state)
        error = np.hstack([H, -C])
        return problem._replace(Q=problem.Q + error.T @ weight @ error)


def _followed(H: ArrayLike, problem: LinearProblem, states: int) -> np.ndarray:
    """H over every state, from H over the first model's."""
    H = matrices.matrix("follow.H", H, None, states, "a column for each state")
    return np.pad(H, ((0, 0), (0, len(problem.Q) - states)))
