"""The result of the table job, and the five CSV files made from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from ranksplit.anomalies import Anomalies
from ranksplit.io.tables import Column, Table, write_batches, write_csv
from ranksplit.jobs.table_order import Timeline
from ranksplit.jobs.table_roles import CARRIED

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

    def estimates(
        self, array: np.ndarray, places: np.ndarray, columns: np.ndarray | int
    ) -> np.ndarray:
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


def write_outputs(run: TableRun, folder: Path) -> None:
    """Write each of FILES."""
    _write_scores(run, folder / "scores.csv")
    _write_anomalies(run, folder / "anomalies.csv")
    write_csv(folder / "events.csv", run.events)
    write_csv(folder / "columns.csv", run.columns)
    _write_cleaned(run, folder / "cleaned.csv")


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
    worst = names.gather(restore(found.cell_scores.argmax(axis=1)))
    findings = {
        "score": _short(restore(found.row_scores)),
        "flagged": pl.Series(flagged.astype(np.int8)),
        "worst_column": worst.set(pl.Series(~flagged), None),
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


def _changes(run: TableRun) -> dict[str, tuple[np.ndarray, pl.Series]]:
    """For each column that cleaning changes: the data rows, ascending, and their new text."""
    places, columns = run.flagged
    by_column = np.argsort(columns, kind="stable")
    ends = np.searchsorted(columns[by_column], np.arange(1, len(run.analysed)))
    changes = {}
    for j, at in enumerate(np.split(places[by_column], ends)):
        column = run.analysed[j]
        new = run.estimates(run.anomalies.expected, at, j)
        if run.filled is not None and column.numbers.count():
            gaps = column.numbers.is_null().arg_true().to_numpy()
            gaps = gaps if run.timeline.slots is None else run.timeline.slots[gaps]
            at, new = np.r_[at, gaps], np.r_[new, run.estimates(run.filled, gaps, j)]
        if len(at):
            rows = run.timeline.rows(at)
            order = np.argsort(rows)
            changes[column.name] = rows[order], pl.Series(new[order]).cast(pl.String)
    return changes


def _write_cleaned(run: TableRun, path: Path) -> None:
    changes = _changes(run)

    def change(column: Column, part: slice, cells: pl.Series) -> pl.Series:
        if column.name not in changes:
            return cells
        rows, new = changes[column.name]
        first, stop = np.searchsorted(rows, [part.start, part.stop])
        return cells.scatter(rows[first:stop] - part.start, new[first:stop])

    write_batches(path, run.table, change)
