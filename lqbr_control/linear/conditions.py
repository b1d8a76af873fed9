"""The conditions for an optimal gain to exist, and which mode, input or sensor breaks them."""

from collections.abc import Iterator

import numpy as np

from lqbr_control.errors import ProblemError
from lqbr_control.linear.matrices import is_definite
from lqbr_control.linear.modes import hidden_mode
from lqbr_control.linear.problem import LinearProblem

# Relative distances from a rank defect.
CERTAIN = 1e-13  # proves that no gain exists
LIKELY = 1e-8  # explains a search that has already failed


def require_stabilizable(problem: LinearProblem, tolerance: float) -> None:
    """Raise if some model has a mode that is not stable and that no gain can move."""
    inputs, sensors = problem.mask.any(axis=1), problem.mask.any(axis=0)
    masked = "" if problem.mask.all() else " that the mask leaves in use"
    for index, (A, B, C) in enumerate(zip(problem.A, problem.B, problem.C, strict=True)):
        plant = f"Model {index}" if len(problem.A) > 1 else "The plant"
        if mode := hidden_mode(A.T, B.T[inputs], problem.discrete, tolerance):
            raise ProblemError(
                f"{plant} is not stabilizable: its {mode} is not stable, and no input{masked} "
                "reaches it. Add an actuator that does, or discount the cost."
            )
        if mode := hidden_mode(A, C[sensors], problem.discrete, tolerance):
            raise ProblemError(
                f"{plant} is not stabilizable through its outputs: its {mode} is not stable, and "
                f"is not detectable, as no sensor{masked} sees it. Add a sensor that does."
            )


def _unweighted_inputs(problem: LinearProblem) -> np.ndarray:
    """Columns that span the plant's inputs on which R puts no weight."""
    if is_definite(problem.R):
        return np.zeros((len(problem.R), 0))
    # A compensator's inputs do not count. Each drives a state that has no dynamics and no cost.
    effect, B = np.vstack([problem.A[0], problem.Q]), problem.B[0]
    negligible = LIKELY * abs(effect).max() * abs(B).max(axis=0)
    has_effect = (abs(effect @ B) > negligible).any(axis=0)
    has_weight = problem.R.diagonal() > 0
    counted = (has_effect | has_weight) & problem.mask.any(axis=1)
    units = np.sqrt(np.where(has_weight, problem.R.diagonal(), 1.0))
    values, vectors = np.linalg.eigh((problem.R / np.outer(units, units))[np.ix_(counted, counted)])
    return np.eye(len(counted))[:, counted] @ vectors[:, values < 10 * CERTAIN]


def _input_weight_fault(problem: LinearProblem) -> str | None:
    unweighted = _unweighted_inputs(problem)
    if not unweighted.size:
        return None
    involved = np.flatnonzero(abs(unweighted[:, 0]) > 1e-6)
    which = f"input {involved[0]}" if len(involved) == 1 else f"a mix of inputs {involved.tolist()}"
    return f"R is not positive definite: {which} costs nothing"


def require_weighted_inputs(problem: LinearProblem) -> None:
    """Raise if an input costs nothing in continuous time. In discrete time it is just deadbeat."""
    if not problem.discrete and (fault := _input_weight_fault(problem)):
        raise ProblemError(
            f"{fault}, so its gain could grow without bound. Give it a positive weight."
        )


def unmet_conditions(problem: LinearProblem) -> Iterator[str]:
    """The faults that leave a design possible, but not unique or not attained."""
    if fault := _input_weight_fault(problem):
        yield f"{fault}, so nothing limits its effort."
    R_inverse = np.linalg.pinv(problem.R, hermitian=True)
    for index, (A, B, C) in enumerate(zip(problem.A, problem.B, problem.C, strict=True)):
        where = f" in model {index}" if len(problem.A) > 1 else ""
        # Completing the square in u leaves these dynamics and this state weight.
        drift = A - B @ R_inverse @ problem.N.T
        state_weight = problem.Q - problem.N @ R_inverse @ problem.N.T
        state_weight[abs(state_weight) < 1e-12 * abs(problem.Q)] = 0.0
        # A compensator that the user appended by hand has no weight on purpose.
        appended = not (problem.discrete or is_definite(problem.R))
        if not appended and (mode := hidden_mode(drift, state_weight, problem.discrete, 1e-10)):
            yield (
                f"Q is not detectable{where}: the cost misses the {mode}, so "
                "an optimum may not exist. Give that state a weight."
            )
        for sensor in _redundant_rows(np.hstack([C, problem.V])):
            yield (
                f"C does not have full row rank{where}: sensor {sensor} adds nothing to those "
                "before it, so K is not unique. Remove that sensor."
            )


def _redundant_rows(rows: np.ndarray) -> Iterator[int]:
    """The rows that depend on earlier ones, by Gram-Schmidt with a second orthogonalization."""
    largest = abs(rows).max(axis=0)
    basis = np.zeros((0, rows.shape[1]))
    for index, row in enumerate(rows / np.where(largest > 0, largest, 1.0)):
        rest = row - basis.T @ (basis @ row)
        rest -= basis.T @ (basis @ rest)
        if np.linalg.norm(rest) <= 1e-11 * np.linalg.norm(row):
            yield index
        else:
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
