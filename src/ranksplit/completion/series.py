"""Completion of a table whose rows are a time series."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ranksplit.completion.blending import gap_kinds, learn_weights, mock_gaps
from ranksplit.completion.chains import Chains
from ranksplit.completion.estimates import Fit, Grid
from ranksplit.completion.period import find_period
from ranksplit.completion.scale import Units, root_mean_square, without
from ranksplit.completion.tuning import Entries, Search
from ranksplit.support.quantiles import column_quantiles

_CUTOFF = 5.0  # Deviations. Real series have heavy tails, so this is above a table's cutoff.
_FIRST_CUTOFF = 4.0  # The first screening errs towards suspicion, since its suspects are reviewed.
_LEAST_DEVIATION = 0.02  # Spreads.
_CELLS_A_LEVEL, _MOST_LEVELS = 150, 6
_FEWEST_HELD = 20
_LEAST_SHARE = 0.08  # Of the heaviest chain's weight.
_CHANCE_ECHOES = 0.25
_OUTGROWN = 1.3  # If clearing suspects widens a column by this factor, the blend is learnt anew.


def fit_series(table: np.ndarray, search: Search, period: int | None) -> Fit:
    """Blend chains of predictors by their errors on mock gaps, with corrupt cells set aside."""
    roots = _is_like_counts(table)
    units = Units(np.sign(table) * np.sqrt(np.abs(table)) if roots else table)
    y = units.table

    def restore(standard: np.ndarray, columns: Any = slice(None)) -> np.ndarray:
        values = standard * units.spread[columns] + units.centre[columns]
        return values * np.abs(values) if roots else values

    clean = without(y, units.wild | _spikes(y))
    blend = _Blend(clean, period, search)
    estimate = blend.predict(clean, learn=True)
    deviation = _deviations(y - estimate, estimate)
    allowed = deviation * blend.chains.isolation(clean)
    scores = np.abs(y - estimate) / allowed
    if (scores > _CUTOFF).any():
        scores = _review(scores, np.abs(y - blend.predict(y, learn=False)) / allowed)
    clean = without(y, scores > _CUTOFF)
    if (_moments(clean)[1] > _OUTGROWN * blend.unit).any():
        blend = _Blend(clean, period, search)
    estimate = blend.predict(clean, learn=True)

    across, held = blend.chains.factors.get("C"), blend.held
    choices = {
        "model": "series",
        "rank": across[0].rank if across else 0,
        "period": blend.chains.period,
        "blend": blend.shares,
        "square_roots": roots,
        "noise_level": float(np.median(restore(estimate + deviation) - restore(estimate))),
        "validation_rmse": root_mean_square(
            restore(held.values, held.cols) - restore(blend.guesses, held.cols)
        ),
    }
    return Fit(Grid(restore(estimate)), scores[~np.isnan(y)], _CUTOFF, choices)


def _review(alone: np.ndarray, together: np.ndarray) -> np.ndarray:
    """Scores from predictions made without the suspects (`alone`) and with them (`together`).

    A real event is borne out by its neighbours or by other columns, which may be suspects too.
    """
    suspect = alone > _CUTOFF
    echoed = suspect & (together < 0.5 * alone)
    # Corrupt cells echo each other only by chance. Where many suspects do, they are real bursts.
    bursty = echoed.sum(axis=0) > _CHANCE_ECHOES * suspect.sum(axis=0) + 2
    return np.where(echoed & bursty, np.minimum(together, _CUTOFF), np.minimum(alone, together))


def _is_like_counts(table: np.ndarray) -> bool:
    """Whether most columns run from near zero upwards, and get noisier as they rise."""
    least, low, high = column_quantiles(table, 0.1, 0.25, 0.75)
    level, change = (table[1:] + table[:-1]) / 2, np.abs(np.diff(table, axis=0))
    calm, busy = (
        column_quantiles(without(change, out), 0.5)[0] for out in (level > low, level < high)
    )
    return bool(np.mean((least >= 0) & (high > 2 * least) & (busy > 1.5 * calm) & (calm > 0)) > 0.6)


class _Blend:
    """Chains, and their weights for each kind of gap and each column."""

    def __init__(self, series: np.ndarray, period: int | None, search: Search) -> None:
        self.offset, self.unit = _moments(series)
        y = (series - self.offset) / self.unit
        gaps, width = np.isnan(y), y.shape[1]
        self.chains = Chains(period or find_period(y), search)
        names = ["TC", "CT", "SCT", "STC", "CST"] if width > 1 else ["T", "ST"]
        names = [name for name in names if self.chains.period or "S" not in name]

        held = mock_gaps(gaps, search.seed)
        train = without(y, held)
        if held.sum() < _FEWEST_HELD:
            # Too short to split. No chain predicts a cell from itself, so observed cells serve.
            train, held = y, ~gaps
        trial = self.chains.run(train, names)
        self.names = [name for name in trial if name]
        guesses = np.column_stack([trial[name][held] for name in self.names])
        kinds, (rows, columns) = gap_kinds(np.isnan(train))[held], np.nonzero(held)
        self.weights = learn_weights(guesses, y[held], kinds, columns, width)
        # A chain that no kind of gap leans on is not worth running again.
        by_kind = self.weights.mean(axis=1)
        useful = (by_kind >= _LEAST_SHARE * by_kind.max(axis=1, keepdims=True)).any(axis=0)
        needed = [name for name, kept in zip(self.names, useful, strict=True) if kept]
        kept = [any(other.startswith(name) for other in needed) for name in self.names]
        if not all(kept):
            self.weights[:] = 0
            self.weights[..., kept] = learn_weights(
                guesses[:, kept], y[held], kinds, columns, width
            )
        used = self.weights[kinds, columns]
        self.held = Entries(rows, columns, series[held])
        self.guesses = (guesses * used).sum(axis=1) * self.unit[columns] + self.offset[columns]
        self.shares = dict(zip(self.names, used.mean(axis=0).round(3).tolist(), strict=True))

    def predict(self, series: np.ndarray, *, learn: bool) -> np.ndarray:
        used = np.flatnonzero(self.weights.any(axis=(0, 1)))
        y = (series - self.offset) / self.unit
        predictions = self.chains.run(y, [self.names[k] for k in used], learn=learn)
        where = gap_kinds(np.isnan(y)), np.arange(y.shape[1])
        terms = (self.weights[:, :, k][where] * predictions[self.names[k]] for k in used)
        return sum(terms, predictions[""]) * self.unit + self.offset


def _moments(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = (~np.isnan(series)).sum(axis=0).clip(1)
    mean = np.nansum(series, axis=0) / counts
    return mean, np.sqrt(np.nansum((series - mean) ** 2, axis=0) / counts).clip(_LEAST_DEVIATION)


def _spikes(series: np.ndarray) -> np.ndarray:
    """Cells far from the median of the five observations around them."""
    level = np.zeros_like(series)
    for column, medians in zip(series.T, level.T, strict=True):
        seen = ~np.isnan(column)
        if seen.any():
            windows = sliding_window_view(np.pad(column[seen], 2, "reflect"), 5)
            medians[seen] = np.sort(windows, axis=1)[:, 2]
    # A fifth or more of the cells are their own median, so the scale needs a higher quantile.
    deviation = _deviations(series - level, level, 0.85)
    return np.abs(series - level) > _FIRST_CUTOFF * deviation


def _deviations(errors: np.ndarray, level: np.ndarray, share: float = 0.75) -> np.ndarray:
    """Each cell's usual error, by column and by level: counts are noisier when they are high."""
    deviations = np.zeros_like(level)
    for error, height, deviation in zip(np.abs(errors.T), level.T, deviations.T, strict=True):
        seen = np.flatnonzero(~np.isnan(error))
        bands = min(_MOST_LEVELS, max(1, len(seen) // _CELLS_A_LEVEL))
        if size := len(seen) // bands:
            cells = seen[np.argsort(height[seen])][-size * bands :].reshape(bands, size)
            usual = np.sort(error[cells], axis=1)[:, int(share * size)] / 1.15
            deviation[:] = np.interp(height, height[cells[:, size // 2]], usual)
    return np.maximum(deviations, _LEAST_DEVIATION)
