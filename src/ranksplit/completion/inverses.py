"""Inverses of many small matrices, for which LAPACK's overhead outweighs its work."""

import numpy as np

from ranksplit.support.jit import jit

_LANES = 48  # Matrices side by side; not a power of two, which would crowd a few cache sets.
_LARGEST = 72  # Beyond this size LAPACK is faster.


def invert(stack: np.ndarray) -> np.ndarray:
    """The inverses of symmetric positive definite matrices, (n, k, k)."""
    size = stack.shape[1]
    if size > _LARGEST:
        return np.linalg.inv(stack)
    inverses = np.empty_like(stack)
    work = np.empty((size, size, _LANES)), np.empty((size, _LANES)), np.empty((size, _LANES))
    _invert(np.ascontiguousarray(stack), *work, inverses)
    return inverses


@jit
def _invert(
    stack: np.ndarray, work: np.ndarray, pivot: np.ndarray, ratio: np.ndarray, inverses: np.ndarray
) -> None:
    """The symmetric sweep operator on the lower triangle; inner loops run across matrices."""
    size = stack.shape[1]
    for first in range(0, len(stack), _LANES):
        lanes = min(_LANES, len(stack) - first)
        for lane in range(lanes):
            matrix = stack[first + lane]
            for i in range(size):
                for j in range(i + 1):
                    work[i, j, lane] = matrix[i, j]
        for p in range(size):
            for i in range(size):
                high, low = max(i, p), min(i, p)
                for lane in range(lanes):
                    pivot[i, lane] = work[high, low, lane]
                for lane in range(lanes):
                    ratio[i, lane] = pivot[i, lane] / work[p, p, lane]
            for i in range(size):
                for j in range(i + 1):
                    for lane in range(lanes):
                        work[i, j, lane] -= ratio[i, lane] * pivot[j, lane]
            for i in range(size):
                high, low = max(i, p), min(i, p)
                for lane in range(lanes):
                    work[high, low, lane] = ratio[i, lane]
            for lane in range(lanes):
                work[p, p, lane] = -1.0 / pivot[p, lane]
        for lane in range(lanes):
            matrix = inverses[first + lane]
            for i in range(size):
                for j in range(i + 1):
                    matrix[i, j] = matrix[j, i] = -work[i, j, lane]
