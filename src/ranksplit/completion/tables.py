"""Completion of a dense table whose rows have no order."""

import numpy as np

from ranksplit.completion.estimates import Fit, Grid
from ranksplit.completion.factors import FactorModel, learning_rows
from ranksplit.completion.scale import centres_and_spreads, quantiles
from ranksplit.completion.tuning import Entries, Search

_CUTOFF = 4.5  # Deviations from a cell's prediction by the others, beyond which it is corrupt.
_WILD = 8.0  # Spreads from its column's median, beyond which a cell starts out as suspect.
_FARTHEST = 1e8  # Spreads; squares of anything nearer are safe to add.
_LEAST_DEVIATION = 1e-4  # Spreads; smaller errors are the fit's own.
_MOST_ROUNDS = 10


class Units:
    """Takes a table to columns of about unit spread, and back."""

    def __init__(self, table: np.ndarray) -> None:
        self.centre, self.spread = centres_and_spreads(table)
        self.table = ((table - self.centre) / self.spread).clip(-_FARTHEST, _FARTHEST)
        self.wild = np.abs(self.table) > _WILD

    def restore(self, standard: np.ndarray) -> np.ndarray:
        return standard * self.spread + self.centre


def without(table: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.where(cells, np.nan, table)


def fit_table(table: np.ndarray, search: Search, suspects=None, guess: int = 0) -> Fit:
    """Fit a factor model, setting aside the cells that the rest of their row contradicts."""
    units = Units(table)
    y = units.table
    corrupt = units.wild if suspects is None else units.wild | suspects
    rows = learning_rows(y, search.seed)
    train = without(y[rows], corrupt[rows])
    seen = np.nonzero(~np.isnan(y[rows]))
    probe = Entries(*seen, y[rows][seen])
    most = min(len(rows), y.shape[1]) - 1

    def start(rank: int) -> FactorModel:
        return FactorModel(train, rank, search.workers, search.seed)

    if len(chosen := search.hold_out(len(probe.values))):
        probe = probe[chosen]
        train[probe.rows, probe.cols] = np.nan
        model, errors = search.tune(start, train, probe, most, guess)
    else:
        model, errors = start(min(most, search.untuned_rank)), np.full(len(probe.values), np.nan)

    for _ in range(_MOST_ROUNDS):
        search.settle(model, without(y[rows], corrupt[rows]), probe)
        mean, variance = model.leave_one_out(without(y, corrupt))
        scores = np.abs(y - mean) / np.sqrt(variance + _LEAST_DEVIATION**2)
        before, corrupt = corrupt, _revise(corrupt, scores)
        if (before != corrupt).sum() <= 0.02 * corrupt.sum():
            break

    errors = (errors * units.spread[probe.cols])[~corrupt[rows[probe.rows], probe.cols]]
    choices = {
        "model": "factors",
        "rank": model.rank,
        "regularisation": model.strength,
        "noise_level": float(np.median(np.sqrt(model.noise) * units.spread)),
        "validation_rmse": root_mean_square(errors),
    }
    return Fit(Grid(units.restore(mean)), scores[~np.isnan(y)], _CUTOFF, choices)


def root_mean_square(errors: np.ndarray) -> float:
    return float(np.hypot.reduce(errors) / np.sqrt(len(errors))) if len(errors) else np.nan


def _revise(corrupt: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Clear the cells that fit, and add each row's worst: one bad cell puts its whole row off."""
    scores /= np.maximum(quantiles(scores, [0.68])[0], 1)
    trusted = np.nan_to_num(np.where(corrupt, 0, scores))
    worst = trusted >= 0.6 * trusted.max(axis=1, keepdims=True)
    return (scores > _CUTOFF) & (corrupt | worst)
