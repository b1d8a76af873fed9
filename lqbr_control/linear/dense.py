"""Dense linear algebra for compiled code, on C-ordered float64 matrices.

SciPy's BLAS and LAPACK are bound by symbol name: code holding their addresses is not cached.
"""

from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from lqbr_control.kernels.jit import compiled, compiled_allocating

PLAIN = ord("N")
TRANSPOSED = ord("T")
UPPER = ord("U")
# Below this many multiplications, a plain loop ends before BLAS has packed its operands.
TINY_PRODUCT = 100


def _bind(library: str, *names: str) -> None:
    for name in names:
        address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
        llvm.add_symbol(f"lqbr_{name}", address)


_bind("blas", "dgemm")
_bind("lapack", "dgebal", "dgees", "dgesv", "dpotrf")


@intrinsic(prefer_literal=True)
def fortran(_context: Any, name: Any, arguments: Any) -> Any:
    """Call a bound routine with a tuple of arguments, each by reference; letters go as `ord`."""
    if not isinstance(name, types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                stored = types.float64 if isinstance(kind, types.Float) else types.int32
                scalar = context.cast(builder, value, kind, stored)
                pointer = cgutils.alloca_once_value(builder, scalar)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        symbol = f"lqbr_{name.literal_value}"
        builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), pointers)
        return context.get_dummy_value()

    return types.void(name, arguments), generate


@compiled
def multiply(
    out: np.ndarray,
    keep: float,
    scale: float,
    a: np.ndarray,
    transpose_a: bool,
    b: np.ndarray,
    transpose_b: bool,
) -> None:
    """out = keep out + scale a b, with a and b transposed if asked. `keep` is 0 or 1."""
    rows, columns = out.shape
    depth = a.shape[0] if transpose_a else a.shape[1]
    if rows * columns * depth > TINY_PRODUCT:
        # Fortran sees every matrix transposed, so it forms b' a'.
        op_a = TRANSPOSED if transpose_a else PLAIN
        op_b = TRANSPOSED if transpose_b else PLAIN
        fortran(
            "dgemm",
            (op_b, op_a, columns, rows, depth, scale, b, b.shape[1], a, a.shape[1],
             keep, out, columns),
        )  # fmt: skip
        return
    for i in range(rows):
        for j in range(columns):
            total = 0.0
            for k in range(depth):
                total += (a[k, i] if transpose_a else a[i, k]) * (
                    b[j, k] if transpose_b else b[k, j]
                )
            out[i, j] = scale * total + (out[i, j] if keep else 0.0)


# An explicit signature keeps Numba from compiling one copy for each literal flag.
_MATRIX = types.float64[:, ::1]
multiply.compile((_MATRIX, types.float64, types.float64, *(_MATRIX, types.boolean) * 2))  # type: ignore[attr-defined]
multiply.disable_compile()  # type: ignore[attr-defined]


@compiled
def inner(a: np.ndarray, b: np.ndarray) -> float:
    """tr(a' b)."""
    total = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total += a[i, j] * b[i, j]
    return total


@compiled
def assign(out: np.ndarray, scale: float, a: np.ndarray) -> None:
    """out = scale a."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = scale * a[i, j]


@compiled
def add(out: np.ndarray, scale: float, a: np.ndarray) -> None:
    """out += scale a."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] += scale * a[i, j]


@compiled_allocating
def cholesky(matrix: np.ndarray) -> bool:
    """Overwrite the lower triangle with L, where L L' = matrix; false if that is not definite."""
    size = matrix.shape[0]
    info = np.empty(1, np.int32)
    fortran("dpotrf", (UPPER, size, matrix, size, info))
    return info[0] == 0


@compiled
def solve_rows(factor: np.ndarray, rows: np.ndarray) -> None:
    """Overwrite each row r with inv(L L') r, given `cholesky`'s factor L."""
    size = factor.shape[0]
    for r in range(rows.shape[0]):
        for i in range(size):
            total = rows[r, i]
            for k in range(i):
                total -= factor[i, k] * rows[r, k]
            rows[r, i] = total / factor[i, i]
        for i in range(size - 1, -1, -1):
            solved = rows[r, i] / factor[i, i]
            rows[r, i] = solved
            for k in range(i):
                rows[r, k] -= factor[i, k] * solved
