"""The method from end to end, on a plain array: learn what is normal, and score against it."""

from typing import NamedTuple

import numpy as np

from ranksplit.anomalies.blocks import sample_rows
from ranksplit.anomalies.cells import Cells, Split, swaying_drifts
from ranksplit.anomalies.drift import Wander
from ranksplit.anomalies.events import noisy_columns
from ranksplit.anomalies.result import Stretch
from ranksplit.anomalies.robust import Scaling
from ranksplit.anomalies.rows import Bulk, Rows
from ranksplit.anomalies.seasons import Seasons
from ranksplit.anomalies.spikes import Spikes
from ranksplit.anomalies.stuck import Holds, repeated_runs
from ranksplit.anomalies.subspace import Subspace, fit_subspace
from ranksplit.support.threads import Workers

# In robust deviations of the log distance, which is close to Gaussian for normal rows.
ROW_THRESHOLD = 5.0
# A row's worst cell starts to count at this share of the cell threshold.
CELL_ONSET = 0.7
# Rows are never taken to vary less than this in log distance, as tied or very wide rows would
# suggest. So a row must be 1.65 times the typical squared distance to be flagged for it.
LEAST_ROW_SPREAD = 0.1


class Normal(NamedTuple):
    """Everything that is learnt. The last three are for series only."""

    scaling: Scaling
    subspace: Subspace
    spikes: Spikes
    bulk: Bulk
    typical: np.ndarray  # The median log distance of a row, and its spread.
    holds: Holds | None
    wander: Wander | None
    seasons: Seasons | None


class Scores(NamedTuple):
    cells: Cells
    rows: np.ndarray
    columns: np.ndarray | float = 0.0  # Evidence against a column that no cell of it shows.


def learn(
    X: np.ndarray,
    *,
    ordered: bool,
    period: int | None,
    rank: int | None,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Normal, Scores]:
    """Fit every part, and score the rows that were fitted."""
    holds, stuck, seasons, seasonal, wander = None, [], None, None, None
    if ordered:
        runs = repeated_runs(X, workers)
        holds = Holds.fit(runs, X.shape[1])
        stuck = holds.find(runs)
    sample = sample_rows(X.shape, rng)
    known = _trusted(X, stuck, sample)
    scaling = Scaling.fit(known)
    if period:
        trusted = _trusted(X, stuck, np.arange(len(X)))
        seasons = Seasons.fit(trusted, scaling, period)
        seasonal = seasons.expected(trusted, fitted=True)
        X, known = X - seasonal, known - seasonal[sample]
        scaling = Scaling.fit(known, least=scaling.floor * scaling.scale)

    subspace, trial = _fit_factors(known, scaling, ordered, len(known) == len(X), rank, workers)
    if trial and not stuck:
        split, wander = trial
    else:
        split = Split(X, scaling, subspace, stuck, workers)
        wander = split.find_drifts() if ordered else None
    spikes = split.fit_spikes(sample, ordered)
    cells = split.score(spikes, ordered)
    del split, trial

    rows = Rows(X, cells.expected, scaling, workers)
    bulk = Bulk.fit(rows, ordered, rng)
    distances = bulk.log_distances(rows)
    # The lower half gives the spread, since anomalies may fill much of the upper one.
    low, middle = np.quantile(distances, [0.1, 0.5])
    typical = np.array([middle, max((middle - low) / 1.28, LEAST_ROW_SPREAD)])
    normal = Normal(scaling, subspace, spikes, bulk, typical, holds, wander, seasons)
    scores = _finished(normal, cells, distances, seasonal)
    return normal, scores._replace(columns=noisy_columns(subspace.spread, scaling))


def score(normal: Normal, X: np.ndarray, workers: Workers) -> Scores:
    """Score other rows."""
    stuck = normal.holds.find(repeated_runs(X, workers)) if normal.holds else []
    seasonal = None
    if normal.seasons:
        seasonal = normal.seasons.expected(_trusted(X, stuck, np.arange(len(X))), fitted=False)
        X = X - seasonal
    split = Split(X, normal.scaling, normal.subspace, stuck, workers)
    if normal.wander:
        split.find_drifts(normal.wander)
    cells = split.score(normal.spikes, ordered=normal.wander is not None)
    distances = normal.bulk.log_distances(Rows(X, cells.expected, normal.scaling, workers))
    return _finished(normal, cells, distances, seasonal)


def _fit_factors(
    sample: np.ndarray,
    scaling: Scaling,
    ordered: bool,
    whole: bool,
    rank: int | None,
    workers: Workers,
) -> tuple[Subspace, tuple[Split, Wander] | None]:
    """The subspace of the sampled rows, fitted again without the drifts that it reveals.

    If the sample is the `whole` table and the first fit stands, its search for drifts comes too.
    """
    Z = scaling.apply(sample)
    subspace = fit_subspace(Z, np.isnan(Z), scaling.floor, rank, workers)
    if not ordered:
        return subspace, None
    split = Split(sample, scaling, subspace, [], workers)
    wander = split.find_drifts(brief=whole)
    if sure := swaying_drifts(split.stretches):
        hidden = np.isnan(_trusted(Z, sure, np.arange(len(Z))))
        return fit_subspace(Z, hidden, scaling.floor, rank, workers, subspace), None
    return subspace, (split, wander) if whole else None


def _trusted(X: np.ndarray, stretches: list[Stretch], rows: np.ndarray) -> np.ndarray:
    """A copy of these rows, which are in order, with NaN in the stretches."""
    values = X[rows]
    for stretch in stretches:
        first, stop = np.searchsorted(rows, [stretch.start, stretch.stop])
        values[first:stop, stretch.column] = np.nan
    return values


def _finished(
    normal: Normal, cells: Cells, distances: np.ndarray, seasonal: np.ndarray | None
) -> Scores:
    """Join each row's distance with its worst cell, so that a flagged cell flags its row."""
    far = (distances - normal.typical[0]) / normal.typical[1]
    worst = cells.worst / normal.spikes.threshold
    weight = np.clip((worst - CELL_ONSET) / (1 - CELL_ONSET), 0, 1)
    # Past the threshold a cell adds little: one wild value is less than a row that is all wrong.
    lifted = ROW_THRESHOLD + 0.3 * (np.maximum(far, 0) + np.log(np.maximum(worst, 1)))
    if seasonal is not None:
        cells = cells._replace(expected=cells.expected + seasonal)
    return Scores(cells, far + weight * np.maximum(lifted - far, 0))
