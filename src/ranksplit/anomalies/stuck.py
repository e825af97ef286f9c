"""Stuck readings: one value repeated for far longer than its column ever holds one."""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.result import Stretch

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


def repeated_runs(X: np.ndarray) -> dict[int, Runs]:
    """The runs of the columns that have any."""
    same, gaps = X[1:] == X[:-1], np.isnan(X)
    gappy, runs = gaps.any(axis=0), {}
    for column in np.flatnonzero(same.any(axis=0) | gappy).tolist():
        rows, repeats = np.arange(len(X)), same[:, column]
        if gappy[column]:
            rows = np.flatnonzero(~gaps[:, column])
            readings = X[rows, column]
            repeats = readings[1:] == readings[:-1]
        edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False))
        if len(edges):
            starts, lengths = rows[edges[::2]], edges[1::2] - edges[::2] + 1
            total = len(rows) - int((lengths - 1).sum())
            runs[column] = Runs(starts, rows[edges[1::2]] + 1, lengths, X[starts, column], total)
    return runs
