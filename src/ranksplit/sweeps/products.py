"""The three thin matrix products of a sweep.

OpenBLAS multiplies without first packing its operands when a product is small, which for thin
factors is nearly twice as fast. So a NumPy tile is multiplied as a batch of slabs of that size.
"""

import numpy as np

from ranksplit.kernels.rules import SMALL_PRODUCT
from ranksplit.support.arrays import Array, adjoint

ROW_MULTIPLE = 32
"""Tiles whose height is a multiple of this divide into slabs."""


def tall_product(left: Array, right: Array, out: np.ndarray | None = None) -> Array:
    """`left @ right` for a tall `left`, into `out` if that is given."""
    if not isinstance(left, np.ndarray):
        return left @ right
    if out is None:
        out = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    if left.shape[1] == 1:  # NumPy's matmul takes a slow path for an outer product.
        return np.multiply(left, right, out=out)
    count = _slab_count(len(left), right.size, ROW_MULTIPLE)
    np.matmul(_slabs(left, count), right, out=_slabs(out, count))
    return out


def inner_product(thin: Array, tile: Array) -> Array:
    """`thin' @ tile`, summing over their rows."""
    if not isinstance(tile, np.ndarray):
        return adjoint(thin) @ tile
    # Each slab leaves a product to add up, which pays only if the slab is much taller than that.
    count = _slab_count(len(tile), thin.shape[1] * tile.shape[1], 4 * thin.shape[1])
    if count == 1:
        return adjoint(thin) @ tile
    return (adjoint(_slabs(thin, count)) @ _slabs(tile, count)).sum(axis=0)


def _slab_count(rows: int, work_per_row: int, least_rows: int) -> int:
    for count in (1, 2, 4, 8, 16, ROW_MULTIPLE):
        if rows % count == 0 and least_rows <= rows // count <= SMALL_PRODUCT / max(
            work_per_row, 1
        ):
            return count
    return 1


def _slabs(array: np.ndarray, count: int) -> np.ndarray:
    return array.reshape(count, len(array) // count, array.shape[1])
