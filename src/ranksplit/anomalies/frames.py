"""Users' pandas and Polars frames, whose time, id and text columns are carried along."""

import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ranksplit.anomalies.roles import number_role, plainly_measured, text_role
from ranksplit.anomalies.tables import Source
from ranksplit.support.errors import InputError
from ranksplit.support.frames import Labels, library_of, unwrap

_DATE_OR_CLOCK = re.compile(r"\s*(\d{1,4}([-/.])\d\d?\2\d{1,4}(\D|$)|\d\d?:\d\d)")
# A column is judged by this many of its first cells.
_GLANCE = 100


def open_table(table: Any, names: Sequence[Any] | None) -> Source:
    """Wrap an array, or a pandas or Polars frame or series."""
    if isinstance(table, Source):
        return table
    if not (library := library_of(table) or library_of(table, "Series")):
        return Source(table, names)
    if names is not None:
        raise InputError("names is for arrays; a frame has its own, so leave it out.")
    return (_Pandas if library == "pandas" else _Polars)(table, sys.modules[library])


class _Frame(Source):
    """What both libraries share. Columns go in bulk, as each call on a frame takes a while."""

    def __init__(self, table: Any, library: Any) -> None:
        self.table, self.library = table, library
        self.single, self.named = isinstance(table, library.Series), True
        self.frame = table.to_frame() if self.single else table
        self.names, self.n_rows = list(self.frame.columns), len(self.frame)
        self.dtypes = list(self.frame.dtypes)
        self.kinds = list(map(cache(self._kind), self.dtypes))

    def _kind(self, dtype: Any) -> str:
        """One of "number", "time", "text" and "other"."""
        raise NotImplementedError

    def _select(self, places: list[int], n_rows: int | None = None) -> Any:
        """These columns as a frame, of all rows or the first few."""
        raise NotImplementedError

    def _as_numbers(self, places: list[int]) -> Any:
        """The same, with a gap for each cell that is not a number."""
        raise NotImplementedError

    def _first_cells(self, place: int) -> list[Any]:
        raise NotImplementedError

    def _clock(self) -> np.ndarray | None:
        """The values of the one column of moments, if there is exactly one."""
        raise NotImplementedError

    def roles(self) -> list[str]:
        numeric = [place for place, kind in enumerate(self.kinds) if kind == "number"]
        head = unwrap(self._select(numeric, _GLANCE))[0] if numeric else np.empty((0, 0))
        plain = plainly_measured([self.names[place] for place in numeric], head) | self.single
        settled = set(np.array(numeric)[plain].tolist())
        return ["analysed" if j in settled else self._role(j) for j in range(len(self.names))]

    def _role(self, place: int) -> str:
        kind, name = self.kinds[place], self.names[place]
        if kind == "number":
            return number_role(name, self.values([place])[:, 0])
        if kind != "text":
            return "time" if kind == "time" else "text"
        cells = [str(cell) for cell in self._first_cells(place)]
        if cells and all(_DATE_OR_CLOCK.match(cell) for cell in cells):
            return "time"
        # One stray word makes a column of numbers text. Codes such as 007 are not numbers.
        if text_role(name) == "text" and not any(re.match(r"0\d", cell) for cell in cells):
            numeric = sum(bool(re.fullmatch(r"\s*[-+]?\.?\d[-+.\deE]*\s*", c)) for c in cells)
            if numeric > len(cells) / 2:
                return number_role(name, self.values([place])[:, 0])
        return text_role(name)

    def time_order(self) -> np.ndarray | None:
        clock = self._clock()
        if clock is None or np.isnat(clock).any() or (clock[1:] >= clock[:-1]).all():
            return None
        return np.argsort(clock, kind="stable")

    def values(self, places: list[int]) -> np.ndarray:
        return unwrap(self._as_numbers(places))[0]

    def _shaped(self, values: np.ndarray) -> Any:
        if self.single:
            return self.by_row(values[:, 0], self.table.name)
        return Labels.of(self.frame).wrap(values)


class _Pandas(_Frame):
    def _kind(self, dtype: Any) -> str:
        if dtype.name.startswith("period") or dtype.kind == "M":
            return "time"
        if dtype.name == "category":
            return "other"
        return "number" if dtype.kind in "iuf" else "text" if dtype.kind in "OU" else "other"

    def _select(self, places: list[int], n_rows: int | None = None) -> Any:
        return self.frame.iloc[:n_rows].iloc[:, places]

    def _as_numbers(self, places: list[int]) -> Any:
        frame = self._select(places).copy(deep=False)
        for k, place in enumerate(places):
            if self.kinds[place] != "number":
                numbers = self.library.to_numeric(frame.iloc[:, k], errors="coerce")
                frame.isetitem(k, numbers.to_numpy(float, na_value=np.nan))
        return frame

    def _first_cells(self, place: int) -> list[Any]:
        return self.frame.iloc[:, place].dropna().head(_GLANCE).tolist()

    def is_series(self, roles: list[str]) -> bool:
        index = self.frame.index
        return "time" in roles or index.dtype.kind in "Mm" or index.inferred_type == "period"

    def _clock(self) -> np.ndarray | None:
        dated = np.flatnonzero([dtype.kind == "M" for dtype in self.dtypes])
        clocks = [self.frame.iloc[:, place] for place in dated]
        clocks = [self.frame.index] if self.frame.index.dtype.kind == "M" else clocks
        return np.asarray(clocks[0], "datetime64[us]") if len(clocks) == 1 else None

    def over_input(self, values: np.ndarray, places: list[int], changed: np.ndarray | None) -> Any:
        touched = _touched(changed, len(places))
        # An untouched column keeps its type, and one of text keeps its other cells.
        whole = [
            k
            for k, place in enumerate(places)
            if changed is None
            or self.dtypes[place] == values.dtype
            or (touched[k] and self.kinds[place] == "number")
        ]
        new = [places[k] for k in whole]
        old = sorted(set(range(len(self.names))) - set(new))
        fresh = values if len(whole) == len(places) else values[:, whole]
        frame = Labels("pandas", self.frame.columns[new], self.frame.index).wrap(fresh)
        if old:
            frame = self.library.concat([frame, self._select(old).copy()], axis=1)
        frame = frame.iloc[:, np.argsort(new + old)].copy(deep=False)
        for k in sorted(set(np.flatnonzero(touched).tolist()) - set(whole)):
            assert changed is not None
            text = np.where(changed[:, k], values[:, k].astype(str), frame.iloc[:, places[k]])
            frame.isetitem(places[k], text)
        frame.columns = self.frame.columns
        return frame.iloc[:, 0].rename(self.table.name) if self.single else frame

    def by_row(self, values: np.ndarray, name: str) -> Any:
        return self.library.Series(values, self.frame.index, name=name)

    def by_column(self, values: np.ndarray) -> Any:
        return self.library.Series(values, self.frame.columns, name="score")


class _Polars(_Frame):
    def _kind(self, dtype: Any) -> str:
        pl = self.library
        if dtype in (pl.Datetime, pl.Date, pl.Time):
            return "time"
        return "number" if dtype.is_numeric() else "text" if dtype == pl.String else "other"

    def _select(self, places: list[int], n_rows: int | None = None) -> Any:
        frame = self.frame if places == list(range(len(self.names))) else self.frame[:, places]
        return frame[:n_rows]

    def _as_numbers(self, places: list[int]) -> Any:
        pl, frame = self.library, self._select(places)
        others = [self.frame.to_series(place) for place in places if self.kinds[place] != "number"]
        others = [c.str.strip_chars() if c.dtype == pl.String else c for c in others]
        return (
            frame.with_columns(c.cast(pl.Float64, strict=False) for c in others)
            if others
            else frame
        )

    def _first_cells(self, place: int) -> list[Any]:
        return self.frame.to_series(place).drop_nulls().head(_GLANCE).to_list()

    def _clock(self) -> np.ndarray | None:
        pl = self.library
        timed = [self.frame.to_series(j) for j, kind in enumerate(self.kinds) if kind == "time"]
        clocks = [column for column in timed if column.dtype != pl.Time]
        return clocks[0].to_numpy() if len(clocks) == 1 else None

    def over_input(self, values: np.ndarray, places: list[int], changed: np.ndarray | None) -> Any:
        columns = self.frame.get_columns()
        fresh = Labels("polars", [self.names[place] for place in places]).wrap(values)
        touched = _touched(changed, len(places))
        for k in np.flatnonzero(touched).tolist():
            new, old, text = (
                fresh.to_series(k),
                columns[places[k]],
                self.kinds[places[k]] != "number",
            )
            if changed is not None and (text or old.has_nulls()):
                kind = old.dtype if text else new.dtype
                new = new.cast(kind).zip_with(self.by_row(changed[:, k], ""), old.cast(kind))
            columns[places[k]] = new
        frame = self.library.DataFrame(columns)
        frame.columns = self.names  # Polars has made up a name for a column without one.
        return columns[0] if self.single else frame

    def by_row(self, values: np.ndarray, name: str) -> Any:
        return self.library.Series(name, values)

    def by_column(self, values: np.ndarray) -> Any:
        return self.by_row(values, "score")


def _touched(changed: np.ndarray | None, width: int) -> np.ndarray:
    return np.ones(width, bool) if changed is None else np.logical_or.reduce(changed)
