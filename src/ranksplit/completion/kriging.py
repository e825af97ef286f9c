"""Each step of a series predicted from its nearest observed neighbours in time."""

import numpy as np
import scipy.fft
import scipy.optimize

from ranksplit.support.jit import jit
from ranksplit.support.threads import Workers

_SIDE = 4  # Neighbours on each side. Nearer ones screen off those beyond.
_LANES = 64
_CELLS_A_TASK = 10_000
_JITTER = 1e-7  # Of the variance; keeps a very smooth covariance positive definite.


def variogram(series: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Half the mean squared change at each lag and column, and how many pairs it rests on."""
    seen = ~np.isnan(series.T)
    y, size = np.where(seen, series.T, 0), scipy.fft.next_fast_len(len(series) + lags, real=True)
    ones, values, squares = (scipy.fft.rfft(a, size) for a in (seen, y, y * y))

    def lagged(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The spectrum of the sums over t of (a[t] b[t + lag] + b[t] a[t + lag]) / 2."""
        return a.real * b.real + a.imag * b.imag

    spectra = lagged(ones, ones), lagged(squares, ones) - lagged(values, values)
    pairs, halves = (scipy.fft.irfft(spectrum, size)[:, :lags].T for spectrum in spectra)
    return np.maximum(halves, 0) / np.maximum(pairs := np.rint(pairs), 1), pairs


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

    def task(columns: np.ndarray) -> None:
        for column in columns:
            times = np.flatnonzero(~np.isnan(series[:, column]))
            count = min(max(len(times) - 1, 0), 2 * _SIDE)
            scratch = (
                np.empty((count + 1, _LANES), np.intp),
                np.empty((count + 1, count + 2, _LANES)),
            )
            known = times, series[times, column], covariances[column]
            _krige(*known, *scratch, means[column], variances[column])

    workers.map(task, np.array_split(range(len(means)), series.size // _CELLS_A_TASK + 1))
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
    count, lanes, after = len(near) - 1, work.shape[2], 0
    for first in range(0, len(mean), lanes):
        for lane in range(lanes):
            t = near[count, lane] = min(first + lane, len(mean) - 1)
            if after < len(times) and times[after] < t:
                after += 1
            observed = after < len(times) and times[after] == t
            index = max(0, min(after - _SIDE, len(times) - count - observed))
            for j in range(count):
                at = np.uintp(index + j + (observed & (index + j >= after)))
                near[j, lane], work[j, count + 1, lane] = times[at], values[at]
            work[count, count + 1, lane] = 0.0
        for j in range(count + 1):
            for i in range(j + 1):
                for lane in range(lanes):
                    work[i, j, lane] = covariance[np.uintp(abs(near[j, lane] - near[i, lane]))]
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
