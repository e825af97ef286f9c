"""The ratings job: a file of user, item, rating rows in; predictions and suspects out."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ranksplit.api.options import whole
from ranksplit.completion import Completion, complete_ratings
from ranksplit.io.tables import Column, ReadOptions, Table, counted, listed, read_table, write_csv
from ranksplit.io.tables.model import name_key
from ranksplit.jobs.common import Progress, Reporter, no_progress
from ranksplit.jobs.staging import staged
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike

_NOUNS = {
    "user": ("user", "customer", "reviewer", "rater", "member", "reader", "visitor"),
    "item": ("item", "movie", "film", "product", "book", "song", "business", "asin", "isbn"),
    "rating": ("rating", "stars", "score", "overall", "grade", "bookrating"),
}
_MOST_UNNAMED = 4  # User, item, rating and a time. A wider file must name its columns.
_DEFAULT_TOP = 10
_MOST_RANKED = 10**9  # Users times items. Ranking costs that, so beyond it, it must be asked for.
_DECIMALS = 4


@dataclass(frozen=True)
class RatingsRun:
    """A finished job. `test_rmse` is set when the asked pairs came with their true ratings."""

    source: Path
    completion: Completion
    notes: list[str]
    test_rmse: float | None


@dataclass(frozen=True)
class _Rows:
    """A file's ids and ratings (NaN where there is none), and the columns that they came from."""

    users: pl.Series
    items: pl.Series
    ratings: np.ndarray
    columns: dict[str, str]
    table: Table


def run_ratings(
    source: PathLike,
    output: PathLike,
    *,
    predict: PathLike | None = None,
    top: int | None = None,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    rank: int | None = None,
    max_rank: int | None = None,
    save_model: PathLike | None = None,
    random_state: int = 0,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = no_progress,
    report: Reporter[RatingsRun] | None = None,
) -> RatingsRun:
    """Fit the ratings in `source`, and write the results into the folder `output`.

    The keywords are the options of `ranksplit ratings`.
    """
    if top is not None:
        whole("--top", top, 0)
    names = ["suspects.csv", "fake_users.csv"]
    wanted = {"top_items.csv": top != 0, "predictions.csv": predict}
    names += [name for name, is_wanted in wanted.items() if is_wanted]
    inputs = [source, *([predict] if predict else [])]
    with staged(
        "ratings",
        output,
        names,
        optional=list(wanted),
        save_model=save_model,
        overwrite=overwrite,
        inputs=inputs,
    ) as stage:
        progress("Reading", 0, None)
        reading, chosen = reading or ReadOptions(), {"user": user, "item": item, "rating": rating}
        given = _read_ratings(source, reading, chosen)
        asked = _read_pairs(predict, reading, given) if predict else None
        notes = [*given.table.notes, *(asked.table.notes if asked else ())]
        completion = complete_ratings(
            *(given.users, given.items, given.ratings),
            rank=rank,
            max_rank=max_rank,
            random_state=random_state,
            callback=lambda step: progress("Fitting", step.iteration, None),
            n_jobs=n_jobs,
        )
        n_users, n_items = completion.stored.shape
        if skipped := len(given.table) - len(given.ratings):
            notes.append(f"Skipped {counted(skipped, 'row')} without a user, item or rating.")
        if repeats := len(given.ratings) - completion.stored.nnz:
            notes.append(f"Averaged {counted(repeats, 'repeated rating')} with the first.")
        if top is None:
            top = _DEFAULT_TOP if n_users * n_items <= _MOST_RANKED else 0
            notes += [] if top else ["Ranking every item for every user is slow; --top does it."]

        progress("Writing", 0, None)
        _write_findings(stage.folder, completion, top)
        test_rmse = _write_predictions(stage.folder, completion, asked) if asked else None
        if stage.model:
            completion.save(stage.model)
        run = RatingsRun(Path(source), completion, notes, test_rmse)
        stage.write_summary(_summary(run, given, top))
        if report:
            report(run, stage.folder)
    return run


def _read_ratings(source: PathLike, reading: ReadOptions, chosen: dict[str, str | None]) -> _Rows:
    table = read_table(source, reading)
    columns = _find_columns(table, chosen, needed=3)
    if columns["rating"].kind != "number":
        raise InputError(
            f"{table.path}: the ratings' column {columns['rating'].name!r} holds no numbers; name "
            "the columns with --user, --item and --rating."
        )
    rows = _rows(table, columns)
    named = (rows.users.is_not_null() & rows.items.is_not_null()).to_numpy()
    if not (full := named & ~np.isnan(rows.ratings)).any():
        raise InputError(f"{table.path} has no row with a user, an item and a rating.")
    users, items = rows.users.filter(full), rows.items.filter(full)
    return replace(rows, users=users, items=items, ratings=rows.ratings[full])


def _read_pairs(path: PathLike, reading: ReadOptions, given: _Rows) -> _Rows:
    """The asked pairs. Only the spelling of text and numbers is shared with the ratings' file."""
    reading = ReadOptions(encoding=reading.encoding, missing=reading.missing)
    table = read_table(path, reading)
    if table.dialect.header and table.dialect.format != "parquet":
        # Text ids above text ids look like a header, unless they are ids that were rated.
        headings = zip((given.users, given.items), table.columns, strict=False)
        if any((ids.cast(pl.String) == column.heading).any() for ids, column in headings):
            table = read_table(path, replace(reading, header=False))
    same = table.dialect.header and given.table.dialect.header
    chosen = {
        role: name if same and table.find(name) else None for role, name in given.columns.items()
    }
    columns = _find_columns(table, chosen, needed=2)
    rows = _rows(table, columns)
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


def _rows(table: Table, columns: dict[str, Column]) -> _Rows:
    rated = "rating" in columns
    ratings = columns["rating"].numbers.to_numpy() if rated else np.full(len(table), np.nan)
    names = {role: column.name for role, column in columns.items()}
    return _Rows(_ids(columns["user"]), _ids(columns["item"]), ratings, names, table)


def _ids(column: Column) -> pl.Series:
    """Whole numbers if that changes no spelling, so that "7" and "007" stay apart; else text."""
    text = column.text
    if text.str.contains("\xa0", literal=True).any():
        text = text.str.replace_all("\xa0", " ", literal=True)
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(text) else text


def _write_findings(folder: Path, completion: Completion, top: int) -> None:
    suspects, groups = completion.suspects(), completion.fake_groups
    write_csv(
        folder / "suspects.csv",
        {
            "user": suspects.rows,
            "item": suspects.cols,
            "rating": suspects.values,
            "expected": suspects.expected.round(_DECIMALS),
            "score": suspects.scores.round(2),
        },
    )
    members = [(who, n, g.direction) for n, g in enumerate(groups, 1) for who in g.users.tolist()]
    schema = ["user", "group", "direction"]
    write_csv(folder / "fake_users.csv", pl.DataFrame(members, schema, orient="row"))
    if top:
        everyone = completion.users[np.arange(completion.users.count)]
        best = completion.top_items(np.setdiff1d(everyone, completion.fake_users), top)
        frame = pl.DataFrame(
            {"user": best.users, "item": best.items, "predicted": best.ratings.round(_DECIMALS)}
        )
        place = pl.int_range(1, pl.len() + 1).over("user").alias("place")
        write_csv(folder / "top_items.csv", frame.select("user", place, "item", "predicted"))


def _write_predictions(folder: Path, completion: Completion, asked: _Rows) -> float | None:
    users, items = asked.users.to_numpy(), asked.items.to_numpy()
    predicted, known = completion.predict(users, items), ~np.isnan(asked.ratings)
    columns: dict[str, Any] = {
        "user": asked.users,
        "item": asked.items,
        "predicted": predicted.round(_DECIMALS),
        **({"rating": asked.ratings} if known.any() else {}),
        "new_user": completion.users.positions(users) < 0,
        "new_item": completion.items.positions(items) < 0,
    }
    write_csv(folder / "predictions.csv", columns)
    return float(np.sqrt(np.mean((predicted - asked.ratings)[known] ** 2))) if known.any() else None


def _summary(run: RatingsRun, given: _Rows, top: int) -> dict[str, Any]:
    completion = run.completion
    return {
        "input": run.source,
        "reading": asdict(given.table.dialect),
        "columns": given.columns,
        "users": completion.users.count,
        "items": completion.items.count,
        "ratings": completion.stored.nnz,
        **completion.choices,
        "test_rmse": run.test_rmse,
        "top": top,
        "suspects": len(completion.suspects().scores),
        "fake_groups": [asdict(group) for group in completion.fake_groups],
        "notes": run.notes,
    }
