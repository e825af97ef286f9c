"""The principal directions of a set of rows, by the cheapest route for its shape."""

import numpy as np

# A table whose short side is this many times the directions wanted is sketched, with a few spare.
SKETCH_FROM, SPARE = 2.5, 16


def principal_axes(Y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean squares along their first principal directions, and those directions.

    A direction that only rounding supports comes as zeros.
    """
    n_rows, width = Y.shape
    if min(n_rows, width) > SKETCH_FROM * (count + SPARE):
        # A randomised range finder: its cost is linear in the table, where eigh's is cubic.
        sketch = np.random.default_rng(0).standard_normal((count + SPARE, width), Y.dtype)
        for _ in range(2):
            sketch = _wide_axes(sketch @ Y.T, len(sketch))[1] @ Y
        Y = sketch
    squares, axes = _eigen(Y.T @ Y, count) if len(Y) >= width else _wide_axes(Y, count)
    return squares / n_rows, axes


def _eigen(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    return np.maximum(values[::-1][:count], 1e-300), vectors[:, ::-1].T[:count]


def _wide_axes(Y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The same from the rows' products with each other, which costs far less than a QR."""
    squares, mixes = _eigen(Y @ Y.T, count)
    real = squares > max(np.finfo(Y.dtype).eps * 10 * squares[0], 1e-300)
    return squares, (mixes * (real / np.sqrt(squares))[:, None]).astype(Y.dtype) @ Y
