"""Scores of an estimate against the truth."""

import numpy as np
from numpy.typing import ArrayLike

from ranksplit.support.arrays import to_host
from ranksplit.support.errors import InputError


def relative_error(estimate: ArrayLike, truth: ArrayLike) -> float:
    """||estimate - truth|| / ||truth|| in the Frobenius norm, at any scale of data."""
    a, b = _pair(estimate, truth)
    unit = np.float64(np.abs(b).max(initial=0))
    if unit == 0:
        return float("inf") if a.any() else 0.0
    return float(np.linalg.norm(a / unit - b / unit) / np.linalg.norm(b / unit))


def support_precision(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The share of the estimate's non-zero entries that are truly non-zero (1 if it has none)."""
    hits, found, _ = _counts(estimate, truth)
    return hits / found if found else 1.0


def support_recall(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The share of the truly non-zero entries that the estimate has (1 if there are none)."""
    hits, _, planted = _counts(estimate, truth)
    return hits / planted if planted else 1.0


def f_measure(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The harmonic mean of support precision and recall."""
    hits, found, planted = _counts(estimate, truth)
    return 2 * hits / (found + planted) if found + planted else 1.0


def _pair(estimate: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    a, b = to_host(estimate), to_host(truth)
    if a.shape != b.shape:
        raise InputError(f"The estimate has shape {a.shape}, but the truth has {b.shape}.")
    return a, b


def _counts(estimate: ArrayLike, truth: ArrayLike) -> tuple[int, int, int]:
    found, planted = (values != 0 for values in _pair(estimate, truth))
    return int((found & planted).sum()), int(found.sum()), int(planted.sum())
