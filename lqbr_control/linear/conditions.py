"""The conditions for an optimal gain to exist, and which mode, input or sensor breaks them."""

from collections.abc import Iterator

import numpy as np

from lqbr_control.errors import ProblemError
from lqbr_control.linear.matrices import is_definite
from lqbr_control.linear.modes import hidden_mode
from lqbr_control.linear.problem import Problem

# Relative distances from a rank defect: the first is proof, the second explains a failure.
CERTAIN, LIKELY = 1e-13, 1e-8


def require_stabilizable(problem: Problem, tolerance: float) -> None:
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


def _free_inputs(problem: Problem) -> np.ndarray:
    """Columns that span the inputs which R does not charge, a compensator's own apart."""
    if is_definite(problem.R):
        return np.zeros((len(problem.R), 0))
    # A compensator's input drives a state that has no dynamics and no cost.
    effect = np.vstack([problem.A[0], problem.Q])
    real = (
        abs(effect @ problem.B[0]) > LIKELY * abs(effect).max() * abs(problem.B[0]).max(axis=0)
    ).any(axis=0)
    real = (real | (problem.R.diagonal() > 0)) & problem.mask.any(axis=1)
    units = np.sqrt(np.where(problem.R.diagonal() > 0, problem.R.diagonal(), 1.0))
    values, vectors = np.linalg.eigh((problem.R / np.outer(units, units))[np.ix_(real, real)])
    return np.eye(len(real))[:, real] @ vectors[:, values < 10 * CERTAIN]


def _uncharged(problem: Problem) -> str | None:
    free = _free_inputs(problem)
    if not free.size:
        return None
    involved = np.flatnonzero(abs(free[:, 0]) > 1e-6)
    which = f"input {involved[0]}" if len(involved) == 1 else f"a mix of inputs {involved.tolist()}"
    return f"R is not positive definite: {which} costs nothing"


def require_charged_inputs(problem: Problem) -> None:
    """In continuous time a free input invites an infinite gain; in discrete time it is deadbeat."""
    if not problem.discrete and (fault := _uncharged(problem)):
        raise ProblemError(
            f"{fault}, so its gain could grow without bound. Give it a positive weight."
        )


def unmet_conditions(problem: Problem) -> Iterator[str]:
    """The faults that leave a design possible, but not unique or not attained."""
    if fault := _uncharged(problem):
        yield f"{fault}, so nothing limits its effort."
    R_inverse = np.linalg.pinv(problem.R, hermitian=True)
    for index, (A, B, C) in enumerate(zip(problem.A, problem.B, problem.C, strict=True)):
        where = f" in model {index}" if len(problem.A) > 1 else ""
        # Completing the square in u leaves these dynamics and this state weight.
        drift, charge = (
            A - B @ R_inverse @ problem.N.T,
            problem.Q - problem.N @ R_inverse @ problem.N.T,
        )
        charge[abs(charge) < 1e-12 * abs(problem.Q)] = 0.0
        # A compensator that the user appended by hand is uncharged on purpose.
        appended = not (problem.discrete or is_definite(problem.R))
        if not appended and (mode := hidden_mode(drift, charge, problem.discrete, 1e-10)):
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
    largest = abs(rows).max(axis=0)
    basis = np.zeros((0, rows.shape[1]))
    for index, row in enumerate(rows / np.where(largest > 0, largest, 1.0)):
        rest = row - basis.T @ (basis @ row)
        rest -= basis.T @ (basis @ rest)
        if np.linalg.norm(rest) <= 1e-11 * np.linalg.norm(row):
            yield index
        else:
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
