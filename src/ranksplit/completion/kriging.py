"""Each step of a series predicted from its nearest observed neighbours in time."""

import numpy as np
import scipy.fft
import scipy.optimize

from ranksplit.support.jit import jit
from ranksplit.support.threads import Workers

_SIDE = 4  # Neighbours on each side. Nearer ones screen off those beyond.
_LANES = 48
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


def fit_covariances(series: np.ndarray) -> np.ndarray:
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


def krige(
    series: np.ndarray, covariances: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances by simple kriging of zero-mean columns. No cell predicts itself."""
    means, variances = np.empty((2, *series.shape[::-1]))

    def task(column: int) -> None:
        times = np.flatnonzero(~np.isnan(series[:, column]))
        count = np.clip(len(times) - 1, 0, 2 * _SIDE)
        near, work = np.empty(count, np.intp), np.zeros((count + 1, count + 2, _LANES))
        _krige(
            times,
            series[times, column],
            covariances[column],
            near,
            work,
            means[column],
            variances[column],
        )

    workers.map(task, range(len(means)))
    return means.T, variances.T


@jit
def _krige(
    times: np.ndarray,
    values: np.ndarray,
    covariance: np.ndarray,
    near: np.ndarray,
    work: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    """`_LANES` steps at a time, so that the elimination's inner loop runs across them in SIMD."""
    count, lanes, after = len(near), work.shape[2], 0
    for first in range(0, len(mean), lanes):
        for lane in range(lanes):
            t = min(first + lane, len(mean) - 1)
            if after < len(times) and times[after] < t:
                after += 1
            observed = after < len(times) and times[after] == t
            index = max(0, min(after - _SIDE, len(times) - count - observed))
            for j in range(count):
                index += times[index] == t
                near[j] = times[index]
                work[j, count, lane] = covariance[np.uintp(abs(near[j] - t))]
                work[j, count + 1, lane] = values[index]
                for i in range(j + 1):
                    work[i, np.uintp(j), lane] = covariance[np.uintp(near[j] - near[i])]
                index += 1
            work[count, count, lane], work[count, count + 1, lane] = covariance[0], 0.0
        # Eliminating the neighbours' covariance K from [[K, k, y], [k', c, 0]] leaves the variance
        # c - k' inv(K) k, and minus the mean k' inv(K) y.
        for j in range(count):
            for m in range(j + 1, count + 1):
                for lane in range(lanes):
                    work[m, j, lane] = work[j, m, lane] / work[j, j, lane]
                for i in range(m, count + 2):
                    for lane in range(lanes):
                        work[m, i, lane] -= work[m, j, lane] * work[j, i, lane]
        for lane in range(min(lanes, len(mean) - first)):
            mean[first + lane] = -work[count, count + 1, lane]
            variance[first + lane] = work[count, count, lane]
