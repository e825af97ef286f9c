"""Quantiles of NumPy arrays with gaps. One sort beats `np.nanquantile` by far."""

import numpy as np


def quantiles(
    values: np.ndarray, *shares: float, axis: int = 0, nearest: bool = False
) -> np.ndarray:
    """One quantile along `axis` for each share, skipping NaN; NaN where there is nothing else.

    Each is one of the values: the one below its place, or with `nearest` the nearer one.
    """
    ordered = np.sort(values, axis=axis)
    last = np.maximum((ordered == ordered).sum(axis=axis, keepdims=True) - 1, 0)
    places = (np.rint(last * share) if nearest else last * share for share in shares)
    picked = [np.take_along_axis(ordered, at.astype(np.intp), axis) for at in places]
    return np.array([part.squeeze(axis) for part in picked])


def column_quantiles(table: np.ndarray, *shares: float, nearest: bool = False) -> np.ndarray:
    """Each column's quantiles, one row for each share. An empty column gives 0."""
    return np.nan_to_num(quantiles(np.asfortranarray(table), *shares, nearest=nearest))
