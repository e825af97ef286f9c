"""Users' arrays: the numbers to analyse, and results in the input's form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranksplit.support.errors import InputError


class Source:
    """An array, all of whose columns are measurements. Frames override what differs.

    A `lent` array stays as it is while the result is in use, so `cleaned` is made only if read.
    """

    lent = False

    def __init__(self, table: Any, names: Sequence[Any] | None, *, lent: bool = False) -> None:
        try:
            array = np.asanyarray(table)
            if array.dtype.kind not in "biufO":
                raise TypeError
            array = array.astype(np.float32 if array.dtype == np.float32 else float, copy=False)
        except TypeError, ValueError:
            raise InputError(
                "The table is not a dense array of real numbers in main memory; pass one, or a "
                "pandas or Polars frame, whose text and time columns are carried along."
            ) from None
        if array.ndim not in (1, 2):
            raise InputError(f"The table has {array.ndim} dimensions; give rows by columns.")
        self.single = array.ndim == 1
        self.array = np.asarray(np.ma.filled(array[:, None] if self.single else array, np.nan))
        self.n_rows, width = self.array.shape
        self.named, self.lent = names is not None, lent
        self.names = list(range(width) if names is None else names)
        if len(self.names) != width:
            raise InputError(f"There are {len(self.names)} names for {width} columns.")

    def roles(self) -> list[str]:
        return ["analysed"] * len(self.names)

    def is_series(self, roles: list[str]) -> bool:
        return "time" in roles

    def time_order(self) -> np.ndarray | None:
        """The rows in order of time, or None if they are in it already."""
        return None

    def values(self, places: list[int]) -> np.ndarray:
        return self.array if places == list(range(len(self.names))) else self.array[:, places]

    def cells(self, values: np.ndarray, places: list[int]) -> Any:
        """`values` in the columns at `places`, and zeros in the others."""
        return self._shaped(self._placed(values, places, np.zeros))

    def over_input(self, values: np.ndarray, places: list[int], changed: np.ndarray | None) -> Any:
        """`values` in the columns at `places`, where `changed` if given, and else the input."""
        return self._shaped(self._placed(values, places, lambda *_: self.array.copy()))

    def by_row(self, values: np.ndarray, name: str) -> Any:
        return values

    def by_column(self, values: np.ndarray) -> Any:
        return values

    def _placed(self, values: np.ndarray, places: list[int], blank: Any) -> np.ndarray:
        if places == list(range(len(self.names))):
            return values
        whole = blank((self.n_rows, len(self.names)), values.dtype)
        whole[:, places] = values
        return whole

    def _shaped(self, values: np.ndarray) -> Any:
        return values[:, 0] if self.single else values
