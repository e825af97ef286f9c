"""Small dense algebra on the host, in 64-bit precision."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from ranksplit.support.arrays import adjoint

# Singular values taken from a Gram matrix keep half their digits: about eight down to this ratio.
_GRAM_RANGE = 1e-4


@functools.cache
def _lapack(name: str, dtype: np.dtype) -> Callable[..., Any]:
    """A bare LAPACK routine. On small matrices, its wrappers take longer than it does."""
    return scipy.linalg.get_lapack_funcs(name, dtype=dtype)


def svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A thin SVD by gesvd, since LAPACK's default gesdd fails on some harmless matrices."""
    return scipy.linalg.svd(matrix, full_matrices=False, check_finite=False, lapack_driver="gesvd")


def gram_spectrum(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Singular values (largest first) and right singular vectors (as rows) of A, from A'A."""
    squares, vectors = np.linalg.eigh(gram)
    return np.sqrt(np.maximum(squares[::-1], 0)), np.ascontiguousarray(adjoint(vectors)[::-1])


def wide_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The SVD of a matrix with few rows: by its Gram matrix where that loses nothing."""
    values, turn = gram_spectrum(matrix @ adjoint(matrix))
    if not len(values) or values[-1] > _GRAM_RANGE * values[0]:
        return adjoint(turn), values, (turn / values[:, None]) @ matrix
    right, values, left = svd(adjoint(matrix))
    return adjoint(left), values, adjoint(right)


def orthonormal_mix(gram: np.ndarray, eps: float) -> np.ndarray:
    """M such that the columns of P M are orthonormal, from P'P as computed at precision `eps`.

    M is triangular, so rounding in later columns cannot disturb the leading ones. It skips columns
    of zeros, and ends before the first that depends on earlier ones, so it may be narrow.
    """
    lengths = np.sqrt(gram.diagonal().real)
    used = lengths.nonzero()[0]
    if not len(used):
        return np.zeros((len(gram), 0), gram.dtype)
    if len(used) < len(gram):
        return np.eye(len(gram))[:, used] @ orthonormal_mix(gram[np.ix_(used, used)], eps)
    factor, failed_at = _lapack("potrf", gram.dtype)(gram / lengths / lengths[:, None])
    pivots = factor.diagonal().real[: failed_at - 1 if failed_at else None].tolist()
    rank = next((at for at, pivot in enumerate(pivots) if pivot < eps**0.3), len(pivots))
    mix = np.zeros((len(gram), rank), gram.dtype)
    mix[:rank] = _lapack("trtri", gram.dtype)(factor[:rank, :rank])[0] / lengths[:rank, None]
    return mix


def orthonormal_rows(matrix: np.ndarray) -> np.ndarray:
    """Orthonormal rows, the first j of which span the first j of `matrix`, for every j."""
    return np.ascontiguousarray(adjoint(np.linalg.qr(adjoint(matrix))[0]))


def with_random_rows(basis: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The first `size` orthonormal rows of `basis`, made up with random ones if it has too few."""
    if len(basis) >= size:
        return basis[:size]
    fresh = rng.standard_normal((size - len(basis), basis.shape[1])).astype(basis.dtype)
    for _ in range(2):  # One pass leaves errors that a large singular value would magnify.
        fresh -= (fresh @ adjoint(basis)) @ basis
        fresh = adjoint(orthonormal_mix(fresh @ adjoint(fresh), np.finfo(float).eps)) @ fresh
    return np.vstack([basis, fresh])


def leading_factors(matrix: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Two factors whose product is close to `matrix` at that rank, and equal if it has no more."""
    unit = np.abs(matrix).max() or 1.0
    right = np.random.default_rng(0).standard_normal((rank, matrix.shape[1]))
    for _ in range(3):
        right = orthonormal_rows(orthonormal_rows(right @ adjoint(matrix) / unit) @ matrix / unit)
    return matrix @ adjoint(right), right
