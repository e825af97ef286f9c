"""The names of a matrix's rows or columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ranksplit.support.errors import InputError

_SPARSEST = 32  # Numbers an id. Denser ids are looked up in a table, and not searched for.


@dataclass(frozen=True)
class Ids:
    """`count` positions, which are their own ids unless there are `names` (numbers or text)."""

    what: str
    count: int
    names: np.ndarray | None = None

    @classmethod
    def collect(cls, what: str, ids: ArrayLike) -> tuple[Self, np.ndarray]:
        """The distinct ids in sorted order, and each given id's position among them."""
        import polars as pl

        if not (isinstance(ids, pl.Series) and ids.dtype == pl.String and not ids.has_nulls()):
            ids = _plain(what, ids)
            if ids.ndim != 1:
                raise InputError(f"The {what}s must be a flat list, not of shape {ids.shape}.")
        # Polars finds distinct values by hashing, which on text is many times faster than a sort.
        series = pl.Series(ids)
        names = series.unique().sort()
        found = cls(what, len(names), _plain(what, names))
        if found._table is not None:
            return found, found.positions(ids)
        positions = series.replace_strict(names, pl.Series(np.arange(len(names), dtype=np.int32)))
        return found, positions.to_numpy()

    def positions(self, ids: ArrayLike) -> np.ndarray:
        """Each id's position, or -1 for one that is unknown."""
        given = _plain(self.what, ids)
        if not given.size:
            return np.empty(given.shape, np.intp)
        if self.names is None:
            whole = given.dtype.kind in "iu" or (given.dtype.kind == "f" and not (given % 1).any())
            if not whole or given.min() < 0:
                raise InputError(f"The {self.what}s must be positions: whole numbers from 0.")
            if given.max() < self.count:
                return given.astype(np.intp, copy=False)
            positions = np.minimum(given, np.int64(self.count)).astype(np.intp)
            return np.where(positions < self.count, positions, -1)
        if given.dtype.kind == "i" and (table := self._table) is not None:
            return np.where(given < 0, -1, table.take(given, mode="clip"))
        names = self.names
        if (given.dtype.kind == "U") != (names.dtype.kind == "U"):
            given, names = given.astype(str), names.astype(str)
        order = self._order if names is self.names else np.argsort(names)
        nearest = order[names.searchsorted(given, sorter=order).clip(max=self.count - 1)]
        return np.where(names[nearest] == given, nearest, -1)

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.names is None else self.names[positions]

    @cached_property
    def _table(self) -> np.ndarray | None:
        """For small whole ids, each number's position; the last entry stands for all beyond."""
        names = self.names
        if names is None or names.dtype.kind != "i" or not names.size:
            return None
        if names.min() < 0 or names.max() > _SPARSEST * self.count:
            return None
        table = np.full(int(names.max()) + 2, -1, np.int32)
        table[names] = np.arange(self.count)
        return table

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self[np.arange(self.count)], kind="stable")


def _plain(what: str, ids: ArrayLike) -> np.ndarray:
    """Ids as an array of numbers or of text."""
    given = np.asarray(ids)
    if given.dtype.kind == "O":
        listed = given.ravel().tolist()
        if all(isinstance(one, str | int | np.integer) for one in listed):
            given = np.array(listed).reshape(given.shape)
        else:
            raise InputError(f"Every {what} must be a whole number or text, and none be missing.")
    if given.dtype.kind == "f" and np.isnan(given).any():
        raise InputError(f"Some {what}s are missing (NaN); drop those rows.")
    return given if given.dtype.kind in "biufU" else given.astype(str)
