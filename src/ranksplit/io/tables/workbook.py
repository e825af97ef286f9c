"""A sheet of a workbook cut into cells."""

import functools
from pathlib import Path
from typing import Any

import polars as pl

from ranksplit.io.tables.delimited import Grid
from ranksplit.io.tables.layout import HEAD_ROWS, Top, find_top
from ranksplit.io.tables.model import Dialect, listed
from ranksplit.io.tables.options import ReadOptions
from ranksplit.support.errors import InputError


def read_workbook(path: Path, data: bytes, options: ReadOptions) -> Grid:
    """The text cells of the chosen sheet, or else of the first that holds a table of numbers."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        names = (
            [_named(path, book.sheet_names, options.sheet)] if options.sheet else book.sheet_names
        )
        sheet, cells = _first_table(book, names)
    except fastexcel.FastExcelError:
        raise InputError(
            f"{path} is not a workbook that can be read: it is damaged, has a password or is "
            "another kind of archive. Save it again as .xlsx or CSV."
        ) from None
    head = cells.head((options.skip_rows or 0) + HEAD_ROWS)
    top = find_top([[(cell or "").strip() for cell in row] for row in head.rows()], options)
    if len(names) > 1:
        others = listed([name for name in names if name != sheet])
        note = f"Read the sheet {sheet!r}, not {others}; --sheet picks another."
        top = Top(top.headings, top.start, [note, *top.notes])
    return Grid(cells[top.start :], top, Dialect("xlsx", header=bool(top.headings), sheet=sheet))


def _named(path: Path, names: list[str], wanted: str) -> str:
    wanted = str(wanted)
    for name in names:
        if name.casefold() == wanted.casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{path} has no sheet {wanted!r}; --sheet takes {listed(names, 12)}.")


def _first_table(book: Any, names: list[str]) -> tuple[str, pl.DataFrame]:
    best, most = (names[0], pl.DataFrame()), -1
    for name in names:
        cells = _cells(book, name)
        numbers = sum(int(column.str.contains(r"^[-+(]?\d").sum()) for column in cells)
        if numbers > most:
            best, most = (name, cells), numbers
        # A cover sheet has a date or a version, but not dozens of numbers.
        if numbers >= 30:
            break
    return best


def _cells(book: Any, name: str) -> pl.DataFrame:
    """fastexcel's text keeps only nine decimals, so numbers come from a second reading."""

    @functools.cache
    def read(dtype: str) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))

    columns = {}
    for j, (written, exact) in enumerate(zip(read("string"), read("float"), strict=True)):
        rounded = written.cast(pl.Float64, strict=False)
        lossy = (rounded != exact).fill_null(False)
        # A cell with a time and no date comes on the day before the spreadsheet's first.
        written = written.str.strip_prefix("1899-12-31 ")
        cells = exact.cast(pl.String).zip_with(lossy, written)
        grouped = cells.str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$").fill_null(False)
        if grouped.any() and not cells.str.contains(r"^-?\d+\.(\d\d?|\d{4,})$").any():
            # As text, 1.234 may be a thousand and more. A stored number (the only kind of cell
            # that reads as a boolean) is not, and another digit says so.
            stored = read("boolean").to_series(j).is_not_null()
            cells = (cells + "0").zip_with(grouped & stored, cells)
        columns[str(j)] = cells
    return pl.DataFrame(columns)
