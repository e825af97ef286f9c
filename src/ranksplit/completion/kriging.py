"""Each step of a series predicted from its nearest observed neighbours in time."""

import numpy as np
import scipy.fft
import scipy.optimize

from ranksplit.support.jit import jit
from ranksplit.support.threads import Workers

_SIDE = 5  # Neighbours on each side. Nearer ones screen off those beyond.
_JITTER = 1e-7  # Of the variance; keeps a very smooth covariance positive definite.


def lagged_sums(a: np.ndarray, b: np.ndarray, lags: int) -> np.ndarray:
    """The sums over t of (a[t] b[t + lag] + b[t] a[t + lag]) / 2, for each lag and column."""
    size = scipy.fft.next_fast_len(len(a) + lags, real=True)
    left = scipy.fft.rfft(a, size, axis=0)
    right = left if b is a else scipy.fft.rfft(b, size, axis=0)
    return scipy.fft.irfft((left.conj() * right).real, size, axis=0)[:lags]


def variogram(series: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Half the mean squared change at each lag and column, and how many pairs it rests on."""
    seen, y = 1.0 - np.isnan(series), np.nan_to_num(series)
    pairs = np.rint(lagged_sums(seen, seen, lags))
    halves = lagged_sums(y**2, seen, lags) - lagged_sums(y, y, lags)
    return np.maximum(halves, 0) / np.maximum(pairs, 1), pairs


def fit_covariances(series: np.ndarray, workers: Workers) -> np.ndarray:
    """Each column's autocovariance, (columns, lags): a mix of white, rough and smooth parts."""
    length = len(series)
    reach = max(2, length // 4)
    lags = np.unique(np.geomspace(1, reach - 1, 40).round().astype(int))
    scaled = np.arange(length)[:, None] / np.geomspace(1, reach, 10)
    smooth = (1 + scaled + scaled**2 / 3) * np.exp(-scaled)  # Matern 5/2
    shapes = np.column_stack([np.arange(length) == 0, np.exp(-scaled), smooth])
    halves, pairs = variogram(series, reach)
    variances = (np.nan_to_num(series) ** 2).sum(axis=0) / np.maximum(pairs[0], 1)
    # The last equation, at an infinite lag, ties the parts' sum to the variance.
    design = np.vstack([1 - shapes[lags], np.ones(shapes.shape[1])])
    mixes = np.zeros((len(variances), shapes.shape[1]))
    for column in np.flatnonzero(variances > 0):
        target = np.r_[halves[lags, column], variances[column]] / variances[column]
        trust = np.sqrt(np.r_[pairs[lags, column] / lags, pairs[0, column] / reach])
        trust /= target + _JITTER
        mixes[column] = scipy.optimize.nnls(design * trust[:, None], target * trust, maxiter=999)[0]
    mixes[:, 0] += _JITTER
    return mixes @ shapes.T


def krige(series: np.ndarray, covariances: np.ndarray, workers: Workers) -> np.ndarray:
    """Simple kriging of zero-mean columns. No cell is used to predict itself."""
    means = np.empty(series.shape[::-1])

    def task(column: int) -> None:
        times = np.flatnonzero(~np.isnan(series[:, column]))
        near, work = np.empty(2 * _SIDE, np.intp), np.empty((2 * _SIDE + 2, 2 * _SIDE))
        _krige(times, series[times, column], covariances[column], near, work, means[column])

    workers.map(task, range(len(means)))
    return means.T


@jit
def _krige(
    times: np.ndarray,
    values: np.ndarray,
    covariance: np.ndarray,
    near: np.ndarray,
    work: np.ndarray,
    mean: np.ndarray,
) -> None:
    after = 0
    for t in range(len(mean)):
        if after < len(times) and times[after] < t:
            after += 1
        count, index = 0, after - _SIDE if after > _SIDE else 0
        while index < len(times) and count < 2 * _SIDE:
            if times[index] != t:
                near[count] = index
                count += 1
            index += 1
        # Cholesky of the neighbours' covariance K, carried through two more rows, k and y,
        # whose product is then k' inv(K) y.
        for j in range(count):
            for i in range(j, count):
                work[i, j] = covariance[times[near[i]] - times[near[j]]]
            work[count, j] = covariance[abs(times[near[j]] - t)]
            work[count + 1, j] = values[near[j]]
        total = 0.0
        for j in range(count):
            inverse = 1.0 / work[j, j]
            total += work[count, j] * work[count + 1, j] * inverse
            for m in range(j + 1, count):
                share = work[m, j] * inverse
                for i in range(m, count + 2):
                    work[i, m] -= share * work[i, j]
        mean[t] = total
