"""From flagged cells to events, and to a score for each column."""

from typing import Any

import numpy as np

from ranksplit.anomalies.blocks import row_blocks
from ranksplit.anomalies.result import Event, Stretch
from ranksplit.anomalies.robust import Scaling, spread
from ranksplit.anomalies.subspace import CROWDED, FEWEST_CROWDED
from ranksplit.support.threads import Workers

# A longer run of flags in one column is a drift.
LONGEST_SPIKE = 5
# A whole row's event names this many of its columns.
LEADING = 3
# A cell's part in its column's score grows only logarithmically past this excess.
SATURATION = 5.0
# Columns needed to say what noise is usual, and how much it is taken to vary between them at least.
FEWEST_PEERS, LEAST_LOG_SPREAD = 8, 0.2
# Odd rows of a series with fewer normal ones than this between them are one event.
BRIDGE = 10


def column_scores(scores: np.ndarray, stretches: list[Stretch], workers: Workers) -> np.ndarray:
    """The sum, down each column, of how far its cells' scores exceed what noise reaches."""
    n_rows, width = scores.shape
    # Noise passes this level in a few rows, however long the table.
    level = max(np.sqrt(2 * np.log(n_rows)) - 0.7, 2)

    def evidence(values: np.ndarray) -> np.ndarray:
        return SATURATION * np.log1p(np.maximum(values - level, 0, dtype=float) / SATURATION)

    def total(rows: slice) -> np.ndarray:
        high = np.flatnonzero(scores[rows] > float(level))
        return np.bincount(high % width, evidence(scores[rows].take(high)), width)

    totals = np.sum(workers.map(total, row_blocks(n_rows, width)), axis=0, dtype=float)
    for stretch in stretches:
        # One fault that lasts is less than as many separate ones.
        part = evidence(scores[stretch.start : stretch.stop, stretch.column])
        totals[stretch.column] -= part.sum() * (1 - len(part) ** -0.5)
    return np.maximum(totals, 0)


def noisy_columns(noise: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Evidence against columns that the others predict far worse than usual.

    A sensor that is faulty throughout has no odd cells, since its own noise sets their scale.
    """
    evidence, lively = np.zeros(len(noise)), noise > 2 * scaling.floor
    if lively.sum() >= FEWEST_PEERS:
        logs = np.log([noise[lively], (noise * scaling.scale)[lively]]).T
        logs -= np.median(logs, axis=0)
        relative, absolute = (logs / spread(logs, LEAST_LOG_SPREAD)).T
        # Noise in the input's units tells only if the columns share them.
        oddness = np.where(relative > 1, np.maximum(relative, absolute), 0)
        evidence[lively] = 4 * SATURATION * np.log1p(np.maximum(oddness - 4, 0) / SATURATION)
    return evidence


def find_events(
    scores: np.ndarray,
    flags: np.ndarray,
    row_scores: np.ndarray,
    row_flags: np.ndarray,
    stretches: list[Stretch],
    ordered: bool,
    labels: list[tuple[int, Any]],
) -> list[Event]:
    """Merge neighbouring flags. `labels` has each column's position and name in the input."""
    n_rows, width = scores.shape
    places, names = [(place,) for place, _ in labels], [(name,) for _, name in labels]
    events, loose = [], flags.copy() if stretches else flags
    for kind, column, start, stop, *_ in stretches:
        flagged = start + np.flatnonzero(loose[start:stop, column])
        loose[start:stop, column] = False
        if len(flagged):
            peak = int(flagged[scores[flagged, column].argmax()])
            span = int(flagged[0]), int(flagged[-1]) + 1
            top = float(scores[peak, column])
            events.append(Event(kind, *span, places[column], names[column], peak, top))

    rows, columns = np.divmod(np.flatnonzero(loose), width)
    whole = np.bincount(rows, minlength=n_rows) >= max(CROWDED * width, FEWEST_CROWDED)
    whole |= _unexplained(row_flags, flags, ordered)
    picked = np.flatnonzero(whole)
    starts, stops, peaks = (picked[k] for k in _runs(picked, row_scores[picked], BRIDGE * ordered))
    leading = np.argsort(-scores[peaks], axis=1)[:, :LEADING]
    for start, last, peak, lead in zip(
        *(v.tolist() for v in (starts, stops, peaks, leading)), strict=True
    ):
        where = tuple(labels[j][0] for j in lead), tuple(labels[j][1] for j in lead)
        events.append(Event("whole row", start, last + 1, *where, peak, float(row_scores[peak])))

    # Column by column, with a step between columns so that no run crosses from one to the next.
    keys = np.sort((columns * (n_rows + 1) + rows)[~whole[rows]])
    columns, rows = np.divmod(keys, n_rows + 1)
    values = scores[rows, columns]
    heads, tails, tops = _runs(keys, values, int(ordered))
    fields = columns[heads], rows[heads], rows[tails] + 1, rows[tops], values[tops]
    events += [
        Event("spike" if b - a <= LONGEST_SPIKE else "drift", a, b, places[j], names[j], at, top)
        for j, a, b, at, top in zip(*(field.tolist() for field in fields), strict=True)
    ]
    return sorted(events, key=lambda event: event.score, reverse=True)


def _unexplained(row_flags: np.ndarray, flags: np.ndarray, ordered: bool) -> np.ndarray:
    """Flagged rows, by the run, of which most have no flagged cell to account for them."""
    rows = np.flatnonzero(row_flags)
    first, last, _ = _runs(rows, np.zeros(len(rows)), BRIDGE * ordered)
    explained = np.r_[0, np.cumsum(flags[rows].any(axis=1))]
    lengths = last + 1 - first
    found = np.zeros(len(row_flags), bool)
    found[rows] = np.repeat(explained[last + 1] - explained[first] < lengths / 3, lengths)
    return found


def _runs(keys: np.ndarray, values: np.ndarray, reach: int) -> tuple[np.ndarray, ...]:
    """The first, last and highest member of each run of `keys` within `reach`, as indices."""
    opens = np.diff(keys, prepend=-reach - 1) > reach
    first = np.flatnonzero(opens)
    last = np.r_[first[1:], len(keys)][: len(first)] - 1
    return first, last, np.lexsort((-values, np.cumsum(opens)))[first]
