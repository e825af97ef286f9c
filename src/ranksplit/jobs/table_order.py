"""Putting a table's rows in time order, and results back in the file's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ranksplit.io.tables import Column, Table, counted, listed, read_times

# Times that repeat, and step back less often than this, are runs that follow one another: one
# machine after another, or the hour that repeats in autumn. Sorting would shuffle them together.
_RARE_STEP_BACK = 0.05
# A gap in time is filled with empty rows only while at least half the rows are real.
_MOST_STRETCH = 2


@dataclass(frozen=True)
class Timeline:
    """The order in which rows are analysed.

    Attributes
    ----------
    columns
        The one or two columns that give each row's time.
    seconds
        Each row's time since 1970, if it is a date.
    slots
        Each row's place in the analysed series, or None if that is its place in the file.
    """

    length: int
    ordered: bool
    note: str
    columns: Sequence[Column] = ()
    seconds: np.ndarray | None = None
    slots: np.ndarray | None = None
    date_order: str | None = None

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Rows of the file as the series that is analysed, NaN where a time has no row."""
        if self.slots is None:
            return values
        series = np.full((self.slots.max() + 1, *values.shape[1:]), np.nan)
        series[self.slots] = values
        return series

    def restore(self, series: np.ndarray) -> np.ndarray:
        """The inverse of `arrange`."""
        return series if self.slots is None else series[self.slots]

    @cached_property
    def _rows(self) -> np.ndarray:
        assert self.slots is not None
        rows = np.argsort(self.slots)
        return np.repeat(rows, np.diff(self.slots[rows], append=self.slots.max() + 1))

    def rows(self, places: np.ndarray) -> np.ndarray:
        """The data row (from 0) at each place in the series, or the last one before it."""
        return places if self.slots is None else self._rows[places]

    def stamps(self, rows: np.ndarray) -> pl.Series:
        """The times of these data rows, as the file spells them."""
        parts = [pl.lit(column.standard(rows).str.strip_chars()) for column in self.columns]
        return pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()


def find_timeline(
    table: Table,
    columns: Sequence[Column],
    *,
    ordered: bool | None,
    seasonal: bool,
    date_order: str | None,
) -> Timeline:
    """Order the rows by the first date among the time `columns`, with its time of day.

    For a `seasonal` series, times that have no row keep their place, so that seasons stay aligned.
    """
    n = len(table)
    if ordered is False:
        return Timeline(n, False, "Rows are analysed as separate records.", columns[:1])
    if not columns:
        if ordered or seasonal:
            return Timeline(n, True, "Rows are a time series, in the order of the file.")
        note = "With no time column, rows are separate records; pass --ordered for a time series."
        return Timeline(n, False, note)

    used, times, read_as = _times(table, columns, date_order)
    by = listed([column.name for column in used])
    seconds = times if read_as else None
    slots = None if times is None else _slots(times)
    note = f"Rows are a time series, {'timed' if slots is None else 'sorted'} by {by}"
    if read_as in ("dmy", "mdy"):
        note += f" ({'day' if read_as == 'dmy' else 'month'} first)"
    if seasonal and times is not None and (spaced := _on_grid(times)) is not None:
        slots = spaced
        note += f"; {counted(int(slots.max()) + 1 - n, 'step')} with no row count as missing"
    return Timeline(n, True, note + ".", used, seconds, slots, read_as)


def _times(
    table: Table, columns: Sequence[Column], date_order: str | None
) -> tuple[list[Column], np.ndarray | None, str | None]:
    """The columns used, times to sort by (None to keep the file's order), and the date order."""
    date = clock = None
    for column in [column for column in columns if column.kind == "time"][:2]:
        # Only a second column's time of day matters, so its dates are not worth a refusal.
        seconds, order = read_times(table, column, date_order or ("dmy" if date else None))
        if order == "clock":
            clock = clock or (column, seconds)
        elif not date and np.isfinite(seconds).any():
            date = column, seconds, order
    if date and clock and not np.nan_to_num(date[1] % 86_400).any():
        return [date[0], clock[0]], date[1] + clock[1], date[2]
    if date:
        return [date[0]], date[1], date[2]
    if len(columns) == 1 and columns[0].kind == "number":
        numbers = columns[0].numbers
        # An hour or a month by itself comes round again, and does not order the rows.
        if 2 * numbers.n_unique() > len(numbers):
            return [columns[0]], numbers.to_numpy(), None
    return list(columns), None, None


def _slots(times: np.ndarray) -> np.ndarray | None:
    # A row with no time stays behind the row above it.
    filled = pl.Series(times).fill_nan(None).fill_null(strategy="forward")
    times = filled.fill_null(strategy="backward").to_numpy()
    steps = np.diff(times)
    forward, back = int((steps > 0).sum()), int((steps < 0).sum())
    if not back:
        return None
    rows = np.arange(len(times))
    if back > forward:
        rows, back = rows[::-1], forward
    repeats = len(np.unique(times)) < 1 + np.count_nonzero(steps)
    if not (repeats and back < _RARE_STEP_BACK * len(times)):
        rows = rows[np.argsort(times[rows], kind="stable")]
    return None if (np.diff(rows) == 1).all() else np.argsort(rows)


def _on_grid(times: np.ndarray) -> np.ndarray | None:
    """Each row's step on an even grid of times, if there is one and some steps have no row."""
    steps = np.diff(np.sort(times))
    if not len(steps) or not (steps > 0).all():
        return None
    places = (times - times.min()) / np.median(steps)
    slots = np.rint(places)
    fits = np.abs(places - slots).max() < 0.25 and len(np.unique(slots)) == len(slots)
    return (
        slots.astype(int)
        if fits and len(times) <= slots.max() < _MOST_STRETCH * len(times)
        else None
    )
