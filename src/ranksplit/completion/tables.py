"""Completion of a dense table whose rows have no order."""

import numpy as np

from ranksplit.api import decompose
from ranksplit.completion.estimates import Fit, Grid
from ranksplit.completion.factors import FactorModel, learning_rows
from ranksplit.completion.scale import Units, root_mean_square, without
from ranksplit.completion.tuning import Entries, Search, gain
from ranksplit.results.decomposition import Decomposition
from ranksplit.support.quantiles import column_quantiles

_CUTOFF = 4.5  # Deviations from a cell's prediction by the others, beyond which it is corrupt.
_LENIENT_CUTOFF = 9.0  # For heavy tails, where large errors still tell about the rest of the row.
_LARGEST_TAIL = 0.015  # A larger share of the cells between the two cutoffs is corruption.
_LEAST_DEVIATION = 1e-5  # Spreads; smaller errors are the fit's own.
_LEAST_SCALE = 0.6  # The most that scores are sharpened while outliers still inflate the noise.
_MOST_SCREENINGS, _MOST_ROUNDS, _SWEEPS_A_ROUND = 3, 12, 2
_HIGH_RANK = 40  # The factor model's cost grows as the rank's cube; beyond this it is left out.
_WIDE = 3  # With this many columns a row, there are too few cells to learn each column's noise.


def fit_table(table: np.ndarray, search: Search) -> Fit:
    """Fit a factor model, setting aside the cells that the rest of their row contradicts.

    `decompose` supplies the first suspects and the first guess at the rank.
    """
    units, wide = Units(table), table.shape[1] > _WIDE * len(table)
    suspects, guess = units.wild, 0
    if min(table.shape) > 1:
        most, threads = search.rank or search.max_rank, search.workers.count
        first = decompose(
            table, max_rank=most, random_state=search.seed, n_jobs=threads, warn=False
        )
        if _HIGH_RANK < first.rank < min(table.shape) / 3:
            return _as_fit(first, table, search)
        suspects, guess = suspects | (np.abs(first.sparse) > 0), first.rank + wide

    def turned(array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array.T) if wide else array

    # In a column that is mostly one value, such as a flag, every other value looks like an error.
    tied = (units.table == 0).sum(axis=0) > 0.5 * (~np.isnan(table)).sum(axis=0)
    exempt = tied & ~units.wild
    y, corrupt, exempt = map(turned, (units.table, suspects & ~exempt, exempt))
    rows = learning_rows(y, search.seed)
    learner = _Learner(y[rows], corrupt[rows], exempt[rows], guess, search)
    corrupt[rows] = learner.corrupt
    _, mean, scores = _screen(learner.model, y, corrupt, exempt, learner.cutoff)

    held = learner.held
    spreads = units.spread[rows[held.rows] if wide else held.cols]
    choices = {
        "model": "factors",
        "rank": learner.model.rank,
        "regularisation": round(learner.model.strength, 3),
        "cutoff": learner.cutoff,
        "noise_level": float(np.sqrt(np.median(learner.model.noise)) * np.median(units.spread)),
        "validation_rmse": root_mean_square(learner.errors * spreads),
    }
    scores = turned(scores)[~np.isnan(table)]
    return Fit(Grid(units.restore(turned(mean))), scores, learner.cutoff, choices)


def _as_fit(found: Decomposition, table: np.ndarray, search: Search) -> Fit:
    search.converged, search.n_iter = found.converged, found.n_iter
    deviation = max(found.noise_level, _LEAST_DEVIATION * float(found.low_rank.std()))
    scores = np.abs(table - found.low_rank)[~np.isnan(table)] / deviation
    choices = {"model": "decompose", "rank": found.rank, "noise_level": found.noise_level}
    return Fit(Grid(found.low_rank), scores, _CUTOFF, choices | {"validation_rmse": np.nan})


class _Learner:
    """Screens a standardised table, tunes a model on what is left, and fits it to all of that."""

    def __init__(
        self, table: np.ndarray, corrupt: np.ndarray, exempt: np.ndarray, guess: int, search: Search
    ) -> None:
        self.table, self.corrupt, self.search, self.cutoff = table, corrupt, search, _CUTOFF
        self.exempt, self.guess = exempt, guess
        # Corrupt cells inflate the noise, which hides factors, so each screening starts afresh.
        for _ in range(_MOST_SCREENINGS):
            before = self.corrupt
            self.model = self._start(without(table, before), search.first_rank(guess))
            self.corrupt, _, scores = _screen(self.model, table, before, exempt, _CUTOFF, search)
            if (self.corrupt & ~before).sum() <= 0.2 * self.corrupt.sum() + 0.005 * table.size:
                break

        rows, cols = np.nonzero(~np.isnan(table))
        cells = Entries(rows, cols, table[rows, cols])
        self.held, self.errors = cells[search.hold_out(len(cells.values))], np.empty(0)
        if len(self.held.values):
            self._tune(scores)
        self.corrupt = _screen(self.model, table, self.corrupt, exempt, self.cutoff, search)[0]
        probe = self.held if len(self.errors) else cells
        search.settle(self.model, without(table, self.corrupt), probe)

    def _start(self, table: np.ndarray, rank: int) -> FactorModel:
        rank = min(rank, min(table.shape) - 1)
        return FactorModel(table, rank, self.search.workers, self.search.seed)

    def _tune(self, scores: np.ndarray) -> None:
        search, held, rest = self.search, self.held, self.table.copy()
        rest[held.rows, held.cols] = np.nan
        train, gross = without(rest, self.corrupt), self.corrupt & (scores > _LENIENT_CUTOFF)
        self.held = held[~self.corrupt[held.rows, held.cols]]
        self.model, self.errors = search.tune(
            lambda rank: self._start(train, rank),
            train,
            self.held,
            min(train.shape) - 1,
            self.guess,
        )
        # Corruption lies far out. A few scores that crowd the cutoff are taken for the data's own
        # tail, unless the held-out cells say otherwise.
        mild = (self.corrupt & ~gross).sum()
        if not gross.sum() < mild < _LARGEST_TAIL * np.count_nonzero(~np.isnan(rest)):
            return
        held, lenient = held[~gross[held.rows, held.cols]], self.model.copy()
        gross = _screen(lenient, rest, gross, self.exempt, _LENIENT_CUTOFF, search)[0]
        errors = search.settle(lenient, without(rest, gross), held)
        better, doubt = gain(search.settle(self.model, train, held), errors, bound=20)
        if better > -doubt:
            self.model, self.corrupt, self.cutoff = lenient, gross, _LENIENT_CUTOFF
            self.held, self.errors = held, errors


def _screen(
    model: FactorModel,
    table: np.ndarray,
    corrupt: np.ndarray,
    exempt: np.ndarray,
    cutoff: float,
    search: Search | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Revise which cells are corrupt until that settles, refitting meanwhile if given `search`.

    Returns the corrupt cells, and every cell's prediction and score.
    """
    for _ in range(_MOST_ROUNDS):
        trusted = without(table, corrupt)
        if search:
            for _ in range(_SWEEPS_A_ROUND):
                search.step(model, trusted)
        mean, variance = model.leave_one_out(trusted)
        scores = np.abs(table - mean) / np.sqrt(variance + _LEAST_DEVIATION**2)
        # Of Gaussian errors, 60% are within 0.84 deviations.
        scores /= np.maximum(column_quantiles(scores, 0.6)[0] / 0.84, _LEAST_SCALE)
        np.minimum(scores, cutoff, out=scores, where=exempt)
        # One bad cell puts its whole row off, so only a row's worst cells are blamed at once.
        new = np.where(np.isnan(trusted), 0, scores)
        worst = new >= 0.6 * new.max(axis=1, keepdims=True)
        before, corrupt = corrupt, (scores > cutoff) & (corrupt | worst)
        if (before != corrupt).sum() <= 0.01 * corrupt.sum():
            break
    return corrupt, mean, scores
