"""Drift: a stretch where one column's residuals form a step or a ramp.

Residuals are averaged over blocks of 2, 4, 8, ... rows. At each size the block means are taken to
be a first-order autoregression, and steps and ramps of a few blocks are tested against that. So
a column that always wanders needs a larger drift, and a sudden start or end counts as evidence.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.blocks import row_blocks
from ranksplit.anomalies.result import Stretch
from ranksplit.anomalies.robust import pooled, quantiles, spread
from ranksplit.support.threads import Workers

# Lengths in blocks. With blocks that double, no drift is more than a sixth from one of them.
LENGTHS = (3, 4, 6, 7, 8, 10)
SPAN = max(LENGTHS)
# Fewer blocks than this cannot show what is usual; more than the second number add little.
FEWEST_BLOCKS, ENOUGH_BLOCKS = 24, 2048
# Beyond this memory, a step would show only at its two ends.
MAX_MEMORY = 0.8
# Evidence is discounted, since real residuals have longer tails than the test assumes, and short
# stretches the longest: by the fourth root of the length, up to this one.
DISCOUNT, LONG = 0.8, 128
# Weaker stretches are not worth locating.
WEAKEST = 4.0
# A mean below this share of the column's noise is no fault, however many rows confirm it.
NEGLIGIBLE = 0.05


def _shapes() -> tuple[np.ndarray, np.ndarray]:
    """Every step and ramp, ending at the last of SPAN blocks, and their lengths."""
    lengths = np.repeat(LENGTHS, 2)
    ramps = np.maximum(np.arange(SPAN) + 0.5 - (SPAN - lengths[:, None]), 0)
    ramps[::2] = ramps[::2] > 0
    return ramps, lengths


SHAPES, SHAPE_LENGTHS = _shapes()


class Wander(NamedTuple):
    """For each block size and column: the block means' memory, and the spread it leaves."""

    memory: np.ndarray
    surprise: np.ndarray

    @classmethod
    def fit(cls, ladder: list[np.ndarray], usual: np.ndarray, floor: np.ndarray) -> Self:
        memory, surprise = [], []
        for level, means in enumerate(ladder):
            if len(means) < FEWEST_BLOCKS:
                break
            picked = np.arange(0, len(means) - 1, 1 + len(means) // ENOUGH_BLOCKS)
            least = np.maximum(floor / 2 ** (level / 2), NEGLIGIBLE * usual)
            # A block with nothing observed has a mean of exactly 0.
            first, second = (
                np.where(m == 0, np.nan, m) for m in (means[picked], means[picked + 1])
            )
            sums, steps = (
                np.maximum(quantiles(np.abs(pair), 0.6)[0], least) ** 2
                for pair in (second + first, second - first)
            )
            memory.append(np.clip((sums - steps) / (sums + steps), 0, MAX_MEMORY))
            surprise.append(pooled(spread(second - memory[-1] * first, least), least, 0.5))
        shape = len(memory), len(usual)
        return cls(np.reshape(memory, shape), np.reshape(surprise, shape))

    def candidates(self, ladder: list[np.ndarray], workers: Workers) -> list[Stretch]:
        """Roughly placed drifts, strongest first. Many overlap."""
        # Blocks larger than any that were calibrated are held to the largest calibrated size.
        tasks = [
            (level, rows)
            for level, means in enumerate(ladder[: len(self.memory) and None])
            for rows in row_blocks(*means.shape)
        ]
        parts = workers.map(lambda task: list(self._scan(ladder[task[0]], *task)), tasks)
        return sorted((one for part in parts for one in part), key=lambda one: -one.score)

    def _scan(self, means: np.ndarray, level: int, rows: slice) -> Iterator[Stretch]:
        size, known = 2 ** (level + 1), min(level, len(self.memory) - 1)
        memory, surprise = self.memory[known], self.surprise[known]
        phi = memory.astype(means.dtype)
        start, stop = rows.start - SPAN, rows.stop + 1
        before, after = max(-start, 0), max(stop - len(means), 0)
        x = np.pad(means[max(start, 0) : stop], ((before, after), (0, 0)))
        if after:
            x[-1] = phi * x[-2]  # A drift may outlast the table.
        fresh = (x[1:] - phi * x[:-1]) / surprise.astype(means.dtype)
        worth = DISCOUNT * np.minimum(SHAPE_LENGTHS * size / LONG, 1) ** 0.25

        # No shape can explain more than the energy of its window, which rules out most windows.
        energy = np.square(fresh)
        total = sum(energy[k : len(energy) - SPAN + k] for k in range(SPAN + 1))
        ends, columns = np.nonzero(total > (WEAKEST / worth.max()) ** 2)
        windows = fresh[ends[:, None] + np.arange(SPAN + 1), columns[:, None]]
        phi = memory[columns, None]
        fits = (windows[:, :-1] - phi * windows[:, 1:]) @ SHAPES.T
        squares, products = (SHAPES**2).sum(axis=1), (SHAPES[:, 1:] * SHAPES[:, :-1]).sum(axis=1)
        scores = worth * np.abs(fits) / np.sqrt((1 + phi**2) * squares - 2 * phi * products)
        for k in np.flatnonzero(scores.max(axis=1, initial=0) > WEAKEST):
            shape, end = scores[k].argmax(), rows.start + int(ends[k]) + 1
            first = max(end - int(SHAPE_LENGTHS[shape]), 0)
            yield Stretch("drift", int(columns[k]), first * size, end * size, scores[k, shape])


def block_means(steady: np.ndarray) -> list[np.ndarray]:
    """The means of 2, 4, 8, ... rows."""
    ladder = []
    while len(steady) >= 2 * min(LENGTHS):
        even = len(steady) // 2 * 2
        steady = steady[0:even:2] + steady[1:even:2]
        steady *= 0.5
        ladder.append(steady)
    return ladder


def confirm(
    candidates: list[Stretch],
    steady: np.ndarray,
    residual: np.ndarray,
    usual: np.ndarray,
    set_aside: Callable[[Stretch], None],
) -> list[Stretch]:
    """Locate the candidates in turn, and keep those that no stronger one explains.

    A drift in one column leaks into the residuals of the columns that it predicts. `set_aside`
    must rewrite `residual` without the given stretch, which makes those echoes fade.
    """
    found = []
    tried = np.zeros(residual.shape[::-1], bool)
    for rough in candidates:
        column, rows = rough.column, slice(rough.start, rough.stop)
        if tried[column, rows].mean() > 0.3:
            continue
        was, now = steady[rows, column].sum(), np.nansum(residual[rows, column])
        if abs(now) < abs(was) / 2:
            continue
        start, stop, shape = _locate(steady[:, column], rough.start, rough.stop)
        free = np.flatnonzero(~tried[column, start:stop])
        tried[column, rows] = tried[column, start:stop] = True
        values = residual[start:stop, column]
        seen = ~np.isnan(values)
        if seen.sum() < 3 or len(free) < 3:
            continue
        # A faulty sensor shifts its readings. A real event also stirs them, so the shape fits worse.
        values, ramp, shape = values[seen], shape[0] != shape[-1], shape[seen]
        misfit = np.abs(values - shape * (values @ shape) / (shape @ shape)).mean()
        score = rough.score / max(1, misfit / (0.8 * usual[column])) ** 0.75
        if score > WEAKEST:
            first, last = start + int(free[0]), start + int(free[-1])
            found.append(Stretch("drift", column, first, last + 1, float(score), bool(ramp)))
            set_aside(found[-1])
    return found


def _locate(series: np.ndarray, start: int, stop: int) -> tuple[int, int, np.ndarray]:
    """The step or ramp near these rows that fits best by least squares: its rows and shape."""
    length = stop - start
    low, high = max(start - length, 0), min(stop + length, len(series))
    values = series[low:high].astype(np.float64)
    sums, moments = (np.r_[0, np.cumsum(v)] for v in (values, values * np.arange(len(values))))

    def gain(a: np.ndarray | int, b: np.ndarray | int, ramp: bool) -> np.ndarray:
        n, total = np.asarray(b - a, np.float64), sums[b] - sums[a]
        if not ramp:
            return total**2 / n
        return (moments[b] - moments[a] - (a - 1) * total) ** 2 / (n * (n + 1) * (2 * n + 1) / 6)

    fits = []
    for ramp in (False, True):
        a, b = start - low, stop - low
        for _ in range(2):
            b = a + 1 + int(gain(a, np.arange(a + 1, len(sums)), ramp).argmax())
            a = int(gain(np.arange(b), b, ramp).argmax())
        fits.append((float(gain(a, b, ramp)), a, b, ramp))
    _, a, b, ramp = max(fits)
    return low + a, low + b, np.arange(1.0, b - a + 1) if ramp else np.ones(b - a)
