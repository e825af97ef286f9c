"""The means and covariances of many small Gaussians, for which LAPACK's overhead is too great.

Symmetric matrices are packed: one column a matrix, holding its upper triangle row by row. That
halves every product with them, and lets inner loops run across matrices.
"""

import functools

import numpy as np

from ranksplit.support.jit import jit

LANES = 64
"""Matrices side by side: a whole number of vectors. Fewer take as long as this many."""


class Packing:
    """Entry t of a packed matrix is at (`rows[t]`, `columns[t]`); `places` is the way back."""

    def __init__(self, size: int) -> None:
        self.rows, self.columns = np.triu_indices(size)
        self.places = np.empty((size, size), np.intp)
        self.places[self.rows, self.columns] = np.arange(len(self.rows))
        self.places[self.columns, self.rows] = np.arange(len(self.rows))
        self.counts = 1.0 + (self.rows != self.columns)  # Times that each entry occurs.

    def pack(self, stack: np.ndarray) -> np.ndarray:
        """From (n, k, k)."""
        return stack.T[self.rows, self.columns]

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        return packed.T.take(self.places, axis=-1)

    def outer(self, vectors: np.ndarray) -> np.ndarray:
        """Each column times itself."""
        return vectors[self.rows] * vectors[self.columns]


packing = functools.cache(Packing)


def solve_gaussians(packed: np.ndarray, size: int, *, about_zero: bool) -> None:
    """Turn each [[*, b'], [b, A]] into [[1, m'], [m, C]], where C = inv(A) and m = C b.

    With `about_zero`, C + m m' takes the place of C, which makes it the second moment of (1, x).
    """
    work, spare = np.empty((len(packed), LANES)), np.empty((2, size, LANES))
    _solve(packed, packing(size).places, float(about_zero), work, spare[0], spare[1])


@jit
def _solve(
    packed: np.ndarray,
    places: np.ndarray,
    outer: float,
    work: np.ndarray,
    pivot: np.ndarray,
    ratio: np.ndarray,
) -> None:
    """The symmetric sweep operator, on every pivot but the first."""
    size, width = len(places), work.shape[1]  # With a constant width, loops are not vectorised.
    for first in range(0, packed.shape[1], width):
        lanes, start = min(width, packed.shape[1] - first), np.uint64(first)
        for t in range(len(work)):
            for lane in range(width):
                work[t, lane] = packed[t, first + min(lane, lanes - 1)]
        for p in range(1, size):
            own = places[p, p]
            for i in range(size):
                t = places[i, p]
                for lane in range(width):
                    pivot[i, lane] = work[t, lane]
                for lane in range(width):
                    ratio[i, lane] = pivot[i, lane] / work[own, lane]
            t = 0
            for i in range(size):
                for j in range(i, size):
                    for lane in range(width):
                        work[t, lane] -= ratio[i, lane] * pivot[j, lane]
                    t += 1
            for i in range(size):
                t = places[i, p]
                for lane in range(width):
                    work[t, lane] = ratio[i, lane]
            for lane in range(width):
                work[own, lane] = -1.0 / pivot[p, lane]
        for i in range(size):
            for lane in range(lanes):
                packed[i, start + np.uint64(lane)] = work[i, lane] if i else 1.0
        for i in range(1, size):
            for j in range(i, size):
                t = places[i, j]
                for lane in range(lanes):
                    moment = outer * work[i, lane] * work[j, lane] - work[t, lane]
                    packed[t, start + np.uint64(lane)] = moment
