"""Scores of single cells: a residual against its column's usual size and, in a series, against
the residuals just before and after it."""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.robust import HALF, MEAN_SIZE, pooled, quantiles, spread
from ranksplit.anomalies.subspace import CUT

# A cell's own noise level is judged from this many rows on each side.
NEAR = 3
# Rows needed on each side of a block: NEAR, and two for each of two passes of `neighbours`.
MARGIN = NEAR + 4
# The noise nearby sets at most this share of a cell's scale, so a burst of faults still shows.
MOST_LOCAL = 0.6
# A residual that its neighbours share is less surely a fault than one that stands alone.
SHARED = 0.5
# What one column does in this share of its rows, and the others do not, is its habit, such as
# flickering between two steps. Its scale is widened until that scores no more than the second.
HABIT, HABIT_SIZE = 0.11, 3.0
# The threshold for Gaussian residuals, which pass it once in two million cells.
THRESHOLD = 5.0


class Spikes(NamedTuple):
    """The usual sizes of each column's residuals."""

    carry: np.ndarray  # The share of its neighbours' residual that a cell has too.
    jump: np.ndarray  # The spread of what that leaves.
    above: np.ndarray
    below: np.ndarray
    level: np.ndarray  # The spread of the residual itself.
    local: np.ndarray  # How far the noise nearby, rather than the column's, sets a cell's scale.
    threshold: np.ndarray
    rough: np.ndarray  # The spread of the values themselves about their neighbours.

    @classmethod
    def fit(cls, window: np.ndarray, rough: np.ndarray, floor: np.ndarray) -> Self:
        """From sampled residuals: (5, sample, columns) with their neighbours, or (1, ...) alone."""
        residual = window[len(window) // 2]
        level = spread(residual, floor)
        carry, local = np.zeros(len(level)), 0.0
        if len(window) > 1:
            window = without_gaps(window)
            near = neighbours(window)[0]
            own, others = (np.nan_to_num(np.clip(v / level, -3, 3)) for v in (residual, near))
            shared = (own * others).sum(axis=0) / ((others**2).sum(axis=0) + 1)
            # Leaning on neighbours that share little would only add their noise.
            carry = np.where(shared > 3 / np.sqrt(len(own)), np.minimum(shared, 1), 0)
            carry[shared > 0.95] = 1
            residual = residual - carry * near
            local = _bunching(window, level)
        jump = spread(residual, floor)
        reach = quantiles(np.abs(residual), 1 - HABIT)[0] / jump
        jump *= np.maximum(reach / max(HABIT_SIZE, 1.5 * np.median(reach)), 1)
        level = np.maximum(level, jump)
        size = residual / jump
        sides = (_skew(np.where(side > 0, side, np.nan)) for side in (size, -size))
        jump, level = pooled(jump, floor, 0.4), pooled(level, floor, 0.4)
        above, below = (jump * side for side in sides)
        threshold = _threshold(np.abs(size))
        return cls(carry, jump, above, below, level, np.asarray(local), threshold, rough)

    def alone(self, residual: np.ndarray) -> np.ndarray:
        """Scores of residuals that have no order."""
        above, below = (1 / side.astype(residual.dtype) for side in (self.above, self.below))
        return np.fmax(np.maximum(residual * above, residual * -below), 0)

    def in_series(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores, and the residuals that neighbours foretell, less MARGIN rows at each end."""
        carry, jump, level = (v.astype(residual.dtype) for v in (self.carry, self.jump, self.level))
        r = without_gaps(residual)
        foretold = carry * neighbours(r)
        lone = _lone(r[2:-2] - foretold, r, carry, jump)
        # A spike bends the prediction of the cells beside it, so predict again without it.
        size = np.abs(lone)
        spike = size > CUT * jump
        spike[1:] &= size[1:] >= size[:-1] / 2
        spike[:-1] &= size[:-1] >= size[1:] / 2
        foretold = carry * neighbours(np.where(spike, foretold, r[2:-2]))
        lone = _lone(r[4:-4] - foretold, r[2:-2], carry, jump)

        size = np.minimum(np.abs(lone) / jump, CUT)
        around = sum(size[k : len(size) - 2 * NEAR + k] for k in range(2 * NEAR + 1) if k != NEAR)
        local = float(self.local)
        noise = np.maximum(around * (local / (MEAN_SIZE * 2 * NEAR)) + (1 - local), 0.9)
        inner = residual[MARGIN:-MARGIN]
        scores = np.maximum(self.alone(lone[NEAR:-NEAR]), np.abs(inner) * (SHARED / level))
        return np.fmax(scores / noise, 0), foretold[NEAR:-NEAR]


def continued(residual: np.ndarray, rows: slice, margin: int) -> np.ndarray:
    """`residual[rows]` and `margin` more rows on each side, on a robust line past the ends."""
    start, stop = rows.start - margin, rows.stop + margin
    inside = residual[max(start, 0) : stop]
    if len(inside) == stop - start:
        return inside
    before, after = _lead_in(residual, -start), _lead_in(residual[::-1], stop - len(residual))
    return np.concatenate([before, inside, after[::-1]], dtype=residual.dtype)


def _lead_in(residual: np.ndarray, length: int) -> np.ndarray:
    """`length` rows that could come before the first. A few rows show no line, and get zeros."""
    first = without_gaps(residual[: 2 * NEAR + 1])
    if length <= 0 or len(first) <= 2 * NEAR:
        return np.zeros((max(length, 0), first.shape[1]))
    slope = np.median(first[NEAR:] - first[:-NEAR], axis=0) / NEAR
    level = np.median(first - slope * np.arange(len(first))[:, None], axis=0)
    return level + slope * np.arange(-length, 0)[:, None]


def without_gaps(residual: np.ndarray) -> np.ndarray:
    """A gap takes the residual before it, or else the one after it, or else 0."""
    gaps = np.isnan(residual)
    if not gaps.any():
        return residual
    filled = residual.copy()
    np.copyto(filled[1:], residual[:-1], where=gaps[1:])
    np.copyto(filled[:-1], residual[1:], where=np.isnan(filled[:-1]))
    filled[np.isnan(filled)] = 0
    return filled


def neighbours(r: np.ndarray) -> np.ndarray:
    """The median of the two rows before and the two after; two rows shorter at each end."""
    one, other = middle_neighbours(r)
    return (one + other) / 2


def middle_neighbours(r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle two of those four, in either order."""
    low, high = np.minimum(r[:-1], r[1:]), np.maximum(r[:-1], r[1:])
    return np.maximum(low[:-3], low[3:]), np.minimum(high[:-3], high[3:])


def _lone(miss: np.ndarray, r: np.ndarray, carry: np.ndarray, jump: np.ndarray) -> np.ndarray:
    """`miss`, held to the cell's distance from both sides, so the edge of a step is no spike."""
    own, sides = r[2:-2], carry * r
    limit = np.minimum(np.abs(own - sides[:-4]), np.abs(own - sides[4:])) + 2 * jump
    return np.maximum(np.minimum(miss, limit), -limit)


def _bunching(window: np.ndarray, level: np.ndarray) -> float:
    """From 0 to MOST_LOCAL, as the typical column's noise comes in spells, such as rush hours."""
    before, after = (np.minimum(np.abs(window[k] - window[k + 1]) / level, CUT) for k in (0, 2))
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    alike = (before * after).sum(axis=0) / ((before**2 + after**2).sum(axis=0) / 2 + 1e-12)
    return float(np.clip(5 * np.median(alike), 0, MOST_LOCAL))


def _skew(side: np.ndarray) -> np.ndarray:
    """How much to widen the scale on one side of a column whose tail there is long."""
    # Gross outliers are left out; the 90% point of what remains is 1.645 if it is Gaussian.
    body = np.where(side < 3 * CUT, side, np.nan)
    error = 2 / np.sqrt(1 + (body > 0).sum(axis=0))
    return np.maximum(quantiles(body, 0.9)[0] / 1.645 - error, 1) ** 2


def _threshold(size: np.ndarray) -> np.ndarray:
    """THRESHOLD, raised as far as the typical column's tail is longer than a Gaussian's."""
    half, most = quantiles(np.where(size < THRESHOLD, size, np.nan), 0.5, 0.95)
    lively = half > HALF / 4  # Not constant, nor mostly one value.
    longer = np.median(most[lively] / half[lively]) * HALF / 1.96 if lively.any() else 1
    return np.asarray(THRESHOLD * np.clip(longer, 1, 1.3))
