"""Quantiles of arrays with gaps, in any array library. One sort beats `np.nanquantile` by far."""

import numpy as np

from ranksplit.support.arrays import Array, count_true, is_complex, namespace


def quantiles(values: Array, *shares: float, axis: int = 0, nearest: bool = False) -> Array:
    """One quantile along `axis` for each share, skipping NaN; NaN where there is nothing else.

    Each is one of the values: the one below its place, or with `nearest` the nearer one.
    """
    xp, axis = namespace(values), axis % values.ndim
    ordered = xp.sort(values, axis=axis, stable=False)  # NaN goes last.
    rounded, lead = round if nearest else int, (slice(None),) * axis
    if not xp.any(xp.isnan(ordered[(*lead, -1, ...)])):
        places = [rounded((values.shape[axis] - 1) * share) for share in shares]
        return xp.stack([ordered[(*lead, place, ...)] for place in places])
    known = xp.expand_dims(count_true(ordered == ordered, axis), axis=axis)
    last = xp.astype(xp.where(known > 0, known - 1, 0), xp.float64)
    places = [xp.round(last * share) if nearest else last * share for share in shares]
    picked = (xp.take_along_axis(ordered, xp.astype(at, xp.int64), axis=axis) for at in places)
    return xp.stack([part[(*lead, 0, ...)] for part in picked])


def column_quantiles(table: np.ndarray, *shares: float, nearest: bool = False) -> np.ndarray:
    """Each column's quantiles, one row for each share. An empty column gives 0."""
    return np.nan_to_num(quantiles(np.asfortranarray(table), *shares, nearest=nearest))


def row_quantiles(values: Array, *shares: float) -> Array:
    """The quantiles of each row's finite entries, one row for each share. An empty row gives 0."""
    xp = namespace(values)
    infinite = xp.isinf(values)
    values = xp.where(infinite, xp.nan, values) if xp.any(infinite) else values
    found = quantiles(values, *shares, axis=1)
    return xp.where(xp.isnan(found), 0.0, found)


def row_medians(values: Array) -> Array:
    """The lower median of each row's finite entries; of complex ones, part by part."""
    xp = namespace(values)
    if is_complex(values):
        parts = [row_medians(part) for part in (xp.real(values), xp.imag(values))]
        return xp.astype(parts[0], values.dtype) + 1j * xp.astype(parts[1], values.dtype)
    return row_quantiles(values, 0.5)[0, :]


def median(values: np.ndarray) -> float:
    """The median of a few numbers, in a fifth of the time that `np.median` takes to start."""
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
