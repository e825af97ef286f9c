"""The length of the cycle that a table's columns share, if there is one."""

import numpy as np

from ranksplit.completion.kriging import variogram

_FEWEST_CYCLES, _MOST_MULTIPLES = 3, 12
_LEAST_DIP = 0.04  # Of the variance.
_NEARLY = 0.6  # A lag whose dip is this share of the deepest is the period; that one a multiple.


def find_period(series: np.ndarray) -> int | None:
    """The shortest lag at which the standardised columns nearly repeat."""
    lags = len(series) // _FEWEST_CYCLES + 2
    if lags < 4:
        return None
    halves, pairs = variogram(_detrended(series), lags)
    weight = pairs.sum(axis=1)
    known = np.flatnonzero(weight > 0.1 * weight[1:].max())
    if len(known) < 4:
        return None
    change = (halves * pairs).sum(axis=1)[known] / weight[known]
    # The variogram of a series without a cycle only rises, but for chance.
    dips = (np.maximum.accumulate(change) - change) / (np.median(change) + 1e-300)
    least = max(_NEARLY * dips.max(), _LEAST_DIP + 6 / np.sqrt(weight[known].min()))
    deep = dips >= least
    if not deep.any():
        return None
    first = np.argmax(deep)
    stop = known.searchsorted(1.5 * known[first], "left")
    rough = known[first + np.argmin(change[first : max(stop, first + 1)])]
    # The dips at its multiples fix the period's length more finely than the first one does.
    lengths = np.arange(round(0.95 * rough), round(1.05 * rough) + 1)
    multiples = np.arange(1, np.clip(lags // lengths[-1], 1, _MOST_MULTIPLES) + 1)
    combs = np.interp(np.outer(lengths, multiples), known, change).sum(axis=1)
    return int(lengths[combs.argmin()])


def _detrended(series: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(series)
    counts = seen.sum(axis=0).clip(1)
    time = np.arange(len(series))[:, None] * seen
    time = (time - time.sum(axis=0) / counts) * seen
    slope = np.nansum(time * series, axis=0) / (time**2).sum(axis=0).clip(1)
    rest = series - slope * time - np.nansum(series, axis=0) / counts
    return rest / np.sqrt(np.nansum(rest**2, axis=0) / counts + 1e-12)
