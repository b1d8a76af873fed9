"""Model following: costs that make the outputs H x behave like a reference model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lqbr_control.errors import ProblemError
from lqbr_control.linear import matrices
from lqbr_control.linear.problem import Problem

PER_OUTPUT = "a row and a column for each row of H"


@dataclass(frozen=True)
class ImplicitModel:
    """Ask z = H x to obey z+ or dz/dt = A z, by charging e' weight e for the equation's error e."""

    A: ArrayLike
    H: ArrayLike
    weight: ArrayLike = 1.0

    def apply(self, problem: Problem, states: int) -> Problem:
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
    """Run a reference r+ or dr/dt = A r beside the plant, and charge e' weight e for e = H x - C r.

    The reference starts with covariance X0. If it is `measured`, K gains a column for each of its
    states: the feedforward. It must be stable, or else the cost discounted.
    """

    A: ArrayLike
    C: ArrayLike
    H: ArrayLike
    weight: ArrayLike = 1.0
    X0: ArrayLike = 1.0
    measured: bool = True

    def apply(self, problem: Problem, states: int) -> Problem:
        H = _followed(self.H, problem, states)
        C = matrices.matrix("follow.C", self.C, len(H), None, "a row for each row of H")
        size, per_state = C.shape[1], "a row and a column for each column of follow.C"
        dynamics = matrices.matrix("follow.A", self.A, size, size, per_state)
        weight = matrices.weight("follow.weight", self.weight, len(H), PER_OUTPUT)
        problem = problem.extended(dynamics, driven=False, measured=self.measured)
        problem.W[-size:, -size:] = matrices.weight("follow.X0", self.X0, size, per_state)
        error = np.hstack([H, -C])
        return problem._replace(Q=problem.Q + error.T @ weight @ error)


def _followed(H: ArrayLike, problem: Problem, states: int) -> np.ndarray:
    """H over every state, from H over the first model's."""
    H = matrices.matrix("follow.H", H, None, states, "a column for each state")
    return np.pad(H, ((0, 0), (0, len(problem.Q) - states)))
