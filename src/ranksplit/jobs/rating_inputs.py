"""Finding the users, items and ratings among a file's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ranksplit.io.tables import Column, ReadOptions, Table, counted, listed, read_table
from ranksplit.io.tables.model import Dialect, name_key
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike

_NOUNS = {
    "user": ("user", "customer", "reviewer", "rater", "member", "reader", "visitor"),
    "item": ("item", "movie", "film", "product", "book", "song", "business", "asin", "isbn"),
    "rating": ("rating", "stars", "score", "overall", "grade", "bookrating"),
}
_MOST_UNNAMED = 4  # User, item, rating and a time. A wider file must name its columns.


@dataclass(frozen=True)
class Rows:
    """A file's ids and ratings (NaN where there is none), and the columns that they came from."""

    users: pl.Series
    items: pl.Series
    ratings: np.ndarray
    columns: dict[str, str]
    dialect: Dialect
    notes: Sequence[str]


def read_ratings(source: PathLike, reading: ReadOptions, chosen: dict[str, str | None]) -> Rows:
    """The rows that have all three. `chosen` names the column of each role, or is None for it."""
    table = read_table(source, reading)
    columns = _find_columns(table, chosen, needed=3)
    if columns["rating"].kind != "number":
        raise InputError(
            f"{table.path}: the ratings' column {columns['rating'].name!r} holds no numbers; name "
            "the columns with --user, --item and --rating."
        )
    rows = _rows(table, columns)
    for role, ids in (("user", rows.users), ("item", rows.items)):
        if not ids.count():
            raise InputError(
                f"{table.path}: the {role}s' column {columns[role].name!r} is empty; name another "
                f"with --{role}."
            )
    named = (rows.users.is_not_null() & rows.items.is_not_null()).to_numpy()
    if not (full := named & ~np.isnan(rows.ratings)).any():
        raise InputError(f"{table.path} has no row with a user, an item and a rating.")
    if full.all():
        return rows
    users, items = rows.users.filter(full), rows.items.filter(full)
    skipped = f"Skipped {counted(len(full) - len(users), 'row')} without a user, item or rating."
    notes = [*rows.notes, skipped]
    return replace(rows, users=users, items=items, ratings=rows.ratings[full], notes=notes)


def read_pairs(path: PathLike, reading: ReadOptions, given: Rows) -> Rows:
    """The asked pairs. Only the spelling of text and numbers is shared with the ratings' file."""
    reading = ReadOptions(encoding=reading.encoding, missing=reading.missing)
    table = read_table(path, reading)
    if table.dialect.header and table.dialect.format != "parquet":
        # Text ids above text ids look like a header, unless they are ids that were rated.
        headings = zip((given.users, given.items), table.columns, strict=False)
        if any((ids.unique().cast(pl.String) == column.heading).any() for ids, column in headings):
            table = read_table(path, replace(reading, header=False))
    same = table.dialect.header and given.dialect.header
    chosen = {
        role: name if same and table.find(name) else None for role, name in given.columns.items()
    }
    columns = _find_columns(table, chosen, needed=2)
    rows = _rows(table, columns, given)
    for role, ids in (("user", rows.users), ("item", rows.items)):
        if ids.has_nulls():
            place = table.place(ids.is_null().arg_true()[0], columns[role])
            raise InputError(f"{place} is empty; every asked pair needs its {role}.")
    return rows


def _find_columns(table: Table, chosen: dict[str, str | None], needed: int) -> dict[str, Column]:
    """Columns by the caller's choice, then by their usual names, then in order."""
    columns = {role: table.column(name) for role, name in chosen.items() if name}
    if len({column.name for column in columns.values()}) < len(columns):
        raise InputError("--user, --item and --rating must name three different columns.")
    spare = {c.name: c for c in table.columns if not _is_index(table, c)}
    spare = {n: c for n, c in spare.items() if all(c is not taken for taken in columns.values())}
    for role, nouns in _NOUNS.items():
        keys = [noun + end for end in ("id", "", "name") for noun in nouns]
        named = [name for key in keys for name in spare if name_key(name) == key]
        if role not in columns and named:
            columns[role] = spare.pop(named[0])
    unnamed = [role for role in _NOUNS if role not in columns]
    spare = {name: column for name, column in spare.items() if column.kind != "empty"}
    if len(spare) + len(columns) <= _MOST_UNNAMED:
        # Beside named pairs, an unnamed column is not taken for their true ratings.
        unnamed = [] if needed == 2 and unnamed == ["rating"] else unnamed
        columns |= zip(unnamed, spare.values(), strict=False)
    if missing := [role for role in list(_NOUNS)[:needed] if role not in columns]:
        raise InputError(
            f"{table.path} should have rows of {', '.join(list(_NOUNS)[:needed])}, but none of its "
            f"columns ({listed(table.names)}) is clearly the {missing[0]}; name it with "
            f"--{missing[0]}."
        )
    return columns


def _is_index(table: Table, column: Column) -> bool:
    return column.kind == "number" and all(column is not other for other in table.measures())


def _rows(table: Table, columns: dict[str, Column], given: Rows | None = None) -> Rows:
    rated = "rating" in columns
    ratings = columns["rating"].numbers.to_numpy() if rated else np.full(len(table), np.nan)
    names = {role: column.name for role, column in columns.items()}
    users = _ids(columns["user"], given.users if given else None)
    items = _ids(columns["item"], given.items if given else None)
    return Rows(users, items, ratings, names, table.dialect, table.notes)


def _ids(column: Column, known: pl.Series | None) -> pl.Series:
    """Whole numbers if that changes no spelling, so that "7" and "007" stay apart; else text.

    "7.0", as a column of floats is saved, is 7 if all ids are whole, or all the `known` ones.
    """
    cells = column.cells if column.cells.dtype.is_integer() else column.cells.cast(pl.String)
    spellings = cells.unique()
    written = spellings.cast(pl.String)
    text = replace(column, cells=written.str.replace_many({"\xa0": " ", "\0": ""})).text
    short = text.str.replace(r"^(-?[0-9]+)[.,]0$", "$1")
    numbers = short.cast(pl.Int64, strict=False)
    if known is not None and not known.dtype.is_integer():
        ids = text
    elif numbers.cast(pl.String).equals(short):
        ids = numbers
    else:
        ids = text if known is None else short
    if ids.cast(pl.String).equals(written):
        return cells.cast(ids.dtype)
    return cells.replace_strict(spellings, ids)
