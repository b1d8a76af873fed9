"""Matrix products that a kernel computes in loops once they are large.

Unrolled, a product's code grows with the cube of its size, and then runs no faster than it can be
fetched from the outer caches.
"""

from collections.abc import Callable
from typing import NamedTuple

import casadi as ca
import numpy as np

from lqbr_control.kernels.ports import Port, lanes

MIN_LOOPED = 1500  # multiplications; below that, unrolling wins by skipping every zero
MIN_DENSITY = 1 / 3


Multiply = Callable[[Port, ca.SX], ca.SX]


def unrolled(left: Port, right: ca.SX) -> ca.SX:
    """For an expression that is to stand by itself."""
    return left.expression @ right


class Product(NamedTuple):
    left: Port
    right: Port
    result: Port  # symbols


class Products:
    """Multiplies as `@` does. Pass it to the Kernel whose outputs hold the results."""

    def __init__(self) -> None:
        self.looped: list[Product] = []

    def __call__(self, left: Port, right: ca.SX) -> ca.SX:
        """`left` is shared() if it is the same in every lane, and otherwise lanes()."""
        matrix = left.expression
        size = matrix.size1() * right.size2()
        work = np.diff(matrix.colind()) * np.diff(right.T.colind())  # for each inner index
        is_dense = work >= MIN_DENSITY * size
        if work[is_dense].sum() < MIN_LOOPED:
            return matrix @ right
        dense, sparse = (np.flatnonzero(which).tolist() for which in (is_dense, ~is_dense))
        result = ca.SX.sym("product", matrix.size1(), right.size2())
        factor = Port(ca.densify(matrix[:, dense]), left.layout)
        self.looped.append(Product(factor, lanes(ca.densify(right[dense, :])), lanes(result)))
        return result + matrix[:, sparse] @ right[sparse, :]
