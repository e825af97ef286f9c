"""The result of the table job, and the five CSV files made from it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from ranksplit.anomalies import Anomalies
from ranksplit.io.tables import Column, Table, write_changed, write_csv
from ranksplit.jobs.table_order import Timeline
from ranksplit.jobs.table_roles import CARRIED
from ranksplit.support.threads import Workers

FILES = ("scores.csv", "anomalies.csv", "events.csv", "columns.csv", "cleaned.csv")

# Scores keep this many digits, and estimates this many of their column's spread.
_DIGITS = 7


@dataclass(frozen=True)
class TableRun:
    """What `run_table` found.

    Attributes
    ----------
    table
        The file as it was read.
    roles
        What was done with each column, by name.
    analysed
        The columns of `values`.
    values, anomalies
        The analysed numbers and the findings, with rows in the order of `timeline`.
        `timeline.restore` puts an array of them in the order of the file.
    filled
        `values` with its gaps filled, if that was asked for.
    notes
        What was decided about the file, in sentences for the user.
    """

    table: Table
    roles: dict[str, str]
    analysed: list[Column]
    timeline: Timeline
    values: np.ndarray
    anomalies: Anomalies
    filled: np.ndarray | None
    notes: list[str]

    @cached_property
    def ranking(self) -> np.ndarray:
        """Positions in `analysed`, the most anomalous column first."""
        return np.argsort(-self.anomalies.column_scores, kind="stable")

    @cached_property
    def flagged(self) -> tuple[np.ndarray, np.ndarray]:
        """Row and column in `values` of each flagged cell."""
        return np.divmod(np.flatnonzero(self.anomalies.flags), len(self.analysed))

    @cached_property
    def flagged_rows(self) -> int:
        return int(self.timeline.restore(self.anomalies.row_flags).sum())

    @cached_property
    def columns(self) -> pl.DataFrame:
        """columns.csv: the analysed columns by rank, then the others."""
        counts = np.bincount(self.flagged[1], minlength=len(self.analysed))
        ranked = [self.analysed[j] for j in self.ranking]
        analysed = {
            "column": [column.name for column in ranked],
            "role": "analysed",
            "rank": np.arange(1, len(ranked) + 1),
            "score": _short(self.anomalies.column_scores[self.ranking]),
            "flagged": counts[self.ranking],
            "missing": [column.numbers.null_count() for column in ranked],
        }
        others = [(name, role) for name, role in self.roles.items() if role != "analysed"]
        rest = pl.DataFrame(others, {"column": pl.String, "role": pl.String}, orient="row")
        return pl.concat([pl.DataFrame(analysed), rest], how="diagonal")

    @cached_property
    def events(self) -> pl.DataFrame:
        """events.csv: the highest score first, with rows counted from 1."""
        events, timeline = self.anomalies.events, self.timeline
        places = np.array([(e.start, e.stop - 1, e.peak, *e.columns[:1]) for e in events], int)
        first, last, peak, column = places.reshape(-1, 4).T
        frame = {
            "kind": pl.Series([event.kind for event in events], dtype=pl.String),
            "column": pl.Series(
                [", ".join(self.analysed[j].name for j in e.columns) for e in events],
                dtype=pl.String,
            ),
            "first_row": timeline.rows(first) + 1,
            "last_row": timeline.rows(last) + 1,
            "rows": last - first + 1,
        }
        if timeline.columns:
            frame["start"] = timeline.stamps(timeline.rows(first))
            frame["end"] = timeline.stamps(timeline.rows(last))
        frame["score"] = _short(np.array([event.score for event in events]))
        frame["peak_row"] = timeline.rows(peak) + 1
        frame["value"] = self.values[peak, column]
        frame["expected"] = self.estimates(self.anomalies.expected, peak, column)
        return pl.DataFrame(frame)

    def estimates(self, array: np.ndarray, places: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Cells of an array shaped like `values`, without digits that mean nothing."""
        cells, decimals = array[places, columns].astype(float), self._decimals[columns]
        # Dividing by an exact power of ten gives the float that prints shortest.
        scale = 10.0 ** np.clip(decimals, 0, 22)
        exact = (decimals > 22) | (np.abs(cells) > 2.0**52 / scale)
        return np.where(exact, cells, np.rint(np.where(exact, 0, cells) * scale) / scale)

    @cached_property
    def _decimals(self) -> np.ndarray:
        sample = self.anomalies.expected[:: len(self.values) // 1000 + 1]
        spread = np.fmax.reduce(sample) - np.fmin.reduce(sample)
        return _DIGITS - np.ceil(np.log10(np.where(spread > 0, spread, 1e-300)))

    def carried(self, *roles: str) -> list[Column]:
        return [column for column in self.table.columns if self.roles[column.name] in roles]


def write_outputs(run: TableRun, folder: Path, n_jobs: int | None) -> None:
    """Write each of FILES. cleaned.csv takes as long as the others, so it goes beside them."""
    write_csv(folder / "columns.csv", run.columns)
    writes: list[Callable[[], None]] = [
        partial(write_changed, folder / "cleaned.csv", run.table, *_changes(run)),
        partial(_write_scores, run, folder / "scores.csv"),
        partial(_write_anomalies, run, folder / "anomalies.csv"),
        lambda: write_csv(folder / "events.csv", run.events),
    ]
    with Workers(n_jobs) as workers:
        workers.map(operator.call, writes)


def _short(scores: np.ndarray) -> pl.Series:
    return pl.Series(scores, dtype=pl.Float64).round_sig_figs(_DIGITS)


def _with_keys(
    rows: np.ndarray, keys: dict[str, pl.Series], findings: dict[str, pl.Series]
) -> list[tuple[str, pl.Series]]:
    """The row number, the user's own columns, then ours, whose names the user's never take."""
    ours = {"row", *findings}
    theirs = [(f"{name} (input)" if name in ours else name, cells) for name, cells in keys.items()]
    return [("row", pl.Series(rows + 1)), *theirs, *findings.items()]


def _write_scores(run: TableRun, path: Path) -> None:
    found, restore = run.anomalies, run.timeline.restore
    names = pl.Series([column.name for column in run.analysed])
    flagged = restore(found.row_flags)
    worst = np.zeros(len(found.row_flags), int)
    worst[found.row_flags] = found.cell_scores[found.row_flags].argmax(axis=1)
    findings = {
        "score": _short(restore(found.row_scores)),
        "flagged": pl.Series(flagged.astype(np.int8)),
        "worst_column": names.gather(restore(worst)).set(pl.Series(~flagged), None),
    }
    keys = {c.name: c.standard() for c in run.carried(*CARRIED)}
    write_csv(path, _with_keys(np.arange(len(run.table)), keys, findings))


def _write_anomalies(run: TableRun, path: Path) -> None:
    scores = run.anomalies.cell_scores[run.flagged]
    order = np.argsort(-scores, kind="stable")
    places, columns = (axis[order] for axis in run.flagged)
    rows = run.timeline.rows(places)
    findings = {
        "column": pl.Series([column.name for column in run.analysed]).gather(columns),
        "value": pl.Series(run.values[places, columns]),
        "expected": pl.Series(run.estimates(run.anomalies.expected, places, columns)),
        "score": _short(scores[order]),
    }
    keys = {column.name: column.standard(rows) for column in run.carried("time", "id")}
    write_csv(path, _with_keys(rows, keys, findings))


def _changes(run: TableRun) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    """The cells that cleaning changes: their data rows, ascending, their columns and new values."""
    places, columns = run.flagged
    new = run.estimates(run.anomalies.expected, places, columns)
    if run.filled is not None:
        gaps = np.isnan(run.values) & [bool(column.numbers.count()) for column in run.analysed]
        at, of = np.nonzero(run.timeline.restore(gaps))
        at = at if run.timeline.slots is None else run.timeline.slots[at]
        places, columns = np.r_[places, at], np.r_[columns, of]
        new = np.r_[new, run.estimates(run.filled, at, of)]
    rows = run.timeline.rows(places)
    order = np.argsort(rows, kind="stable")
    position = {name: j for j, name in enumerate(run.table.names)}
    positions = np.array([position[column.name] for column in run.analysed])
    return rows[order], positions[columns[order]], pl.Series(new[order])
