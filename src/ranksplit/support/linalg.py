"""Small dense algebra on the host, in 64-bit precision."""

import numpy as np
import scipy.linalg

from ranksplit.support.arrays import adjoint

# Singular values taken from a Gram matrix keep half their digits: about eight down to this ratio.
_GRAM_RANGE = 1e-4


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
    # Once turned, the rows are nearly orthogonal, so their Gram matrix resolves each at its own
    # size, and only a small square matrix needs a real SVD.
    turned = turn @ matrix
    gram = turned @ adjoint(turned)
    mix = orthonormal_mix(gram, np.finfo(float).eps)
    left, values, right = svd(gram @ mix)
    return adjoint(turn) @ left, values, (right @ adjoint(mix)) @ turned


def orthonormal_mix(gram: np.ndarray, eps: float) -> np.ndarray:
    """M such that the columns of P M are orthonormal, from P'P as computed at precision `eps`.

    Columns of P that depend on the others to within rounding are left out, so M may be narrow.
    """
    lengths = np.sqrt(gram.diagonal().real)
    if not lengths.any():
        return np.zeros((len(gram), 0), gram.dtype)
    lengths = np.where(lengths > 0, lengths, np.inf)
    pstrf, trtri = scipy.linalg.get_lapack_funcs(("pstrf", "trtri"), (gram,))
    factor, pivots, rank, _ = pstrf(gram / np.outer(lengths, lengths), tol=eps**0.7)
    mix = np.zeros((len(gram), rank), gram.dtype)
    mix[pivots[:rank] - 1] = np.triu(trtri(factor[:rank, :rank])[0])
    return mix / lengths[:, None]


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
