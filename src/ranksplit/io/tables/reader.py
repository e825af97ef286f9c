"""From a file to a Table."""

import dataclasses
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from ranksplit.io.tables.delimited import Grid, read_delimited
from ranksplit.io.tables.layout import Top, ends_in_sums, foreign_rows, is_blank
from ranksplit.io.tables.model import Column, Dialect, Table, counted, listed
from ranksplit.io.tables.numbers import Cells
from ranksplit.io.tables.options import ReadOptions
from ranksplit.io.tables.workbook import read_workbook
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike

# A zip archive (.xlsx, .ods) or an OLE file (.xls).
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MOST_STRAY_NOTES = 10


def read_table(
    path: PathLike,
    options: ReadOptions | None = None,
    *,
    strict: bool = False,
    as_text: Sequence[int] = (),
    compact: bool = False,
) -> Table:
    """Read a CSV, TSV, Excel or Parquet file, as people save them.

    Parameters
    ----------
    path
        The file. Its contents, not its name, tell the format.
    options
        Whatever the file does not settle by itself.
    strict
        Refuse a word among numbers, infinity and a row that is too short. Otherwise those cells
        are missing, and the table's notes say so.
    as_text
        Positions (from 0) of columns that are not to be read as numbers, such as ids.
    compact
        Save memory on a long text file: the `cells` of its columns of plain numbers may then be
        those numbers, and `Table.spelled` gives their text.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "flows.csv")
    ...     _ = path.write_text("Flows\\n\\nsite;in;out\\nA;1.250,5;#N/A\\nB;7,5;2\\n")
    ...     table = read_table(path)
    >>> table.names, table.matrix().tolist()
    (['site', 'in', 'out'], [[1250.5, nan], [7.5, 2.0]])
    """
    path, options = Path(path), options or ReadOptions()
    grid = _read_grid(path, options, compact and not as_text)
    cells, notes = grid.cells.get_columns(), list(grid.top.notes)
    headings = grid.top.headings or [""] * len(cells)
    rows = np.arange(grid.top.start + 1, grid.top.start + 1 + len(grid.cells))

    kept = list(range(len(cells)))
    if grid.dialect.format != "parquet" and cells:
        kept = [j for j, c in enumerate(cells) if headings[j] or not is_blank(c)]
        if kept and (inner := kept[-1] + 1 - len(kept)):
            notes.append(f"Skipped {counted(inner, 'empty column')}.")
        cells, headings = [cells[j] for j in kept], [headings[j] for j in kept]
        if cells:
            foreign, found = foreign_rows(
                cells, grid.top.headings and headings, rows, options.empty_rows == "keep"
            )
            notes += found
            if grid.short is not None and grid.short not in foreign:
                short = f"{path}, row {rows[grid.short]} has fewer fields than the other rows"
                if strict:
                    raise InputError(f"{short}; add a separator for each missing value.")
                notes.append(f"{short}; the last cells of such rows count as missing.")
            cells, rows = _without(cells, rows, foreign)
    if not cells or not len(rows):
        raise InputError(f"{path} has no data rows.")

    nothing = pl.Series(dtype=pl.Float64).clear(len(rows))
    columns = [
        Column(name, heading, written, "text", nothing, place=place)
        for name, heading, written, place in zip(
            _unique_names(headings), headings, cells, kept, strict=True
        )
    ]
    unread = Table(path, columns, rows, grid.dialect, packed=grid.packed)
    table, strays = _with_numbers(unread, options, as_text)
    if ends_in_sums([column.numbers for column in table.columns if column.kind == "number"]):
        notes.append(f"Skipped row {rows[-1]} (totals): it holds the sums of the rows above.")
        table, strays = _with_numbers(unread.part(slice(-1)), options, as_text)
    return dataclasses.replace(table, notes=notes + _stray_notes(table, strays, strict))


def _read_grid(path: Path, options: ReadOptions, compact: bool) -> Grid:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a CSV, TSV, Excel or Parquet file.")
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if data.startswith(_WORKBOOK):
        return read_workbook(path, data, options)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or path.suffix == ".parquet"):
        return _read_parquet(path, data)
    return read_delimited(path, data, options, compact)


def _read_parquet(path: Path, data: bytes) -> Grid:
    try:
        frame = pl.read_parquet(data)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise InputError(f"{path} is a damaged Parquet file.") from None
    columns = {}
    for j, column in enumerate(frame):
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            column = pl.Series(
                "", [v if v is None else str(v) for v in column.to_list()], pl.String
            )
        elif column.dtype == pl.Duration:
            column = column.dt.total_microseconds() / 1e6
        columns[str(j)] = column
    return Grid(pl.DataFrame(columns), Top(frame.columns, 0, []), Dialect("parquet"))


def _without(
    cells: list[pl.Series], rows: np.ndarray, foreign: np.ndarray
) -> tuple[list[pl.Series], np.ndarray]:
    if not len(foreign):
        return cells, rows
    count = len(rows) - len(foreign)
    if foreign[0] == count:
        return [column.head(count) for column in cells], rows[:count]
    keep = np.ones(len(rows), bool)
    keep[foreign] = False
    return pl.DataFrame(cells).filter(keep).get_columns(), rows[keep]


def _unique_names(headings: Sequence[str]) -> list[str]:
    wanted = [
        " ".join(unicodedata.normalize("NFC", heading).split()) or f"column {j + 1}"
        for j, heading in enumerate(headings)
    ]
    taken, uses, names = set(wanted), Counter[str](), []
    for name in wanted:
        uses[name] += 1
        if uses[name] > 1:
            while f"{name}_{uses[name]}" in taken:
                uses[name] += 1
            name = f"{name}_{uses[name]}"
            taken.add(name)
        names.append(name)
    return names


def _with_numbers(
    table: Table, options: ReadOptions, as_text: Sequence[int]
) -> tuple[Table, list[tuple[Column, pl.Series]]]:
    """The table with its columns' kinds and numbers, and the stray cells among those numbers."""
    cells = [column.cells for column in table.columns]
    words = [str(code) for code in options.missing]
    pointed = pl.Series(words, dtype=pl.String).str.replace(",", ".")
    codes = pointed.cast(pl.Float64, strict=False).drop_nulls().to_list()
    castable = {
        j: column
        for j, column in enumerate(cells)
        if j not in as_text and (column.dtype == pl.String or column.dtype.is_numeric())
    }
    casts = pl.DataFrame(list(castable.values())).cast(pl.Float64, strict=False)
    sums = casts.sum().row(0) if castable else ()
    found = {
        j: Cells(cells[j], cast, math.isfinite(total), words)
        for j, cast, total in zip(castable, casts, sums, strict=True)
    }
    numeric = {table.columns[j].name: one for j, one in found.items() if one.guess == "number"}
    if table.packed and not all(column.plain for column in numeric.values()):
        # The text of every column has a say in the decimal mark.
        spelled = dataclasses.replace(table.spelled(table.columns), packed=None)
        return _with_numbers(spelled, options, as_text)
    decimal = options.decimal or _find_decimal(table, numeric)

    columns, strays = [], []
    for j, column in enumerate(table.columns):
        if column.name not in numeric:
            timed = column.cells.dtype.is_temporal() or (j in found and found[j].guess == "time")
            columns.append(dataclasses.replace(column, kind="time") if timed else column)
            continue
        kind, numbers, stray, plain = found[j].parse(found[j].own_mark(decimal))
        respelled = None if plain else numbers
        column = dataclasses.replace(column, kind=kind, numbers=numbers, respelled=respelled)
        columns.append(column.without(codes) if codes else column)
        if kind == "number" and len(stray):
            strays.append((columns[-1], stray))
    dialect = dataclasses.replace(table.dialect, decimal=decimal)
    return dataclasses.replace(table, columns=columns, dialect=dialect), strays


def _find_decimal(table: Table, numeric: dict[str, Cells]) -> str:
    """The file's decimal mark, which settles cells like 1,234 in columns that prove none."""
    separator = table.dialect.separator if table.dialect.format == "csv" else None
    if any(column.mark == "," for column in numeric.values() if not column.plain):
        marks = Counter(column.mark for column in numeric.values())
        return "," if marks[","] >= marks["."] else "."
    if separator == "," or (separator != ";" and all(c.plain for c in numeric.values())):
        return "."
    if any(column.mark == "." for column in numeric.values()):
        return "."
    for name, column in numeric.items():
        cell = column.doubtful(",")
        # Semicolons hint at decimal commas, so 987 beside 1.234 may be two whole numbers.
        if not cell and separator == ";" and not column.tidy.str.contains(r"\.").all():
            cell = column.doubtful(".")
        if cell:
            raise InputError(
                f"{table.path}, column {name!r}: {cell} may have a decimal mark or a thousands "
                "separator; pass --decimal ',' or --decimal '.' to name the decimal mark."
            )
    return "."


def _stray_notes(table: Table, strays: list[tuple[Column, pl.Series]], strict: bool) -> list[str]:
    notes = []
    for column, indices in strays[:_MOST_STRAY_NOTES]:
        cell = str(column.cells[indices[0]]).strip()[:60]
        if strict:
            raise InputError(
                f"{table.place(indices[0], column)}: {cell!r} is not a finite number; correct it, "
                f"or read it as missing with --missing={cell!r}."
            )
        notes.append(
            f"Column {column.name!r}: {counted(len(indices), 'cell')} with no number, read as "
            f"missing (row {table.rows[indices[0]]} has {cell!r})."
        )
    if rest := [column.name for column, _ in strays[_MOST_STRAY_NOTES:]]:
        notes.append(f"Cells with no number were also read as missing in {listed(rest)}.")
    return notes
