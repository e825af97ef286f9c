"""Writing tables in which text stays text."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from ranksplit.io.tables.model import Column, Dialect, Table
from ranksplit.io.tables.packing import batches
from ranksplit.support.files import PathLike
from ranksplit.support.threads import Workers

Named = tuple[str, pl.Series | np.ndarray | Sequence[object]]

# What makes a spreadsheet take a cell for a formula, and the numbers and the dash that do not.
_FORMULA = r"^(?:[\t\r]|[\s\x00]*[-=+@\uff0d\uff1d\uff0b\uff20])"
_HARMLESS = r"^ *(?:-|[-+](?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?) *$"
_STANDARD, _BODY = Dialect(), Dialect(header=False)


def write_csv(
    path: PathLike,
    columns: Mapping[str, pl.Series | np.ndarray | Sequence[object]]
    | pl.DataFrame
    | Iterable[Named],
    dialect: Dialect = _STANDARD,
) -> None:
    """Write named columns as CSV: by default UTF-8, with commas and decimal points.

    Floats are written in the fewest digits that read back exactly, and NaN as an empty cell. Text
    or a name that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    if isinstance(columns, pl.DataFrame):
        columns = columns.to_dict()
    named = list(columns.items() if isinstance(columns, Mapping) else columns)
    with Path(path).open("wb") as file:
        _write_rows(file, named, dialect)


def write_changed(
    path: PathLike, table: Table, rows: np.ndarray, columns: np.ndarray, numbers: pl.Series
) -> None:
    """Write a table as standard CSV, with `numbers` in the cells at `rows` and `columns`.

    The rows are in order, and both count from 0. The table is never copied whole.
    """
    numeric = [j for j, column in enumerate(table.columns) if column.only_numbers]
    names = [c.heading if table.dialect.header else c.name for c in table.columns]
    packed = table.packed if _is_standard(table) else None

    def text(part: slice) -> bytes:
        changed = slice(*np.searchsorted(rows, [part.start, part.stop]))
        lines, places = rows[changed] - part.start, columns[changed]
        new = numbers[changed].cast(pl.String)
        if packed and (spliced := packed.spliced(table.rows[part], lines, places, new)):
            return spliced
        cells = [column.standard() for column in table.part(part).spelled(table.columns).columns]
        order = np.argsort(places, kind="stable")
        for at in np.split(order, np.flatnonzero(np.diff(places[order])) + 1) if len(new) else ():
            cells[places[at[0]]].scatter(lines[at], new.gather(at))
        _write_rows(file := io.BytesIO(), [*zip(names, cells, strict=True)], _BODY, numeric)
        return file.getvalue()

    parts = batches(len(table), len(names))
    with Path(path).open("wb") as file, Workers(pl.thread_pool_size()) as workers:
        _write_rows(file, [(name, pl.Series([], dtype=pl.Int8)) for name in names], _STANDARD)
        for start in range(0, len(parts), workers.count):
            file.writelines(workers.map(text, parts[start : start + workers.count]))


def _is_standard(table: Table) -> bool:
    """Whether a packed table's lines are as they would be written: commas, and no formulas."""
    if not table.packed or table.packed.separator != ",":
        return False
    return len(table.columns) == len(table.packed.numbers) and all(
        c.only_numbers or (c.cells.dtype == pl.String and _cells(c.cells, True) is c.cells)
        for c in table.columns
    )


def _write_rows(
    file: IO[bytes], named: Sequence[Named], dialect: Dialect, numeric: Iterable[int] = ()
) -> None:
    """`numeric` are positions of text columns that hold only numbers, and so need no check."""
    checked = set(range(len(named))) - set(numeric)
    frame = pl.DataFrame(
        {str(j): _cells(values, j in checked) for j, (_, values) in enumerate(named)}
    )
    names = _cells(pl.Series([name or None for name, _ in named], dtype=pl.String), True)
    heading = pl.DataFrame([names.to_list()], dict.fromkeys(frame.columns, pl.String), orient="row")
    separator = dialect.separator if len(dialect.separator.encode()) == 1 else "\x1f"
    direct = dialect.encoding == "utf-8" and separator == dialect.separator
    # An empty cell would vanish as an empty line, or between two spaces.
    gap = "NaN" if frame.width == 1 or dialect.separator == " " else ""
    pieces = [
        part.write_csv(
            file if direct else None,
            include_header=False,
            separator=separator,
            line_terminator=dialect.newline,
            decimal_comma=dialect.decimal == ",",
            null_value=gap if part is frame else "",
        )
        for part in ([heading, frame] if dialect.header else [frame])
    ]
    if not direct:
        text = "".join(piece or "" for piece in pieces).replace(separator, dialect.separator)
        file.write(text.encode(dialect.encoding, "replace"))


def _cells(values: pl.Series | np.ndarray | Sequence[object], check: bool) -> pl.Series:
    cells = values if isinstance(values, pl.Series) else pl.Series(values, strict=False)
    if cells.dtype.is_float():
        return cells.fill_nan(None) if np.isnan(cells.to_numpy()).any() else cells
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String or not check:
        return cells
    suspects = cells.str.contains(_FORMULA).arg_true()
    suspects = suspects.filter(~cells.gather(suspects).str.contains(_HARMLESS))
    return cells.clone().scatter(suspects, "'" + cells.gather(suspects)) if len(suspects) else cells


def write_like(
    path: PathLike, table: Table, values: np.ndarray, columns: Sequence[Column] | None = None
) -> None:
    """Write `table` in its own format and dialect, with `values` in place of `columns`.

    `columns` are by default `table.measures()`, so that `values` has the shape of
    `table.matrix()`. Other columns are written as they were read.
    """
    columns = table.measures() if columns is None else columns
    fresh = pl.from_numpy(np.asarray(values), orient="row").get_columns()
    new = {column.name: numbers for column, numbers in zip(columns, fresh, strict=True)}
    named = [(column.heading, new.get(column.name, column.cells)) for column in table.columns]
    if table.dialect.format == "csv":
        write_csv(path, named, table.dialect)
    elif table.dialect.format == "parquet":
        pl.DataFrame(dict(named)).write_parquet(Path(path).absolute())
    else:
        _write_workbook(path, named, table.dialect)


def _write_workbook(path: PathLike, named: list[tuple[str, pl.Series]], dialect: Dialect) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    frame = pl.DataFrame({str(j): _cells(cells, False) for j, (_, cells) in enumerate(named)})
    with xlsxwriter.Workbook(str(path), options) as book:
        sheet = book.add_worksheet(dialect.sheet)
        # Even with those options, write() takes text like {=A1} for an array formula.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        if dialect.header:
            sheet.write_row(0, 0, [name or None for name, _ in named])
        for i, row in enumerate(frame.iter_rows(), int(dialect.header)):
            sheet.write_row(i, 0, row)
