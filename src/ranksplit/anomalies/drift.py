"""Drift: a stretch where one column's residuals form a step or a ramp.

Residuals are averaged over blocks of 2, 4, 8, ... rows. At each size the block means are taken to
be a first-order autoregression, and steps and ramps of a few blocks are tested against that. So
a column that always wanders needs a larger drift, and a sudden start or end counts as evidence.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.blocks import row_blocks
from ranksplit.anomalies.result import Stretch
from ranksplit.anomalies.robust import pooled, quantiles, spread
from ranksplit.anomalies.spikes import continued, middle_neighbours
from ranksplit.support.threads import Workers

# Lengths in blocks. With blocks that double, no drift is more than a sixth from one of them.
LENGTHS = (3, 4, 6, 7, 8, 10)
SPAN = max(LENGTHS)
# Fewer blocks than this cannot show what is usual; more than the second number add little.
FEWEST_BLOCKS, ENOUGH_BLOCKS = 24, 1024
# With more memory, any bend in a smooth trend would pass for the end of a drift.
MAX_MEMORY = 0.6
# Evidence is discounted, since real residuals have longer tails than the test assumes, and short
# stretches the longest: by the fourth root of the length, up to this one.
DISCOUNT, LONG = 0.8, 128
# Brief excursions that fill this share of a column, over several blocks, are its habit. They then
# count as only this many deviations. The first three block sizes are brief.
HABIT, FEWEST_HABITS, HABIT_SIZE, BRIEF_LEVELS = 0.02, 5, 2.5, 3
# Half of a candidate's blocks must reach this share of their mean, or it is a cluster of spikes.
BACKING = 0.4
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
SQUARES, PRODUCTS = (SHAPES**2).sum(axis=1), (SHAPES[:, 1:] * SHAPES[:, :-1]).sum(axis=1)


class Wander(NamedTuple):
    """For each block size and column: the block means' memory, and the spread it leaves."""

    centre: np.ndarray  # A drift pulls the model's mean; this is the usual residual all the same.
    memory: np.ndarray
    surprise: np.ndarray

    @classmethod
    def fit(
        cls, ladder: list[np.ndarray], usual: np.ndarray, floor: np.ndarray, workers: Workers
    ) -> Self:
        centre = np.zeros(len(usual), usual.dtype)
        if long := [means for means in ladder if len(means) >= 4 * FEWEST_BLOCKS]:
            centre = quantiles(np.where(long[-1] == 0, np.nan, long[-1]), 0.5)[0]

        def calibrate(level: int) -> tuple[np.ndarray, np.ndarray]:
            means, step = ladder[level], 1 + len(ladder[level]) // ENOUGH_BLOCKS
            least = np.maximum(floor / 2 ** (level / 2), NEGLIGIBLE * usual)
            # A block with nothing observed has a mean of exactly 0.
            first, second = (
                np.asfortranarray(np.where(m == 0, np.nan, m - centre))
                for m in (means[:-1:step], means[1::step])
            )
            sums, steps = (
                np.maximum(quantiles(np.abs(pair), 0.6)[0], least) ** 2
                for pair in (second + first, second - first)
            )
            found = (sums - steps) / (sums + steps)
            # Less its standard error, since chance memory would hide drifts.
            memory = np.clip(found - (1 - found**2) / np.sqrt(len(first)), 0, MAX_MEMORY)
            fresh = second - memory.astype(first.dtype) * first
            size = pooled(spread(fresh, least), least, 0.5)
            if level < BRIEF_LEVELS and len(first) * HABIT > FEWEST_HABITS:
                size = np.maximum(size, quantiles(np.abs(fresh), 1 - HABIT)[0] / HABIT_SIZE)
            return memory, size

        levels = range(sum(len(means) >= FEWEST_BLOCKS for means in ladder))
        fits = np.reshape(workers.map(calibrate, levels), (len(levels), 2, len(usual)))
        return cls(centre.astype(float), fits[:, 0], fits[:, 1])

    def candidates(self, ladder: list[np.ndarray], brief: bool, workers: Workers) -> list[Stretch]:
        """Roughly placed drifts, `brief` ones too if asked, strongest first. Many overlap."""
        # Blocks larger than any that were calibrated are held to the largest calibrated size.
        tasks = [
            (level, rows)
            for level, means in enumerate(ladder if len(self.memory) else [])
            for rows in row_blocks(*means.shape)
            if brief or level >= BRIEF_LEVELS
        ]
        parts = workers.map(lambda task: list(self._scan(ladder[task[0]], *task)), tasks)
        return sorted((one for part in parts for one in part), key=lambda one: -one.score)

    def _scan(self, means: np.ndarray, level: int, rows: slice) -> Iterator[Stretch]:
        size, known = 2 ** (level + 1), min(level, len(self.memory) - 1)
        memory, surprise = self.memory[known], self.surprise[known]
        phi = memory.astype(means.dtype)
        start, stop = rows.start - SPAN, rows.stop + 1
        before, after = max(-start, 0), max(stop - len(means), 0)
        x = means[max(start, 0) : stop]
        x = (x - self.centre.astype(x.dtype)) * (x != 0)
        x = np.concatenate([np.zeros((before, len(phi)), x.dtype), x, x[:after]])
        if after:
            x[-1] = phi * x[-2]  # A drift may outlast the table.
        fresh = (x[1:] - phi * x[:-1]) / surprise.astype(means.dtype)
        worth = DISCOUNT * np.minimum(SHAPE_LENGTHS * size / LONG, 1) ** 0.25

        # No shape can explain more than the energy of its window, which rules out most windows.
        energy = np.square(fresh)
        total = reduce(np.add, (energy[k : len(energy) - SPAN + k] for k in range(SPAN + 1)))
        lively = np.flatnonzero(total > float(WEAKEST / worth.max()) ** 2)
        ends, columns = np.divmod(lively, total.shape[1])
        windows = x[ends[:, None] + np.arange(SPAN + 2), columns[:, None]] / surprise[columns, None]
        phi, inner = memory[columns, None], windows[:, 1:-1]
        norms = (1 + phi**2) * SQUARES - 2 * phi * PRODUCTS
        height = (
            ((1 + phi**2) * inner - phi * (windows[:, :-2] + windows[:, 2:])) @ SHAPES.T / norms
        )
        # A large fault just outside a window sways that height, but not the least-squares one.
        plain = inner @ SHAPES.T / SQUARES
        scores = worth * np.sqrt(norms) * np.minimum(np.abs(height), plain * np.sign(height))
        best = np.zeros((len(total) + 2, total.shape[1]), np.float32)
        best[ends + 1, columns] = top = scores.max(axis=1, initial=0).astype(np.float32)
        beside = np.maximum(best[ends, columns], best[ends + 2, columns])
        picked = np.flatnonzero((top > WEAKEST) & (top >= beside))
        shapes = scores[picked].argmax(axis=1)
        lasting = _lasting(inner[picked] * (SHAPES[shapes] > 0))
        for k, shape in zip(picked[lasting].tolist(), shapes[lasting].tolist(), strict=True):
            end = rows.start + int(ends[k]) + 1
            first = max(end - int(SHAPE_LENGTHS[shape]), 0)
            yield Stretch("drift", int(columns[k]), first * size, end * size, scores[k, shape])


def _lasting(means: np.ndarray) -> np.ndarray:
    """Which rows of block means (0 where there is none) owe their sum to half or more of them."""
    count = np.count_nonzero(means, axis=1)
    mean = means.sum(axis=1, keepdims=True) / np.maximum(count, 1)[:, None]
    return 2 * (means * mean > BACKING * mean**2).sum(axis=1) >= count


def block_means(
    residual: np.ndarray, usual: np.ndarray, room: np.ndarray, workers: Workers
) -> list[np.ndarray]:
    """The mean residuals of 2, 4, 8, ... rows, written into `room`, which is like `residual`."""
    ladder, used = [room[: len(residual) // 2]], len(residual) // 2
    workers.map(
        lambda rows: _pair_means(steady(residual, rows, usual), rows, ladder[0]),
        row_blocks(*residual.shape),
    )
    while len(finer := ladder[-1]) >= 2 * min(LENGTHS):
        ladder.append(room[used : (used := used + len(finer) // 2)])
        workers.map(
            lambda rows: _pair_means(finer[rows], rows, ladder[-1]), row_blocks(*finer.shape)
        )
    return ladder


def _pair_means(values: np.ndarray, rows: slice, means: np.ndarray) -> None:
    out = means[rows.start // 2 : rows.stop // 2]
    np.multiply(np.add(values[:-1:2], values[1::2], out=out), 0.5, out=out)


def steady(residual: np.ndarray, rows: slice, usual: np.ndarray) -> np.ndarray:
    """These rows with their spikes cut short, so that none can pass for a brief drift."""
    wide = continued(residual, rows, 4)
    r = wide[2:-2]
    if (gaps := np.isnan(r)).any():
        # A gap takes what both of its sides have, so that it never repeats a spike.
        before, after = np.fmin(wide[1:-3], wide[:-4]), np.fmin(wide[3:-1], wide[4:])
        above = np.fmax(np.minimum(before, after), 0)
        before, after = np.fmax(wide[1:-3], wide[:-4]), np.fmax(wide[3:-1], wide[4:])
        r = np.where(gaps, above + np.fmin(np.maximum(before, after), 0), r)
    one, other = middle_neighbours(r)
    low, high = np.minimum(one, other) - 1.5 * usual, np.maximum(one, other) + 1.5 * usual
    return np.minimum(np.maximum(r[2:-2], low, out=low), high, out=low)
