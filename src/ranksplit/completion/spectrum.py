"""Bases for factors: a rough truncated SVD to start a fit from, and changes of basis."""

from typing import Any

import numpy as np

_SPARE = 4  # Extra vectors, which sharpen the last ones that are kept.
_POWER_STEPS = 2


def leading_directions(matrix: Any, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` singular values and right vectors (columns) of a dense or sparse matrix."""
    count = min(count, *matrix.shape)
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], count + _SPARE))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis.astype(matrix.dtype)))[0]
    image = (matrix @ basis.astype(matrix.dtype)).astype(float)
    squares, turn = np.linalg.eigh(image.T @ image)
    return np.sqrt(np.maximum(squares[::-1][:count], 0)), basis @ turn[:, ::-1][:, :count]


def keeping_first(count: int, turn: np.ndarray) -> np.ndarray:
    """A change of basis that leaves the first `count` columns alone, and `turn`s the others."""
    whole = np.eye(count + len(turn), count + turn.shape[1])
    whole[count:, count:] = turn
    return whole
