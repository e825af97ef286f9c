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


class Holds(NamedTuple):
    """How long each column may hold a value."""

    usual: np.ndarray
    rests: np.ndarray  # Rows of (column, value, usual length).

    @classmethod
    def fit(cls, X: np.ndarray, runs: dict[int, tuple[np.ndarray, np.ndarray]]) -> Self:
        usual, rests = np.ones(X.shape[1]), []
        for column, (starts, lengths) in runs.items():
            n_runs = len(X) - int((lengths - 1).sum())
            if n_runs < FEWEST_CHANGES:
                usual[column] = np.inf
                continue
            beaten = max(LONG_RUNS, int(LONG_SHARE * n_runs))
            if len(lengths) > beaten:
                usual[column] = np.partition(lengths, -beaten - 1)[-beaten - 1]
            long = lengths > 2 * usual[column]
            held, lengths = X[starts[long], column], lengths[long]
            values, counts = np.unique(held, return_counts=True)
            rests += [
                (column, value, np.sort(lengths[held == value])[-RESTS])
                for value in values[counts >= RESTS]
            ]
        return cls(usual, np.array(rests, np.float64).reshape(-1, 3))

    def find(self, X: np.ndarray, runs: dict[int, tuple[np.ndarray, np.ndarray]]) -> list[Stretch]:
        """The runs that come near the threshold, or pass it."""
        found = []
        for column, (starts, lengths) in runs.items():
            usual = np.full(len(starts), self.usual[column])
            for _, value, length in self.rests[self.rests[:, 0] == column]:
                usual[X[starts, column] == value] = length
            scores = 5 * np.sqrt(lengths / (FACTOR * usual + SLACK))
            found += [
                Stretch("stuck", column, int(starts[k]), int(starts[k] + lengths[k]), scores[k])
                for k in np.flatnonzero(scores > 4)
            ]
        return found


def repeated_runs(X: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The first rows and lengths of the runs of two or more equal values, by column."""
    same = X[1:] == X[:-1]
    runs = {}
    for column in np.flatnonzero(same.any(axis=0)).tolist():
        edges = np.flatnonzero(np.diff(same[:, column], prepend=False, append=False))
        runs[column] = edges[::2], edges[1::2] - edges[::2] + 1
    return runs
