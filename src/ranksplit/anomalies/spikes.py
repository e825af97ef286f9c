"""Scores of single cells: a residual against its column's usual size and, in a series, against
the residuals just before and after it."""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.blocks import by_columns
from ranksplit.anomalies.robust import HALF, MEAN_SIZE, pooled, quantiles, quantiles_between, spread
from ranksplit.anomalies.subspace import CUT
from ranksplit.support.jit import jit
from ranksplit.support.threads import Workers

# A cell's own noise level is judged from this many rows on each side.
NEAR = 3
# Rows needed on each side of a block: NEAR, and two for each of two passes of `neighbours`.
MARGIN = NEAR + 4
# The noise nearby sets at most this share of a cell's scale, so a burst of faults still shows.
MOST_LOCAL = 0.6
# A calm spell narrows a cell's scale to this share at most.
LEAST_NOISE = np.float32(0.9)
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
    def fit(
        cls,
        residual: np.ndarray,
        rows: np.ndarray,
        rough: np.ndarray,
        floor: np.ndarray,
        workers: Workers,
    ) -> Self:
        """From sampled `rows`: (5, sample) with their neighbours, or (1, sample) alone."""
        shape = rows.shape[1], len(floor)
        left = np.empty(shape, residual.dtype, order="F")

        def sizes(columns: slice) -> tuple[np.ndarray, ...]:
            window = residual[rows, columns]
            own = window[len(window) // 2]
            jump = level = spread(own, floor[columns])
            carry = bunching = np.zeros(len(level))
            if len(window) > 1:
                window, unit = without_gaps(window), level.astype(own.dtype)
                near = neighbours(window)[0]
                carry, bunching = _carry(own / unit, near / unit), _bunching(window, unit)
                own = own - carry.astype(own.dtype) * near
                jump = spread(own, floor[columns])
            left[:, columns] = own
            return carry, bunching, jump, level, quantiles(np.abs(own), 1 - HABIT)[0] / jump

        carry, bunching, jump, level, reach = by_columns(workers, sizes, shape)
        jump *= np.maximum(reach / max(HABIT_SIZE, 1.5 * np.median(reach)), 1)
        level = np.maximum(level, jump)
        above, below, half, most = by_columns(
            workers, lambda part: _tails(left[:, part] / jump[part].astype(left.dtype)), shape
        )
        jump, level = pooled(jump, floor, 0.4), pooled(level, floor, 0.4)
        local = np.asarray(np.clip(5 * np.median(bunching), 0, MOST_LOCAL), float)
        threshold = _threshold(half, most)
        return cls(carry, jump, jump * above, jump * below, level, local, threshold, rough)

    def alone(self, residual: np.ndarray) -> np.ndarray:
        """Scores of residuals that have no order."""
        above, below = (1 / side.astype(residual.dtype) for side in (self.above, self.below))
        return np.fmax(np.maximum(residual * above, residual * -below), 0)

    def in_series(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores, and the residuals that neighbours foretell, less MARGIN rows at each end."""
        sizes = self.carry, self.jump, 1 / self.above, 1 / self.below, SHARED / self.level
        residual, local = np.ascontiguousarray(residual), np.float32(self.local)
        room = np.empty((4, *residual.shape), np.float32)
        _score_series(residual, without_gaps(residual), np.array(sizes, np.float32), local, room)
        return room[0, MARGIN:-MARGIN], room[1, MARGIN:-MARGIN]


@jit
def _score_series(
    residual: np.ndarray, r: np.ndarray, sizes: np.ndarray, local: np.float32, room: np.ndarray
) -> None:
    """Fill the scores and what is foretold, the first two of `room`. `r` has no gaps."""
    n_rows, width = r.shape
    carry, jump, up, down, shared = sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]
    scores, foretold, lone, calm = room[0], room[1], room[2], room[3]
    zero, half, cut = np.float32(0), np.float32(0.5), np.float32(CUT)
    for turn in range(1, 3):
        # A spike bends the prediction of the cells beside it, so the second turn goes without it.
        x = r if turn == 1 else calm
        for i in range(2 * turn, n_rows - 2 * turn):
            for j in range(width):
                a, b, c, d = x[i - 2, j], x[i - 1, j], x[i + 1, j], x[i + 2, j]
                middle = max(min(a, b), min(c, d)) + min(max(a, b), max(c, d))
                foretold[i, j] = carry[j] * middle * half
            for j in range(width):
                # Held to the cell's distance from both sides, so the edge of a step is no spike.
                own, before, after = r[i, j], carry[j] * r[i - 2, j], carry[j] * r[i + 2, j]
                limit = min(abs(own - before), abs(own - after)) + jump[j] + jump[j]
                lone[i, j] = max(min(own - foretold[i, j], limit), -limit)
        for i in range(2, n_rows - 2 if turn == 1 else 0):
            above, below = max(i - 1, 2), min(i + 1, n_rows - 3)
            for j in range(width):
                size, beside = abs(lone[i, j]), max(abs(lone[above, j]), abs(lone[below, j]))
                spike = (size > cut * jump[j]) & (size >= beside * half)
                instead, own = foretold[i, j], r[i, j]
                calm[i, j] = instead if spike else own

    for i in range(4, n_rows - 4):
        for j in range(width):
            calm[i, j] = min(abs(lone[i, j]) / jump[j], cut)
    weight, rest = local / np.float32(MEAN_SIZE * 2 * NEAR), np.float32(1) - local
    for i in range(MARGIN, n_rows - MARGIN):
        for j in range(width):
            around = zero
            for k in range(1, NEAR + 1):
                around += calm[i - k, j] + calm[i + k, j]
            alone = max(lone[i, j] * up[j], -lone[i, j] * down[j])
            score = max(alone, abs(r[i, j]) * shared[j]) / max(around * weight + rest, LEAST_NOISE)
            scores[i, j] = score if residual[i, j] == residual[i, j] else zero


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
    rises = np.sort(first[NEAR:] - first[:-NEAR], axis=0)  # np.median costs far more to call.
    slope = (rises[NEAR // 2] + rises[(NEAR + 1) // 2]) / (2 * NEAR)
    level = np.sort(first - slope * np.arange(len(first))[:, None], axis=0)[NEAR]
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


def _carry(own: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The share of its neighbours' standard residual that each column's cells have too."""
    own, near = np.clip(own, -3, 3), np.clip(near, -3, 3)
    own[np.isnan(own)] = 0
    shared = (_products(own, near) / (_products(near, near) + 1)).astype(float)
    # Leaning on neighbours that share little would only add their noise.
    return np.where(shared > 0.95, 1, np.where(shared > 3 / np.sqrt(len(own)), shared, 0))


def _bunching(window: np.ndarray, level: np.ndarray) -> np.ndarray:
    """How far each column's noise comes in spells, such as rush hours: a correlation."""
    before, after = (np.minimum(np.abs(window[k] - window[k + 1]) / level, CUT) for k in (0, 2))
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    squares = _products(before, before) + _products(after, after)
    return _products(before, after) / (squares / 2 + 1e-12)


def _products(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", one, other)


def _tails(size: np.ndarray) -> list[np.ndarray]:
    """How much to widen each column's scale above and below, if its tail there is long; and the
    median and 95% point of its sizes."""
    widths = []
    for side in (size, -size):
        # Gross outliers are left out; the 90% point of what remains is 1.645 if it is Gaussian.
        (point,), count = quantiles_between(np.sort(side, axis=0), 0, 3 * CUT, 0.9)
        widths.append(np.maximum(point / 1.645 - 2 / np.sqrt(1 + count), 1) ** 2)
    return [*widths, *quantiles_between(np.sort(np.abs(size), axis=0), -1, THRESHOLD, 0.5, 0.95)[0]]


def _threshold(half: np.ndarray, most: np.ndarray) -> np.ndarray:
    """THRESHOLD, raised as far as the typical column's tail is longer than a Gaussian's."""
    lively = half > HALF / 4  # Not constant, nor mostly one value.
    longer = np.median(most[lively] / half[lively]) * HALF / 1.96 if lively.any() else 1
    return np.asarray(THRESHOLD * np.clip(float(longer), 1, 1.3))
