"""Checked copies of the user's matrices. The checks are compiled, to keep a small design quick."""

import math
from typing import Any

import numpy as np

from lqbr_control.errors import ProblemError
from lqbr_control.kernels.jit import compiled, compiled_allocating
from lqbr_control.linear.dense import cholesky

# Asymmetry and negative eigenvalues are forgiven up to the sum of these two, which is enough for a
# weight that was computed as C'C in other coordinates.
ENTRY_ROUNDING = 1e-8  # of the diagonal entries concerned
MATRIX_ROUNDING = 1e-13  # of the largest diagonal entry
# What `_symmetrize` finds.
SOUND = 0
ASYMMETRIC = 1
INDEFINITE = 2
MAX_STATES = 500


def numbers(name: str, value: Any) -> np.ndarray:
    """A float64 copy of an array, nested list, number or sparse matrix."""
    try:
        if max(getattr(value, "shape", None) or (0,)) > MAX_STATES:
            raise ProblemError(
                f"{name} has shape {value.shape}, and the limit is {MAX_STATES} rows and columns. "
                "Reduce the model first, by balanced truncation for example."
            )
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        if array.dtype.kind == "c" and not array.imag.any():
            array = array.real
        if array.dtype.kind in "fiub":
            return array.astype(np.float64, order="C")
    except ProblemError:
        raise
    except ValueError:
        raise ProblemError(f"{name} is ragged: give its rows the same length.") from None
    kinds = {"c": "complex numbers", "U": "text", "S": "text"}
    found = kinds.get(array.dtype.kind, "a missing value or something else")
    raise ProblemError(f"{name} must hold real numbers only, but it holds {found}.")


def matrix(
    name: str, value: Any, rows: int | None, columns: int | None, meaning: str
) -> np.ndarray:
    """A finite matrix of this shape, where None is any size. A flat list is one row or column."""
    array = numbers(name, value)
    original_shape = array.shape
    if array.ndim < 2:
        as_row = rows == 1 or (rows is None and columns != 1)
        array = array.reshape((1, -1) if as_row else (-1, 1))
    shape = array.shape
    if shape != (rows or shape[0], columns or shape[1]) or array.size == 0:
        raise ProblemError(
            f"{name} has shape {original_shape}, "
            f"but must be ({rows or 'any'}, {columns or 'any'}): {meaning}."
        )
    if not _all_finite(array):
        i, j = np.argwhere(~np.isfinite(array))[0]
        found = "NaN" if np.isnan(array[i, j]) else "infinite"
        raise ProblemError(f"{name}[{i}, {j}] is {found}: every entry must be a finite number.")
    return array


def weight(name: str, value: Any, size: int, meaning: str) -> np.ndarray:
    """A symmetric positive semidefinite matrix. One number, or a flat list, gives its diagonal."""
    if getattr(value, "ndim", None) != 2:
        value = numbers(name, value)
        if value.shape in ((), (1,), (size,)):
            value = np.diag(np.broadcast_to(value, size))
    array = matrix(name, value, size, size, meaning)
    fault = _symmetrize(array)
    if fault == ASYMMETRIC:
        i, j = np.unravel_index(abs(array - array.T).argmax(), array.shape)
        raise ProblemError(
            f"{name} is not symmetric: {name}[{i}, {j}] = {array[i, j]:.10g} but "
            f"{name}[{j}, {i}] = {array[j, i]:.10g}. Correct the entry, or pass "
            f"({name} + {name}') / 2."
        )
    if fault == INDEFINITE:
        values, vectors = np.linalg.eigh(array)
        raise ProblemError(
            f"{name} is not positive semidefinite: it has the eigenvalue {values[0]:.4g}, mostly "
            f"along row {abs(vectors[:, 0]).argmax()}. Raise its diagonal or shrink the rest."
        )
    return array


def cross_weight(
    names: str, value: Any, first: np.ndarray, second: np.ndarray, meaning: str
) -> np.ndarray:
    """The corner of a semidefinite [first cross; cross' second]; `names` is like "Q N R"."""
    if value is None:
        return np.zeros((len(first), len(second)))
    a, name, b = names.split()
    cross = matrix(name, value, len(first), len(second), meaning)
    joint = np.concatenate(
        (np.concatenate((first, cross), 1), np.concatenate((cross.T, second), 1))
    )
    if _symmetrize(np.ascontiguousarray(joint)) != SOUND:
        raise ProblemError(
            f"{name} is too large for {a} and {b}: [{a} {name}; {name}' {b}] is not positive "
            f"semidefinite (eigenvalue {np.linalg.eigvalsh(joint)[0]:.4g}). Shrink {name}, or "
            f"raise {a} or {b}."
        )
    return cross


def identity(size: int) -> np.ndarray:
    """As np.eye, at a third of its overhead."""
    array = np.zeros((size, size))
    array.ravel()[:: size + 1] = 1.0
    return array


@compiled
def _all_finite(array: np.ndarray) -> bool:
    finite = True
    for i in range(array.shape[0]):
        for j in range(array.shape[1]):
            finite &= math.isfinite(array[i, j])
    return finite


@compiled_allocating
def _symmetrize(array: np.ndarray) -> int:
    """Remove rounding's asymmetry in place, and return the fault, if any."""
    size = array.shape[0]
    floor = 1e-300
    for i in range(size):
        floor = max(floor, MATRIX_ROUNDING * array[i, i])
    lifted = np.empty((size, size))
    for i in range(size):
        lifted[i, i] = array[i, i] * (1.0 + ENTRY_ROUNDING) + floor
        for j in range(i):
            slack = ENTRY_ROUNDING * math.sqrt(abs(array[i, i] * array[j, j])) + floor
            if abs(array[i, j] - array[j, i]) > slack:
                return ASYMMETRIC
            lifted[i, j] = array[i, j] = array[j, i] = 0.5 * (array[i, j] + array[j, i])
    return SOUND if cholesky(lifted) else INDEFINITE


@compiled_allocating
def is_definite(array: np.ndarray) -> bool:
    """Whether a semidefinite matrix is definite by more than rounding, in any units."""
    size = array.shape[0]
    lowered = np.empty((size, size))
    for i in range(size):
        for j in range(i):
            lowered[i, j] = array[i, j]
        lowered[i, i] = array[i, i] * (1.0 - MATRIX_ROUNDING)
    return cholesky(lowered)
