"""Refit, one by one, the rows and columns that a solve has left behind.

A short row with a few unlucky outliers can settle on a wrong fit, in which most of its good
entries look like outliers. With the row space known, each such row is a small robust regression.
"""

from typing import NamedTuple

import numpy as np

from ranksplit.kernels.portable import residual
from ranksplit.kernels.rules import Tally
from ranksplit.support.arrays import Array, adjoint, beside, count_true, double, namespace, to_host
from ranksplit.support.quantiles import row_medians
from ranksplit.sweeps.block import Block, Factors, Partials

_BATCH_ENTRIES = 1 << 17
_WARM_STEPS, _FRESH_STEPS = 3, 20
_CLEAR_GAIN, _MOST_SURPRISE = 0.9, 2.0  # In outliers explained.


class Scales(NamedTuple):
    """The miss that makes an entry an outlier, and the root mean square of L."""

    level: float
    signal: float


class Doubt(NamedTuple):
    """When a line is refitted.

    That is when more than the share `outliers` of its observed entries miss by over `level`, or
    when less than the share `inliers` of all its entries fit.
    """

    level: float
    outliers: float
    inliers: float

    def falls_on(self, lines: Tally, length: int) -> Array:
        xp = namespace(lines.fitting)
        observed, fitting = (xp.astype(counts, xp.float64) for counts in lines)
        wrong = observed - fitting > self.outliers * observed
        return wrong | ((fitting < self.inliers * length) & (observed > 0))


def mark_rows(block: Block, doubt: Doubt) -> Partials:
    """Mark the doubtful rows for `refit_rows`. Counts them, and each column's inliers."""
    xp, x = namespace(block.raw), block.values()
    rows, columns = block.kernels.tally(x, block.state["dense"], doubt.level, 1.0)
    block.state["doubted"] = doubted = doubt.falls_on(rows, x.shape[1])
    return {"doubted": int(xp.count_nonzero(doubted)), "inliers": to_host(columns.fitting)}


def refit_rows(
    block: Block, factors: Factors, scales: Scales, exact_fits: Array | None
) -> Partials:
    """Refit the marked rows and reset their E.

    `exact_fits` (fits, columns, rank) maps a row to the coordinates that match some `rank` of its
    entries exactly; they are tried as starts too.
    """
    xp, doubted = namespace(block.raw), block.state["doubted"]
    if not xp.any(doubted):
        return {"repaired": 0}
    x, e = block.values()[doubted], block.state["dense"]
    fit, better = _refit(x, e[doubted], factors.right, scales, exact_fits)
    e[doubted] = xp.where(better[:, None], fit @ factors.right, e[doubted])
    return {"repaired": int(xp.count_nonzero(better))}


def fourth_powers(block: Block, mix: Array) -> Partials:
    """The sums of |u|^4 over unit vectors u = P @ mix: one over the number of rows each spans."""
    xp = namespace(block.raw)
    return {"sums": xp.sum(xp.abs(block.state["projection"] @ mix) ** 4, axis=0)}


def sample_columns(
    block: Block, factors: Factors, rows: np.ndarray, columns: np.ndarray
) -> Partials:
    """X and E at some rows and columns, with those rows of L's left factor."""
    xp, picked, across = namespace(block.raw), block.marks(rows), beside(columns, block.raw)
    x, e = (xp.take(a[picked], across, axis=1) for a in (block.values(), block.state["dense"]))
    return {"x": [x], "e": [e], "left": [factors.left(block)[picked]]}


def refit_columns(total: Partials, scales: Scales) -> Partials:
    """Refit the columns that `sample_columns` picked."""
    xp = namespace(total["x"][0])
    x, before, left = (xp.concat(total[name]).mT for name in ("x", "e", "left"))
    lengths = xp.linalg.vector_norm(left, axis=1, keepdims=True)
    fit, better = _refit(x, before, left / lengths, scales, None)
    return {"fit": fit / lengths.mT, "better": better}


def reset_columns(block: Block, factors: Factors, chosen: np.ndarray, fits: Array) -> Partials:
    """Set the `chosen` (a mask) columns of E from their new coordinates."""
    block.state["dense"].mT[beside(chosen, block.raw)] = fits @ factors.left(block).mT
    return {}


def _refit(
    x: Array, before: Array, basis: Array, scales: Scales, exact_fits: Array | None
) -> tuple[Array, Array]:
    """Each row's new coordinates, and whether they are clearly better than `before`."""
    xp, rank, dtype = namespace(x), basis.shape[0], x.dtype
    x, before, basis = double(x), double(before), double(basis)
    size = _batch_size(x, rank * basis.shape[1])
    batches = (slice(at, min(at + size, x.shape[0])) for at in range(0, x.shape[0], size))
    fit = xp.concat(
        [_robust_fit(x[at, :], before[at, :], basis, scales, exact_fits) for at in batches]
    )
    low = fit @ basis
    # Any `rank` entries can be matched exactly, so a fit must explain clearly more to count.
    spare = count_true(xp.isfinite(x), 1) - rank
    explained = count_true(xp.abs(x - low) <= scales.level, 1) - rank
    convincing = (explained > 0) & (4 * explained >= spare)
    better = _cost(x, low, scales) < _cost(x, before, scales) - _CLEAR_GAIN
    return xp.astype(fit, dtype), convincing & better


def _robust_fit(
    x: Array, before: Array, basis: Array, scales: Scales, exact_fits: Array | None
) -> Array:
    """Go on from the fit so far; where that leaves many outliers, try fresh starts as well."""
    xp, level = namespace(x), scales.level
    seen = xp.isfinite(x)
    known = xp.where(seen, x, 0.0)
    fit = _weighted_fit(before, basis, xp.ones_like(xp.abs(before)))
    fit = _annealed(x, fit, basis, level, _WARM_STEPS)
    loss = _loss(x, fit @ basis, level)
    lost = 4 * loss > xp.astype(count_true(seen, 1) - basis.shape[0], xp.float64)
    if xp.any(lost):
        rows, so_far = x[lost], fit[lost]
        if exact_fits is None:
            fresh = _annealed(rows, xp.zeros_like(so_far), basis, level, _FRESH_STEPS)[None, ...]
        else:
            fresh = known[lost] @ double(exact_fits)
        fit[lost] = _best_of(xp.concat([so_far[None, ...], fresh]), rows, basis, scales)
    for width in (2, 1):
        inside = xp.abs(x - fit @ basis) <= width * level
        fit = fit + _weighted_fit(known - fit @ basis, basis, xp.astype(inside, xp.float64))
    return fit


def _best_of(starts: Array, x: Array, basis: Array, scales: Scales) -> Array:
    """For each row, the first of `starts` (tries, rows, rank) with the least cost."""
    xp, tries = namespace(x), starts.shape[0]
    size = _batch_size(x, x.shape[0] * x.shape[1])
    batches = (starts[at : min(at + size, tries), ...] for at in range(0, tries, size))
    costs = xp.concat([_cost(x, batch @ basis, scales) for batch in batches])
    return xp.take_along_axis(starts, xp.argmin(costs, axis=0)[None, :, None], axis=0)[0, ...]


def _batch_size(x: Array, entries_each: int) -> int:
    """A device needs large batches to be busy; on the CPU they would only cost memory."""
    entries = _BATCH_ENTRIES if isinstance(x, np.ndarray) else 512 * _BATCH_ENTRIES
    return max(1, entries // entries_each)


def _annealed(x: Array, fit: Array, basis: Array, level: float, steps: int) -> Array:
    """Reweighted least squares, with a scale that falls to `level`.

    The scale follows the best quarter of the entries that are not needed just to fix the fit, so
    it still falls when most of a row is outliers.
    """
    xp, rank = namespace(x), basis.shape[0]
    seen = xp.isfinite(x)
    quarter = rank + (count_true(seen, 1) - rank) // 4
    quarter = xp.clip(quarter, 0, x.shape[1] - 1)[:, None]
    scale = 4 * row_medians(xp.abs(x))[:, None]
    for _ in range(steps):
        misses = xp.where(seen, x - fit @ basis, 0.0)
        sizes = xp.where(seen, xp.abs(misses), xp.inf)
        small = xp.take_along_axis(xp.sort(sizes, axis=1, stable=False), quarter, axis=1)
        scale = xp.clip(xp.minimum(0.85 * scale, 7 * small), level, None)
        fit = fit + _weighted_fit(misses, basis, (1 + (sizes / scale) ** 2) ** -2)
    return fit


def _weighted_fit(known: Array, basis: Array, weights: Array) -> Array:
    xp = namespace(known)
    normal = (xp.conj(basis) * weights[:, None, :]) @ basis.mT
    # A trace of ridge keeps rows with too few usable entries solvable.
    ridge = 1e-12 * xp.max(weights, axis=1)[:, None, None] + 1e-200
    normal = normal + ridge * beside(np.eye(basis.shape[0]), known)
    return xp.linalg.solve(normal, ((known * weights) @ adjoint(basis))[:, :, None])[:, :, 0]


def _cost(x: Array, low: Array, scales: Scales) -> Array:
    """The loss, and more for a fit far larger than L's rows: it may match outliers by chance."""
    xp = namespace(x)
    surprise = xp.log1p(xp.mean(xp.abs(low / scales.signal) ** 2, axis=-1) / 4) / 2
    return _loss(x, low, scales.level) + xp.clip(surprise, None, _MOST_SURPRISE)


def _loss(x: Array, low: Array, level: float) -> Array:
    """For each row, about the number of its entries that `low` leaves as outliers."""
    xp = namespace(x)
    return xp.sum(xp.clip(xp.abs(residual(x, low)) / level, None, 1.0) ** 2, axis=-1)
