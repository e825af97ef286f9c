"""Weights for several predictors of a time series, learnt on gaps like the real ones."""

import numpy as np
import scipy.optimize

_HELD_SHARE = 0.12
_SCATTERED_SHARE = 0.02  # Lone cells are held out too, since corrupt cells become such gaps.
_MOST_SHIFTS = 12
_DISTANCES = (2, 8)  # Steps to the nearest observation that divide near, middling and far.
_KIND_PRIOR, _COLUMN_PRIOR = 30, 200  # Cells' worth of trust in the weights of the wider pool.
_ALIKE = (1, 3, 10)  # Cells deep in one gap err alike, so this many count as one.


def mock_gaps(gaps: np.ndarray, seed: int) -> np.ndarray:
    """Observed cells to hold out: a sample of the real gaps, moved in time."""
    rng = np.random.default_rng(seed)
    blackouts = gaps.all(axis=1, keepdims=True)
    held = rng.random(gaps.shape) < _SCATTERED_SHARE
    wanted = _HELD_SHARE / max(gaps.mean(), 1e-9)
    shifts = min(int(np.ceil(wanted)), _MOST_SHIFTS)
    for pattern in (blackouts, gaps & ~blackouts):
        runs = np.diff(pattern.T, prepend=False).cumsum().reshape(pattern.T.shape).T
        for _ in range(shifts):
            chosen = (rng.random(runs.max() + 1) < wanted / shifts)[runs] & pattern
            held |= np.roll(chosen, rng.integers(len(gaps)), axis=0)
    return held & ~gaps


def gap_kinds(gaps: np.ndarray) -> np.ndarray:
    """For each cell, how far its column's nearest other observation is, and if its row is bare."""
    time = np.arange(len(gaps), dtype=np.int32)[:, None]
    distance = np.full(gaps.shape, len(gaps), np.int32)
    for way in (slice(None), slice(None, None, -1)):
        last = np.maximum.accumulate(np.where(gaps[way], -len(gaps), time), axis=0)
        np.minimum(distance[way][1:], time[1:] - last[:-1], out=distance[way][1:])
    bare = (~gaps).sum(axis=1, keepdims=True) - ~gaps == 0
    return 2 * np.searchsorted(_DISTANCES, distance) + bare


def learn_weights(
    predictions: np.ndarray, truth: np.ndarray, kinds: np.ndarray, columns: np.ndarray, width: int
) -> np.ndarray:
    """Non-negative weights, (kind of gap, column, predictor), for (cells, predictors)."""
    joint = np.column_stack([predictions, truth])
    # Heavy tails are damped, so that no single cell decides.
    best = np.abs(np.median(predictions, axis=1) - truth)
    joint /= np.maximum(best / (5 * np.quantile(best, 0.8) + 1e-12), 1)[:, None]
    overall = joint.T @ joint / len(joint)
    weights = np.zeros((2 * len(_DISTANCES) + 2, width, predictions.shape[1]))
    for kind, of_kind in enumerate(weights):
        chosen = np.flatnonzero(kinds == kind)
        pooled = joint[chosen].T @ joint[chosen] + _KIND_PRIOR * overall
        pooled /= len(chosen) + _KIND_PRIOR
        of_kind[:] = _solve(pooled)
        chosen = chosen[np.argsort(columns[chosen], kind="stable")]
        for cells in np.split(chosen, np.flatnonzero(np.diff(columns[chosen])) + 1):
            if len(cells) >= _COLUMN_PRIOR / 10:
                of_kind[columns[cells[0]]] = _solve(
                    joint[cells].T @ joint[cells] + _COLUMN_PRIOR * _ALIKE[kind // 2] * pooled
                )
    return weights


def _solve(moments: np.ndarray) -> np.ndarray:
    """Non-negative least squares for the last variable, from the moments of all."""
    root = np.linalg.cholesky(moments + np.eye(len(moments)) * (1e-13 * moments.trace() + 1e-30)).T
    return scipy.optimize.nnls(root[:, :-1], root[:, -1], maxiter=999)[0]
