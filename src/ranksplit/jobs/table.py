"""The table job: name the faulty sensor and the odd record in a file."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ranksplit.anomalies import AnomalyModel, find_anomalies
from ranksplit.anomalies.tables import Source
from ranksplit.api.options import number
from ranksplit.io.tables import Column, ReadOptions, Table, listed, read_table
from ranksplit.jobs.common import Progress, Reporter, no_progress
from ranksplit.jobs.staging import staged
from ranksplit.jobs.table_codes import Code, recall_codes, remembered, settle_codes
from ranksplit.jobs.table_order import find_timeline
from ranksplit.jobs.table_outputs import FILES, TableRun, write_outputs
from ranksplit.jobs.table_roles import CARRIED, assign_roles, describe_roles, pick, read_labels
from ranksplit.support.archive import load
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike

_STAGE, _STEPS = "Reading, scoring, writing", 3


def run_table(
    source: PathLike,
    output: PathLike,
    *,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    time: Sequence[str] = (),
    ordered: bool | None = None,
    period: int | None = None,
    sensitivity: float | None = None,
    labels: str | None = None,
    model: PathLike | None = None,
    save_model: PathLike | None = None,
    fill: bool = False,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = no_progress,
    report: Reporter[TableRun] | None = None,
) -> TableRun:
    """Score the cells, rows and columns of a table, and write the findings into a folder.

    Parameters
    ----------
    source
        A CSV, TSV, Excel or Parquet file.
    output
        The folder for scores.csv, anomalies.csv, events.csv, columns.csv and cleaned.csv.
    columns, ignore
        Names of the only columns to analyse, and of columns to leave out.
    time
        The column, or the date and the time column, that orders the rows. By default it is found.
    ordered
        Whether the rows are a time series. By default they are if there is a time column.
    period
        Rows in one season of a seasonal series.
    sensitivity
        Above 1 flags more, below 1 fewer.
    labels
        A column that marks anomalous rows, from which the row threshold is chosen.
    model, save_model
        A saved model to score against instead of fitting one, and where to save the model.
    fill
        Also fill the missing cells in cleaned.csv.
    reading
        How to read the file, and its missing-value codes.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 4))
    >>> X[120, 2] += 30
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     source = pathlib.Path(folder, "log.csv")
    ...     np.savetxt(source, X, delimiter=",", header="a,b,c,d", comments="")
    ...     run = run_table(source, pathlib.Path(folder, "out"))
    >>> run.events.select("column", "peak_row").row(0)
    ('c', 121)
    """
    reading = reading or ReadOptions()
    _check(columns, ordered, period, sensitivity, model)
    inputs = [source] if model is None else [source, model]
    with staged(
        "table", output, FILES, save_model=save_model, overwrite=overwrite, inputs=inputs
    ) as stage:
        fitted = None if model is None else _load_model(model)
        if fitted:
            fitted, reading = recall_codes(fitted, reading)
        progress(_STAGE, 0, _STEPS)
        table = read_table(source, reading, compact=True)
        if fitted and not time and all(map(table.find, fitted.time)):
            time = fitted.time

        marked = None if labels is None else table.column(labels)
        timed, ignored = pick(table, time), pick(table, ignore)
        wanted = pick(table, columns) if fitted is None else _matching(table, fitted, ignored)
        roles = assign_roles(table, wanted=wanted, ignored=ignored, time=timed, labels=marked)
        names = [
            c.name for c in (wanted if fitted else table.columns) if roles[c.name] == "analysed"
        ]
        if not names or (fitted and len(names) < len(wanted)):
            raise InputError(_nothing_to_analyse(table, roles, wanted))
        table, codes = settle_codes(table, names, reading, fitted)
        table = table.spelled([c for c in table.columns if roles[c.name] in CARRIED])
        timed = pick(table, time)
        analysed = [table.column(name) for name in names]
        seasonal = bool(fitted.period if fitted else period)
        timeline = find_timeline(
            table,
            timed or [column for column in table.columns if roles[column.name] == "time"],
            ordered=fitted.ordered if fitted else ordered,
            seasonal=seasonal,
            date_order=reading.date_order,
        )
        if seasonal and not timeline.columns and not reading.empty_rows:
            _refuse_skipped_rows(table)
        values = timeline.arrange(table.matrix(analysed))
        progress(_STAGE, 1, _STEPS)

        shared: dict[str, Any] = {
            "labels": marked and timeline.arrange(read_labels(table, table.column(marked.name))),
            "n_jobs": n_jobs,
        }
        if sensitivity is not None:
            shared["sensitivity"] = sensitivity
        if fitted:
            found = fitted.score(Source(values, fitted.columns, lent=True), **shared)
        else:
            lent = Source(values, names, lent=True)
            found = find_anomalies(lent, ordered=timeline.ordered, period=period, **shared)
        filled = _filled(values, found.flags, found.model, n_jobs) if fill else None
        progress(_STAGE, 2, _STEPS)

        notes = [*describe_roles(table, roles), timeline.note]
        run = TableRun(table, roles, analysed, timeline, values, found, filled, notes)
        write_outputs(run, stage.folder, n_jobs)
        if stage.model:
            missing = remembered(found.model, analysed, codes, reading)
            replace(found.model, missing=missing, time=[c.name for c in timed]).save(stage.model)
        stage.write_summary(_summary(run, reading, codes, model, save_model))
        if report:
            report(run, stage.folder)
        progress(_STAGE, _STEPS, _STEPS)
    return run


def _check(
    columns: Sequence[str],
    ordered: bool | None,
    period: int | None,
    sensitivity: float | None,
    model: PathLike | None,
) -> None:
    number("--sensitivity", sensitivity)
    if period is not None and (period < 2 or ordered is False):
        raise InputError("--period is the number of rows in a time series' season: 2 or more.")
    if model is not None and (columns or period or ordered is not None):
        raise InputError(
            "A saved model fixes the columns, the order and the period; with --model, leave out "
            "--columns, --ordered and --period."
        )


def _load_model(path: PathLike) -> AnomalyModel:
    model = load(path)
    if not isinstance(model, AnomalyModel):
        raise InputError(f"{path} is not a table's model; make one with --save-model.")
    return model


def _matching(table: Table, model: AnomalyModel, ignored: Sequence[Column]) -> list[Column]:
    """The table's column for each of the model's: by name, or by position if it has no names."""
    found = [table.find(str(name)) for name in model.columns]
    lacking = [name for name, column in zip(model.columns, found, strict=True) if column is None]
    if not lacking:
        return [column for column in found if column]
    if not any(isinstance(name, str) for name in model.columns):
        roles = assign_roles(table, ignored=ignored)
        numbers = [column for column in table.columns if roles[column.name] == "analysed"]
        if len(numbers) == len(model.columns):
            return numbers
    raise InputError(
        f"{table.path} lacks {listed(lacking)}, which the model was fitted on; add each such "
        "column (it may be empty), or fit a model without it."
    )


def _nothing_to_analyse(table: Table, roles: dict[str, str], wanted: Sequence[Column]) -> str:
    if taken := [column.name for column in wanted if roles[column.name] != "analysed"]:
        return f"{listed(taken)} must be analysed, so --ignore, --time and --labels cannot name it."
    found = " ".join(describe_roles(table, roles))
    return (
        f"{table.path} has no column of numbers to analyse. {found}"
        " Name some with --columns, or set --separator or --skip-rows if the file was misread."
    )


def _refuse_skipped_rows(table: Table) -> None:
    """With no times to go by, one row more or less shifts every later season."""
    if len(jumps := np.flatnonzero(np.diff(table.rows) > 1)):
        raise InputError(
            f"{table.path}, row {table.rows[jumps[0]] + 1} has no data, and may be a missing step "
            "of the season; pass --empty-rows keep if it is, or --empty-rows skip."
        )


def _filled(
    values: np.ndarray, flags: np.ndarray, model: AnomalyModel, n_jobs: int | None
) -> np.ndarray:
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    from ranksplit.completion import complete

    trusted = np.where(flags, np.nan, values)
    return complete(trusted, ordered=model.ordered, period=model.period, n_jobs=n_jobs).filled


def _summary(
    run: TableRun,
    reading: ReadOptions,
    codes: Sequence[Code],
    model: PathLike | None,
    save_model: PathLike | None,
) -> dict[str, Any]:
    found, table = run.anomalies, run.table
    missing = sum(column.numbers.null_count() for column in run.analysed)
    dead = len(table) * sum(not column.numbers.count() for column in run.analysed)
    return {
        "input": table.path,
        "reading": asdict(table.dialect) | {"date_order": run.timeline.date_order},
        "rows": len(table),
        "columns": run.roles,
        "ordered": run.timeline.ordered,
        "time": [column.name for column in run.timeline.columns],
        "sorted": run.timeline.slots is not None,
        "missing": list(reading.missing) or [code.text for code in codes if code.certain],
        "likely_missing_codes": [asdict(code) for code in codes],
        "missing_cells": missing,
        "filled_cells": 0 if run.filled is None else missing - dead,
        "model": model,
        "saved_model": save_model,
        "choices": {name: value for name, value in found.choices.items() if name != "roles"},
        "threshold": found.threshold,
        "row_threshold": found.row_threshold,
        "flagged_cells": len(run.flagged[0]),
        "flagged_rows": run.flagged_rows,
        "events": dict(sorted(run.events["kind"].value_counts().rows())),
        "labels": found.labelled and {"held_out": True, **asdict(found.labelled)},
        "notes": [*table.notes, *run.notes],
    }
