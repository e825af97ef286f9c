"""Stuck readings: one value repeated for far longer than its column ever holds one."""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.blocks import row_blocks
from ranksplit.anomalies.result import Stretch
from ranksplit.support.threads import Workers

# A column's usual longest hold is beaten by 1% of its runs, and by three at least, so that a few
# stuck spells do not become the norm.
LONG_SHARE, LONG_RUNS = 0.01, 3
# A value held for long this many times is a resting state, such as no flow at night.
RESTS = 3
# A column that changes fewer times than this is a setting, and may hold for ever.
FEWEST_CHANGES = 20
# A run scores 5 at 5 x the usual longest hold + 3: eight rows where values never repeat.
FACTOR, SLACK = 5, 3


class Runs(NamedTuple):
    """A column's runs of two or more equal readings. A gap does not end one."""

    starts: np.ndarray
    stops: np.ndarray
    lengths: np.ndarray  # In readings.
    values: np.ndarray
    total: int  # The number of runs, single readings included.


class Holds(NamedTuple):
    """How long each column may hold a value."""

    usual: np.ndarray
    rests: np.ndarray  # Rows of (column, value, usual length).

    @classmethod
    def fit(cls, runs: dict[int, Runs], width: int) -> Self:
        usual, rests = np.ones(width), []
        for column, (_, _, lengths, held, total) in runs.items():
            if total < FEWEST_CHANGES:
                usual[column] = np.inf
                continue
            beaten = max(LONG_RUNS, int(LONG_SHARE * total))
            if len(lengths) > beaten:
                usual[column] = np.partition(lengths, -beaten - 1)[-beaten - 1]
            long = lengths > 2 * usual[column]
            held, lengths = held[long], lengths[long]
            values, counts = np.unique(held, return_counts=True)
            rests += [
                (column, value, np.sort(lengths[held == value])[-RESTS])
                for value in values[counts >= RESTS]
            ]
        return cls(usual, np.array(rests, np.float64).reshape(-1, 3))

    def find(self, runs: dict[int, Runs]) -> list[Stretch]:
        """The runs that come near the threshold, or pass it."""
        found = []
        for column, (starts, stops, lengths, held, _) in runs.items():
            usual = np.full(len(starts), self.usual[column])
            for _, value, length in self.rests[self.rests[:, 0] == column]:
                usual[held == value] = length
            scores = 5 * np.sqrt(lengths / (FACTOR * usual + SLACK))
            found += [
                Stretch("stuck", column, int(starts[k]), int(stops[k]), scores[k])
                for k in np.flatnonzero(scores > 4)
            ]
        return found


def repeated_runs(X: np.ndarray, workers: Workers) -> dict[int, Runs]:
    """The runs of the columns that have any."""

    def glance(rows: slice) -> np.ndarray:
        block = X[max(rows.start - 1, 0) : rows.stop]
        return ((block[1:] == block[:-1]) | np.isnan(block[1:])).any(axis=0)

    columns = np.flatnonzero(np.any(workers.map(glance, row_blocks(*X.shape)), axis=0)).tolist()
    found = workers.map(lambda j: _runs(np.ascontiguousarray(X[:, j])), columns)
    return {j: runs for j, runs in zip(columns, found, strict=True) if len(runs.starts)}


def _runs(series: np.ndarray) -> Runs:
    gaps = np.isnan(series)
    rows = np.flatnonzero(~gaps) if gaps.any() else None
    readings = series if rows is None else series[rows]
    edges = np.flatnonzero(np.diff(readings[1:] == readings[:-1], prepend=False, append=False))
    lengths = edges[1::2] - edges[::2] + 1
    edges = edges if rows is None else rows[edges]
    total = len(readings) - int((lengths - 1).sum())
    return Runs(edges[::2], edges[1::2] + 1, lengths, series[edges[::2]], total)
