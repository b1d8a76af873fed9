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
MIN_DENSITY = 1 / 3  # of the nonzeros in an outer product that is worth computing whole

Multiply = Callable[[Port, ca.SX], ca.SX]  # `unrolled`, or an instance of `Products`


def unrolled(left: Port, right: ca.SX) -> ca.SX:
    """The plain product, for an expression that is used outside a kernel."""
    return left.expression @ right


class Product(NamedTuple):
    """One product that a kernel is to compute in loops."""

    left: Port
    right: Port
    result: Port  # symbols that stand for its entries


class Products:
    """A function that multiplies as `@` does, but leaves the large products to loops.

    Pass it to the `Kernel` whose outputs hold the results.
    """

    def __init__(self) -> None:
        self.looped: list[Product] = []

    def __call__(self, left: Port, right: ca.SX) -> ca.SX:
        """`left` is shared() if it is the same in every lane, and otherwise lanes()."""
        matrix = left.expression
        # The product is a sum of outer products, one per inner index. Only the dense ones loop.
        multiplications = np.diff(matrix.colind()) * np.diff(right.T.colind())
        is_dense = multiplications >= MIN_DENSITY * (matrix.size1() * right.size2())
        if multiplications[is_dense].sum() < MIN_LOOPED:
            return matrix @ right
        dense = np.flatnonzero(is_dense).tolist()
        sparse = np.flatnonzero(~is_dense).tolist()
        result = ca.SX.sym("product", matrix.size1(), right.size2())
        factor = Port(ca.densify(matrix[:, dense]), left.layout)
        self.looped.append(Product(factor, lanes(ca.densify(right[dense, :])), lanes(result)))
        return result + matrix[:, sparse] @ right[sparse, :]
