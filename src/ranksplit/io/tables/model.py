"""A table in memory: each column as it was written, beside its numbers."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from ranksplit.io.tables.packing import Packed
from ranksplit.support.errors import InputError

Kind = Literal["number", "time", "text", "empty"]

# What pandas, Polars and R call a saved row index.
_INDEX_NAME = re.compile(r"|unnamed: 0|__index_level_0__", re.I)
_COUNTER_NAME = re.compile(r"#|id|index|idx|row|row_?(nr|id|names?)", re.I)


@dataclass(frozen=True)
class Dialect:
    """How a file was saved, so that another can be saved the same way."""

    format: Literal["csv", "xlsx", "parquet"] = "csv"
    encoding: str = "utf-8"
    separator: str = ","
    decimal: str = "."
    newline: str = "\n"
    header: bool = True
    sheet: str | None = None


@dataclass(frozen=True)
class Column:
    """One column.

    Attributes
    ----------
    name
        Unique and never empty: a column without a heading is "column 3".
    heading
        The name as the file has it.
    cells
        The cells as written: text, except in a Parquet file and where a table is `packed`.
    kind
        What most cells hold.
    numbers
        Float64, null where a cell is missing or no number.
    respelled
        The numbers, missing-value codes too, if the file does not spell them like -1234.5.
    place
        Its position among the file's fields, from 0.
    coded
        Whether missing-value codes were taken out of `numbers`.
    """

    name: str
    heading: str
    cells: pl.Series
    kind: Kind
    numbers: pl.Series
    respelled: pl.Series | None = None
    place: int = 0
    coded: bool = False

    @property
    def text(self) -> pl.Series:
        """The cells as trimmed text in one Unicode form, null where empty. "007" stays "007"."""
        text = self.cells.cast(pl.String).str.strip_chars()
        if not text.str.len_bytes().equals(text.str.len_chars()):
            text = text.str.normalize("NFC")
        return text.replace("", None) if (text == "").any() else text

    @property
    def only_numbers(self) -> bool:
        """Whether every cell is a number or empty."""
        return self.numbers.null_count() == self.cells.null_count()

    def standard(self, rows: np.ndarray | slice = slice(None)) -> pl.Series:
        """The cells (of these rows) as text, as written except that numbers look like -1234.5."""
        cells = self.cells[rows].cast(pl.String)
        if self.respelled is None or self.kind == "text":
            return cells
        numbers = self.respelled[rows]
        return numbers.cast(pl.String).str.strip_suffix(".0").zip_with(numbers.is_not_null(), cells)

    def without(self, codes: Sequence[float]) -> Column:
        """The column with these numbers read as missing."""
        coded = self.numbers.is_in(list(codes)).fill_null(False)
        if not coded.any():
            return self
        numbers = self.numbers.set(coded, None)
        emptied = self.kind == "number" and not numbers.count()
        return replace(self, numbers=numbers, kind="empty" if emptied else self.kind, coded=True)

    def part(self, rows: slice) -> Column:
        """The column in these data rows only."""
        respelled = None if self.respelled is None else self.respelled[rows]
        return replace(
            self, cells=self.cells[rows], numbers=self.numbers[rows], respelled=respelled
        )


@dataclass(frozen=True)
class Table:
    """The data rows of a file.

    Attributes
    ----------
    rows
        Each data row's number in the file, from 1, as a spreadsheet would show it.
    notes
        One sentence for each thing that was skipped or read as missing, for the user to see.
    packed
        The source of the columns whose cells `read_table(compact=True)` holds as numbers.
    """

    path: Path
    columns: Sequence[Column]
    rows: np.ndarray
    dialect: Dialect
    notes: Sequence[str] = ()
    packed: Packed | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def suffix(self) -> str:
        """The extension for a file that `write_like` makes from this table."""
        if self.dialect.format != "csv":
            return f".{self.dialect.format}"
        return Path(self.path.name.removesuffix(".gz")).suffix or ".csv"

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        loose = {name_key(column.name): column for column in reversed(self.columns)}
        return loose | {column.name: column for column in self.columns}

    def find(self, name: str) -> Column | None:
        """The column of this name, whatever its letter case, spaces or underscores."""
        return self._by_name.get(name) or self._by_name.get(name_key(name))

    def column(self, name: str) -> Column:
        """The column of this name, or at this position from 1."""
        if found := self.find(name):
            return found
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return self.columns[int(name) - 1]
        close = difflib.get_close_matches(name, self.names, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {listed(self.names, 12)}."
        raise InputError(f"{self.path} has no column {name!r}; {hint}")

    def part(self, rows: slice) -> Table:
        """The table in these data rows only."""
        return replace(self, columns=[c.part(rows) for c in self.columns], rows=self.rows[rows])

    def spelled(self, columns: Sequence[Column]) -> Table:
        """The table in which the cells of these columns are the file's text, packed or not."""
        places = [column.place for column in columns if column.cells.dtype != pl.String]
        if not self.packed or not places:
            return self
        text = dict(zip(places, self.packed.text(self.rows, places), strict=True))
        return replace(
            self, columns=[replace(c, cells=text.get(c.place, c.cells)) for c in self.columns]
        )

    def measures(self) -> list[Column]:
        """The columns of numbers, without a saved row index."""
        return [c for c in self.columns if c.kind == "number" and not self._is_index(c)]

    def _is_index(self, column: Column) -> bool:
        if not self.dialect.header or len(self.columns) == 1:
            return False
        if _INDEX_NAME.fullmatch(column.heading):
            return column is self.columns[0] or bool(column.heading)
        return bool(_COUNTER_NAME.fullmatch(column.heading)) and column.numbers.is_unique().all()

    def matrix(self, columns: Sequence[Column] | None = None) -> np.ndarray:
        """`columns` (by default `measures()`) as a float64 array, NaN where missing.

        It is a new array in C order, except that a packed table may give a read-only view.
        """
        columns = self.measures() if columns is None else columns
        if not columns:
            raise InputError(
                f"{self.path} has no column of numbers (it has {listed(self.names)}); if it was "
                "split wrongly, set --separator or --skip-rows."
            )
        if self.packed and not any(column.coded for column in columns):
            view = self.packed.view(self.rows, [column.place for column in columns])
            if view is not None:
                view.flags.writeable = False
                return view
        frame = pl.DataFrame({str(j): column.numbers for j, column in enumerate(columns)})
        return frame.to_numpy(order="c", writable=True)

    def place(self, index: int, column: Column) -> str:
        """Where data row `index` (from 0) of a column is, for a message."""
        return f"{self.path}, row {self.rows[index]}, column {column.name!r}"


def name_key(name: str) -> str:
    """What two spellings of a column's name share."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def listed(items: Sequence[object], most: int = 5) -> str:
    """The first few items, quoted, for a message."""
    shown = ", ".join(repr(str(item)[:60]) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(count: int, noun: str) -> str:
    """ "1 row", "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
