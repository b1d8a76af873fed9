"""Reading a design problem from JSON, MATLAB's .mat or NumPy's .npz."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import io

from lqbr_control.errors import ProblemError
from lqbr_control.linear.matrices import MAX_STATES, numbers

REQUIRED = ("A", "B", "Q", "R")
MATRICES = (*REQUIRED, "C", "D", "N", "X0", "W", "V", "S", "mask", "K0")
SCALARS = ("dt", "Ts", "discount", "order")
KEYS = (*MATRICES, *SCALARS, "time")
MAX_BYTES = 400 * MAX_STATES**2  # every matrix at the size limit, as text


class ProblemFile(NamedTuple):
    """A design problem as read from a file. `lqbr(file.A, file.B, **file.options)` solves it."""

    A: np.ndarray
    B: np.ndarray
    options: dict[str, Any]
    notes: list[str]  # on keys that may not mean what their author thinks


def read_problem(path: Path) -> ProblemFile:
    """Read a problem. Unknown keys are ignored, since a file is often a whole saved workspace."""
    entries = {key: value for key, value in _entries(path).items() if not _is_empty(value)}
    if missing := [key for key in REQUIRED if key not in entries]:
        found = ", ".join(key for key in entries if not key.startswith("__")) or "nothing"
        raise ProblemError(
            f"{path} has no {' or '.join(missing)}. It needs the matrices A, B, Q and R under "
            f"those names, and holds {found}."
        )
    options: dict[str, Any] = {
        key: _matrix(key, entries[key]) for key in MATRICES if key in entries
    }
    if np.any(options.pop("D", 0)):
        raise ProblemError(
            f"{path}: D is not zero. Subtract D u from the measurement, and remove D."
        )
    options |= {key: _scalar(key, entries[key]) for key in SCALARS if key in entries}
    if "Ts" in options:  # MATLAB's name, where -1 is an unknown period
        period = options.pop("Ts")
        options.setdefault("dt", True if period == -1 else period)
    if "time" in entries:
        # MATLAB and NumPy may store the word as an array of strings.
        pieces = np.ravel(np.asarray(entries["time"], dtype=object)).astype(str)
        time = "".join(pieces).strip().lower()
        if time not in ("continuous", "discrete"):
            raise ProblemError(
                f'{path}: time must be "continuous" or "discrete": got {time[:40]!r}.'
            )
        options["discrete"] = time == "discrete"
    meant = {key.lower(): key for key in KEYS if key not in entries}
    notes = [
        f"The file's {key!r} is ignored. If it means {meant[key.strip().lower()]}, name it so."
        for key in entries
        if key.strip().lower() in meant
    ]
    return ProblemFile(options.pop("A"), options.pop("B"), options, notes)


def _entries(path: Path) -> dict[str, Any]:
    readers = {".json": _read_json, ".mat": _read_mat, ".npz": _read_npz}
    reader = readers.get(path.suffix.lower())
    if reader is None:
        raise ProblemError(f"Cannot tell the format of {path}: name it .json, .mat or .npz.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(
                f"it is over {MAX_BYTES // 10**6} MB; save the problem's matrices alone"
            )
        return reader(path)
    except OSError as error:
        raise ProblemError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (
        ValueError, TypeError, IndexError, EOFError, RecursionError,
        zipfile.BadZipFile, zlib.error, io.matlab.MatReadError,
    ) as error:  # fmt: skip
        raise ProblemError(f"Cannot read {path} as {path.suffix}: {error}.") from None


def _read_json(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if repeated := [key for key in KEYS if keys.count(key) > 1]:
            raise ValueError(f"{repeated[0]} is given twice; remove one")
        return dict(pairs)

    entries = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    if not isinstance(entries, dict):
        raise ValueError(
            'it must hold one object, such as {"A": ..., "B": ..., "Q": ..., "R": ...}'
        )
    return entries


def _read_mat(path: Path) -> dict[str, Any]:
    try:
        entries = io.loadmat(str(path), simplify_cells=True)
    except NotImplementedError:
        raise ValueError("version 7.3 is HDF5; in MATLAB, save it again with -v7") from None
    structs = [value for value in entries.values() if isinstance(value, dict) and "A" in value]
    if len(structs) == 1 and "A" not in entries:
        return entries | structs[0]
    return entries


def _read_npz(path: Path) -> dict[str, Any]:
    if not zipfile.is_zipfile(path):
        raise ValueError(
            "it is not an archive of named arrays; write it with numpy.savez(A=A, ...)"
        )
    with np.load(path, allow_pickle=False) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES // 10**6} MB")
        try:
            return {key: archive[key] if key in KEYS else True for key in archive.files}
        except ValueError as error:
            raise ValueError(
                f"{error}; save plain arrays, without None or sparse matrices"
            ) from None


def _is_empty(value: Any) -> bool:
    """Whether this is JSON's null or MATLAB's [], which both mean "not given"."""
    return (
        value is None or 0 in getattr(value, "shape", ()) or (isinstance(value, list) and not value)
    )


def _matrix(key: str, value: Any) -> np.ndarray:
    """Rows and columns come back flat: writers confuse them, and the sizes tell which is meant."""
    array = numbers(key, value)
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array


def _scalar(key: str, value: Any) -> float:
    if value is True:
        return value  # python-control's dt for an unknown period
    array = numbers(key, value)
    if array.size != 1:
        raise ProblemError(f"{key} must be one number, but it has shape {array.shape}.")
    number = array.item()
    return int(number) if number.is_integer() else number
