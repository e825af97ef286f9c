"""Users' arrays and frames: the numbers to analyse, and results in the input's form."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ranksplit.anomalies.roles import number_role, text_role
from ranksplit.support.errors import InputError

_DATE_OR_CLOCK = re.compile(r"\s*(\d{1,4}([-/.])\d\d?\2\d{1,4}(\D|$)|\d\d?:\d\d)")
# Text is judged by this many of its first cells.
_GLANCE = 100


def open_table(table: Any, names: Sequence[Any] | None) -> "Source":
    """Wrap an array, or a pandas or Polars frame or series."""
    for library, kind in (("pandas", _Pandas), ("polars", _Polars)):
        module = sys.modules.get(library)
        if module and isinstance(table, module.DataFrame | module.Series):
            if names is not None:
                raise InputError("names is for arrays; a frame has its own, so leave it out.")
            return kind(table, isinstance(table, module.Series))
    return Source(table, names)


class Source:
    """An array, all of whose columns are measurements. Frames override what differs."""

    def __init__(self, table: Any, names: Sequence[Any] | None) -> None:
        try:
            array = np.asanyarray(table)
            if array.dtype.kind not in "biufO":
                raise TypeError
            array = array.astype(np.float32 if array.dtype == np.float32 else float, copy=False)
        except (TypeError, ValueError):
            raise InputError(
                "The table is not a dense array of real numbers; pass one, or a pandas or Polars "
                "frame, whose text and time columns are carried along."
            ) from None
        if array.ndim not in (1, 2):
            raise InputError(f"The table has {array.ndim} dimensions; give rows by columns.")
        self.single = array.ndim == 1
        self.array = np.asarray(np.ma.filled(array[:, None] if self.single else array, np.nan))
        self.n_rows, width = self.array.shape
        self.named = names is not None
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


class _Frame(Source):
    """What pandas and Polars frames share."""

    def __init__(self, table: Any, single: bool) -> None:
        self.table, self.single, self.named = table, single, True
        self.frame = table.to_frame() if single else table
        self.names, self.n_rows = list(self.frame.columns), len(self.frame)

    def _kind(self, place: int) -> str:
        """One of "number", "time", "text" and "other"."""
        raise NotImplementedError

    def _numbers(self, place: int) -> np.ndarray:
        """A column as floats; NaN for whatever is not a number."""
        raise NotImplementedError

    def _first_cells(self, place: int) -> list[Any]:
        raise NotImplementedError

    def _clock(self) -> np.ndarray | None:
        """The values of the one column of moments, if there is exactly one."""
        raise NotImplementedError

    def roles(self) -> list[str]:
        return [self._role(place, name) for place, name in enumerate(self.names)]

    def _role(self, place: int, name: Any) -> str:
        kind = self._kind(place)
        if kind == "number":
            return "analysed" if self.single else number_role(name, self._numbers(place))
        if kind != "text":
            return "time" if kind == "time" else "text"
        cells = [str(cell) for cell in self._first_cells(place)]
        if cells and all(_DATE_OR_CLOCK.match(cell) for cell in cells):
            return "time"
        # One stray word makes a column of numbers text. Codes such as 007 are not numbers.
        if text_role(name) == "text" and not any(re.match(r"0\d", cell) for cell in cells):
            numeric = sum(bool(re.fullmatch(r"\s*[-+]?\.?\d[-+.\deE]*\s*", c)) for c in cells)
            if numeric > len(cells) / 2:
                return number_role(name, self._numbers(place))
        return text_role(name)

    def time_order(self) -> np.ndarray | None:
        clock = self._clock()
        if clock is None or np.isnat(clock).any() or (clock[1:] >= clock[:-1]).all():
            return None
        return np.argsort(clock, kind="stable")

    def values(self, places: list[int]) -> np.ndarray:
        columns = [self._numbers(place) for place in places]
        return np.array(columns, np.result_type(*{column.dtype for column in columns})).T


class _Pandas(_Frame):
    def _kind(self, place: int) -> str:
        dtype = self.frame.dtypes.iloc[place]
        if dtype.name.startswith("period") or dtype.kind == "M":
            return "time"
        if dtype.name == "category":
            return "other"
        return "number" if dtype.kind in "iuf" else "text" if dtype.kind in "OU" else "other"

    def _numbers(self, place: int) -> np.ndarray:
        column = self.frame.iloc[:, place]
        if column.dtype.kind not in "biuf":
            column = sys.modules["pandas"].to_numeric(column, errors="coerce")
        return column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)

    def _first_cells(self, place: int) -> list[Any]:
        return self.frame.iloc[:, place].dropna().head(_GLANCE).tolist()

    def is_series(self, roles: list[str]) -> bool:
        index = self.frame.index
        return "time" in roles or index.dtype.kind in "Mm" or index.inferred_type == "period"

    def _clock(self) -> np.ndarray | None:
        dated = np.flatnonzero([dtype.kind == "M" for dtype in self.frame.dtypes])
        clocks = [self.frame.iloc[:, place] for place in dated]
        clocks = [self.frame.index] if self.frame.index.dtype.kind == "M" else clocks
        return np.asarray(clocks[0], "datetime64[us]") if len(clocks) == 1 else None

    def _shaped(self, values: np.ndarray) -> Any:
        if self.single:
            return self.by_row(values[:, 0], self.table.name)
        return type(self.frame)(values, self.frame.index, self.frame.columns, copy=False)

    def over_input(self, values: np.ndarray, places: list[int], changed: np.ndarray | None) -> Any:
        frame = self.frame.copy()
        for k, place in enumerate(places):
            column = values[:, k]
            if changed is not None and not changed[:, k].any():
                continue
            if changed is not None and self._kind(place) != "number":
                column = np.where(changed[:, k], column.astype(str), frame.iloc[:, place])
            frame.isetitem(place, column)
        return frame.iloc[:, 0].rename(self.table.name) if self.single else frame

    def by_row(self, values: np.ndarray, name: str) -> Any:
        return sys.modules["pandas"].Series(values, self.frame.index, name=name)

    def by_column(self, values: np.ndarray) -> Any:
        return sys.modules["pandas"].Series(values, self.frame.columns, name="score")


class _Polars(_Frame):
    def _kind(self, place: int) -> str:
        pl, dtype = sys.modules["polars"], self.frame.to_series(place).dtype
        if dtype in (pl.Datetime, pl.Date, pl.Time):
            return "time"
        return "number" if dtype.is_numeric() else "text" if dtype == pl.String else "other"

    def _numbers(self, place: int) -> np.ndarray:
        pl, column = sys.modules["polars"], self.frame.to_series(place)
        column = column.str.strip_chars() if column.dtype == pl.String else column
        kind = pl.Float32 if column.dtype == pl.Float32 else pl.Float64
        return column.cast(kind, strict=False).to_numpy()

    def _first_cells(self, place: int) -> list[Any]:
        return self.frame.to_series(place).drop_nulls().head(_GLANCE).to_list()

    def _clock(self) -> np.ndarray | None:
        pl = sys.modules["polars"]
        clocks = [column for column in self.frame if column.dtype in (pl.Datetime, pl.Date)]
        return clocks[0].to_numpy() if len(clocks) == 1 else None

    def _shaped(self, values: np.ndarray) -> Any:
        if self.single:
            return self.by_row(values[:, 0], self.table.name)
        return type(self.frame)(values, schema=self.names, orient="row")

    def over_input(self, values: np.ndarray, places: list[int], changed: np.ndarray | None) -> Any:
        columns = []
        for k, place in enumerate(places):
            old = self.frame.to_series(place)
            new = self.by_row(values[:, k], old.name)
            if changed is None:
                columns.append(new)
            elif changed[:, k].any():
                kind = new.dtype if old.dtype.is_numeric() else old.dtype
                flags = self.by_row(changed[:, k], "")
                columns.append(new.cast(kind).zip_with(flags, old.cast(kind)))
        frame = self.frame.with_columns(columns)
        return frame.to_series() if self.single else frame

    def by_row(self, values: np.ndarray, name: str) -> Any:
        return sys.modules["polars"].Series(name, values)

    def by_column(self, values: np.ndarray) -> Any:
        return self.by_row(values, "score")
