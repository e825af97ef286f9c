"""Checks on what callers pass in, and its conversion to the two forms that the models take."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ranksplit.support.errors import InputError

_MOST_STORED = 2**31 - 1  # Ratings are indexed by 32-bit integers.
_LONGEST_SIDE = 200_000_000


def as_table(table: ArrayLike) -> np.ndarray:
    """A private float copy of a dense table, with NaN at its masked entries."""
    values = _real(np.ma.getdata(table) if np.ma.isMaskedArray(table) else table)
    if values.ndim != 2:
        hint = " For one series, pass X[:, None]." if values.ndim == 1 else ""
        raise InputError(f"X must have rows and columns, but its shape is {values.shape}.{hint}")
    if np.ma.isMaskedArray(table):
        values[np.ma.getmaskarray(table)] = np.nan
    _check(values, lambda index: divmod(index, values.shape[1]))
    return values


def as_ratings(matrix: Any) -> sp.csr_array:
    """A private canonical copy of a sparse matrix's stored entries."""
    if matrix.ndim != 2:
        raise InputError(f"X must have rows and columns, but its shape is {matrix.shape}.")
    if (
        matrix.format == "csr"
        and matrix.has_canonical_format
        and _is_within_limits(matrix.nnz, matrix.shape)
    ):
        values = _real(matrix.data)
        if len(values) and np.isfinite(values).all():
            places = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
            return sp.csr_array((values, *places), matrix.shape)
    listed = matrix.tocoo(copy=False)
    return gather_ratings(listed.row, listed.col, listed.data, matrix.shape)


def gather_ratings(
    rows: np.ndarray, cols: np.ndarray, ratings: ArrayLike, shape: tuple[int, int]
) -> sp.csr_array:
    """Triples as a sparse array. Zeros count, NaN does not, and repeats are averaged."""
    values = _real(ratings)
    if not rows.shape == cols.shape == values.shape:
        raise InputError(
            f"There are {rows.size:,} users, {cols.size:,} items and {values.size:,} ratings; "
            "give one of each for every rating."
        )
    if not _is_within_limits(len(values), shape):
        raise InputError(
            f"The limits are {_MOST_STORED:,} ratings and {_LONGEST_SIDE:,} rows or columns. If "
            "the positions are really ids, pass them to complete_ratings."
        )
    _check(values, lambda index: (rows[index], cols[index]))
    if (gaps := np.isnan(values)).any():
        rows, cols, values = rows[~gaps], cols[~gaps], values[~gaps]
    places = rows.astype(np.int32, copy=False), cols.astype(np.int32, copy=False)
    observed = sp.csr_array((values, places), shape)
    if observed.nnz < len(values):  # SciPy has added up the repeats.
        observed.data /= sp.csr_array((np.ones_like(values), places), shape).data
    return observed


def _is_within_limits(count: int, shape: tuple[int, int]) -> bool:
    return count <= _MOST_STORED and max(shape) <= _LONGEST_SIDE


def _real(values: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(np.float32 if array.dtype == np.float32 else float, order="C")
    except TypeError, ValueError:
        pass
    raise InputError("The entries must be real numbers in main memory, in rows of one length.")


def _check(values: np.ndarray, place: Any) -> None:
    if np.isinf(values).any():
        row, column = place(int(np.isinf(values).argmax()))
        raise InputError(f"Row {row}, column {column} is infinite; mark it as missing with NaN.")
    if np.isnan(values).all():
        raise InputError("No entry is observed, so there is nothing to learn from.")
