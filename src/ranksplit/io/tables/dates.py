"""Dates and times of day as seconds."""

import numpy as np
import polars as pl

from ranksplit.io.tables.model import Column, Table
from ranksplit.io.tables.spellings import CLOCK, DATE, MONTHS
from ranksplit.support.errors import InputError

_DAY = 86_400
# Two-digit years from here on are in the 1900s, as in POSIX.
_PIVOT_YEAR = 69
_FIELDS = {"ymd": "abc", "dmy": "cba", "mdy": "cab"}
# Polars parses forms of a fixed length fastest, so they are tried before those with a fraction.
_ISO = [f"%Y-%m-%d{gap}%H:%M:%S{end}" for end in ("", "%.f") for gap in " T"]
_ISO += ["%Y-%m-%d %H:%M", "%Y-%m-%d"]


def read_times(
    table: Table, column: Column, date_order: str | None = None
) -> tuple[np.ndarray, str]:
    """Seconds since 1970 (NaN where a cell is no time), and how they were read.

    That is "ymd", "dmy" or "mdy"; or "clock" for times of day, which count from midnight. Dates
    like 01/02/2024 are read the way that makes them all valid, or else the way that puts the rows
    in order. They are refused if that does not settle it and the two ways order the rows
    differently.
    """
    if column.cells.dtype in (pl.Datetime, pl.Date):
        return _seconds(column.cells), "ymd"
    text = column.text
    if (seconds := _iso(text)) is not None:
        return seconds, "ymd"
    parts = text.str.extract_groups(f"(?i)^{DATE}$").struct.unnest()
    clock = np.nan_to_num(_clock(parts))
    days = parts.select("a", "b", "c")
    distinct = days.unique()
    readings = {}
    for order in _orders(distinct, date_order):
        read = days.join(
            distinct.with_columns(day=_days(order)),
            on=["a", "b", "c"],
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
        readings[order] = read["day"].cast(pl.Float64).to_numpy() * _DAY + clock
    valid = {order: np.isfinite(seconds).sum() for order, seconds in readings.items()}
    most = max(valid.values())
    if 2 * most < text.count():
        alone = _clock(text.str.extract_groups(f"(?i)^{CLOCK}$").struct.unnest())
        if np.isfinite(alone).sum() > most:
            return alone, "clock"
    readings = {order: seconds for order, seconds in readings.items() if valid[order] == most}
    order = _likeliest(table, column, readings)
    return readings[order], order


def _iso(text: pl.Series) -> np.ndarray | None:
    """The usual spellings parse several times faster than the general pattern."""
    first = text.drop_nulls().head(1)
    if not first.str.contains(r"^\d{4}-\d\d-\d\d").any():
        return None
    for form in _ISO:
        if first.str.to_datetime(form, strict=False).count():
            times = text.str.to_datetime(form, strict=False, time_unit="us", cache=False)
            if times.count() == text.count():
                return _seconds(times)
    return None


def _seconds(times: pl.Series) -> np.ndarray:
    return times.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6


def _orders(days: pl.DataFrame, asked: str | None) -> list[str]:
    first = days["a"].drop_nulls()
    if 2 * first.str.contains(r"^\d{4}$").sum() > len(first):
        return ["ymd"]
    if 2 * first.str.contains(r"^\D").sum() > len(first):
        return ["mdy"]
    if asked:
        return [asked]
    if days["b"].str.contains(r"^\D").any():
        return ["dmy"]
    return ["dmy", "mdy"] if days["c"].str.contains(r"^\d{4}$").any() else ["dmy", "mdy", "ymd"]


def _days(order: str) -> pl.Expr:
    """Days since 1970 from the three parts of a date. A date of two parts is a month."""
    year, month, day = (pl.col(field) for field in _FIELDS[order])
    if order == "ymd":
        day = day.fill_null("1")
    else:
        monthly = pl.col("c").is_null()
        year = pl.when(monthly).then(pl.col("b")).otherwise(year)
        month = pl.when(monthly).then(pl.col("a")).otherwise(month)
        day = pl.when(monthly).then(pl.lit("1")).otherwise(day)
    month = month.str.head(3).str.to_lowercase().replace(MONTHS, [str(n) for n in range(1, 13)])
    number = year.cast(pl.Int32, strict=False)
    century = pl.when(number >= 100).then(0).when(number >= _PIVOT_YEAR).then(1900).otherwise(2000)
    written = pl.concat_str(number + century, month, day, separator="-")
    return written.str.to_date("%Y-%m-%d", strict=False).dt.epoch("d")


def _clock(parts: pl.DataFrame) -> np.ndarray:
    """Seconds since midnight, in UTC where an offset is given."""

    def number(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.Float64, strict=False)

    hour, half = number(pl.col("hour")), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    second = number(pl.col("second").str.replace(",", ".", literal=True)).fill_null(0)
    offset = number(pl.col("offset").str.replace(":", "", literal=True).str.pad_end(5, "0"))
    ahead = (offset.sign() * (offset.abs() // 100 * 60 + offset.abs() % 100)).fill_null(0)
    seconds = (hour * 60 + number(pl.col("minute")) - ahead) * 60 + second
    return parts.select(seconds).to_series().to_numpy()


def _likeliest(table: Table, column: Column, readings: dict[str, np.ndarray]) -> str:
    if len(readings) == 1:
        return next(iter(readings))
    known = {order: seconds[np.isfinite(seconds)] for order, seconds in readings.items()}
    steps = {order: np.diff(seconds) for order, seconds in known.items()}
    # A log's days follow one another: under the wrong reading they are months apart.
    ranked = sorted(readings, key=lambda order: np.abs(steps[order]).sum())
    for order in ranked:
        if (steps[order] >= 0).all() or (steps[order] <= 0).all():
            return order
    best, *others = (np.argsort(known[order], kind="stable") for order in ranked)
    if all(np.array_equal(best, other) for other in others):
        return ranked[0]
    index = int(np.nanargmax(np.abs(readings[ranked[0]] - readings[ranked[1]])))
    raise InputError(
        f"{table.place(index, column)}: {column.cells[index]!r} may have the day or the month "
        f"first; pass --date-order {' or '.join(sorted(readings))}."
    )
