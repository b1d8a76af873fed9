"""A matrix stored as rows of vectors, for kernels whose lanes run across columns.

A product A B is then sum_k A[i, k] * (row k of B). A is read as scalars, which are the same in
every lane. B is read as tiles, each W entries of one row, which CasADi sees as one symbol.
"""

import casadi as ca
import numpy as np

from lqbr_control.kernels.kernel import padded
from lqbr_control.kernels.ports import Port, lanes, shared


class Tiled:
    """A matrix whose memory can be read as scalars or as tiles. Only `stored` tiles take room."""

    def __init__(self, stored: np.ndarray, width: int) -> None:
        self.stored, self.width = stored, width  # (rows, tiles per row) bool
        self._tiles = ca.SX.sym("tile", int(stored.sum()))
        self._scalars = ca.SX.sym("entry", int(stored.sum()) * width)
        self.tiles = _scattered(self._tiles, stored)
        self.scalars = _scattered(self._scalars, stored.repeat(width, axis=1))

    @classmethod
    def dense(cls, rows: int, columns: int, width: int) -> "Tiled":
        return cls(np.ones((rows, padded(columns, width) // width), bool), width)

    @classmethod
    def fitting(cls, matrix: ca.SX, width: int) -> "Tiled":
        """Storage for the tiles of `matrix` that are not structurally zero."""
        pattern = ca.DM(widened(matrix, width).sparsity(), 1).full()
        return cls(pattern.reshape(matrix.size1(), -1, width).any(axis=2), width)

    @property
    def ports(self) -> list[Port]:
        """The scalars' port and the tiles'. Pass the same buffer for both."""
        return [shared(self._scalars), lanes(self._tiles)]

    def pack(self, matrix: ca.SX) -> ca.SX:
        """The entries of `matrix` in storage order."""
        places = np.flatnonzero(self.stored.repeat(self.width, axis=1))
        return ca.vec(widened(matrix, self.width).T)[places.tolist()]

    def scalars_of(self, matrix: ca.SX) -> ca.SX:
        """The stored `matrix` as scalars, with its constants left in so that they fold away."""
        result = ca.SX(*matrix.shape)
        for i, j in zip(*matrix.sparsity().get_triplet(), strict=True):
            result[i, j] = matrix[i, j] if matrix[i, j].is_constant() else self.scalars[i, j]
        return result


def widened(matrix: ca.SX, width: int) -> ca.SX:
    """`matrix` with zero columns up to a whole number of tiles."""
    spare = padded(matrix.size2(), width) - matrix.size2()
    return ca.horzcat(matrix, ca.SX(matrix.size1(), spare))


def lower_tiles(tiles: ca.SX, width: int) -> ca.SX:
    """Of [gradient, symmetric matrix], the tiles that reach the gradient or the lower triangle."""
    row, tile = np.indices(tiles.shape)
    return ca.project(tiles, ca.sparsify(ca.DM(1.0 * (tile * width <= row + 1))).sparsity())


def _scattered(symbols: ca.SX, where: np.ndarray) -> ca.SX:
    """A sparse matrix that holds `symbols` at the true places, by rows."""
    return ca.SX(ca.sparsify(ca.DM(1.0 * where.T)).sparsity(), symbols).T
