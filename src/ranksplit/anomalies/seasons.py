"""Seasonal series: folded to one row for each cycle, they are low rank plus sparse.

A fault that lasts is a block of one row, which a low-rank fit to a few rows would absorb. So each
cycle is first compared with the cycles most like it, and the cells that none of them resembles
are set aside.
"""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.axes import principal_axes
from ranksplit.anomalies.robust import Scaling, quantiles, spread
from ranksplit.anomalies.subspace import Subspace

# Two cycles cannot tell which of them is wrong.
FEWEST_CYCLES = 3
# Cycles kept to compare with, and how many of the nearest are asked.
EXAMPLES, NEAREST = 48, 3
# A cell is set aside when it is this many usual differences from all of them.
UNLIKE = 3.0
# From two weeks on, even a weekend has two likenesses, so one fault cannot vouch for another.
TWO_VOTES = 14
# A level that holds for most of this many cycles is the trend; a weekend or an odd day is not.
TREND_CYCLES = 7
# The level is followed if it varies by these shares of the noise and of the column's spread.
# Otherwise any shift is a fault.
MOVING, LEAST_MOVING = 0.5, 0.1
# A handful of shapes cover the level, the amplitude and the weekend.
MAX_SHAPES = 6
# A shape with more than this share of its energy in one cycle is that cycle's fault.
LONE = 0.75


class Season(NamedTuple):
    """One column's usual cycle, and the shapes by which its cycles differ, in standard units."""

    profile: np.ndarray
    shapes: np.ndarray  # MAX_SHAPES rows, zero past the rank.
    noise: np.ndarray
    examples: np.ndarray
    difference: np.ndarray  # Between a cycle and the example nearest to it.
    slope: np.ndarray  # Of the trend, for each cycle; NaN if the level does not move.

    @classmethod
    def fit(cls, cycles: np.ndarray, floor: float) -> Self:
        slope = _slope(cycles)
        cycles = cycles - _trend(cycles, quantiles(cycles, 0.5)[0], slope)
        middle = quantiles(cycles, 0.5)[0]
        picked = np.random.default_rng(0).permutation(len(cycles))[:EXAMPLES]
        examples = np.where(np.isnan(cycles[picked]), middle, cycles[picked])
        near = _nearest(cycles, examples)
        difference = spread((cycles - near[0]).reshape(-1, 1), floor)[0]
        aside = _unlike(cycles, near, difference, len(examples))
        repaired = np.where(aside, np.median(near, axis=0), cycles)

        profile = repaired.mean(axis=0)
        rest = repaired - profile
        count, period = rest.shape
        variances, directions = principal_axes(rest, MAX_SHAPES)
        energies = (rest @ directions.T) ** 2
        # Two cycles differ by the noise of both. Pure noise has no variance above the edge.
        edge = difference**2 / 2 * (1 + np.sqrt(period / count)) ** 2
        real = (variances > 1.5 * edge) & (energies.max(axis=0) < LONE * energies.sum(axis=0))
        kept = np.flatnonzero(real)[: min(count // FEWEST_CYCLES, period // 2)]
        shapes = np.zeros((MAX_SHAPES, period))
        shapes[: len(kept)] = np.sqrt(variances[kept, None]) * directions[kept]
        rest -= rest @ directions[kept].T @ directions[kept]
        noise = spread(np.where(aside, np.nan, rest).reshape(-1, 1), floor)[0]
        return cls(profile, shapes, noise, examples, difference, np.asarray(slope))

    def expected(self, cycles: np.ndarray, fitted: bool) -> np.ndarray:
        trend = _trend(cycles, self.profile, float(self.slope))
        cycles = cycles - trend
        noise = np.full(len(self.profile), self.noise)
        model = Subspace.from_factors(self.profile, self.shapes, noise)
        near = _nearest(cycles, self.examples)
        aside = _unlike(cycles, near, self.difference, len(self.examples))
        expected, _, aside = model.residuals(cycles, aside)
        if fitted:
            # These cycles pulled the shapes their way. Undo that, so they miss as new ones will.
            used = 1 + np.count_nonzero(self.shapes.any(axis=1))
            expected -= np.where(aside, 0, cycles - expected) * used / (len(cycles) - used)
        return expected + trend


class Seasons(NamedTuple):
    """Every column's season, as one `Season` whose arrays have an axis for the column."""

    scaling: Scaling
    columns: Season

    @classmethod
    def fit(cls, X: np.ndarray, scaling: Scaling, period: int) -> Self:
        series = zip(scaling.apply(X).T, scaling.floor, strict=True)
        seasons = [Season.fit(_fold(column, period, 0), floor) for column, floor in series]
        return cls(scaling, Season(*map(np.array, zip(*seasons, strict=True))))

    def expected(self, X: np.ndarray, fitted: bool) -> np.ndarray:
        """The seasonal part of each column. Unless it was `fitted`, X may start at any phase."""
        Z = self.scaling.apply(X)
        period = self.columns.profile.shape[1]
        phase = 0 if fitted else self._phase(Z)
        for j, parts in enumerate(zip(*self.columns, strict=True)):
            cycles = Season(*parts).expected(_fold(Z[:, j], period, phase), fitted)
            Z[:, j] = cycles.ravel()[phase : phase + len(Z)]
        return (Z * self.scaling.scale + self.scaling.centre).astype(X.dtype, copy=False)

    def _phase(self, Z: np.ndarray) -> int:
        """The place in the cycle of the first row: the shift with the least squared misfit."""
        period = self.columns.profile.shape[1]
        misfit = np.zeros(period)
        for column, profile in zip(Z.T, self.columns.profile, strict=True):
            cycles = _fold(column, period, 0)
            seen = ~np.isnan(cycles).all(axis=0)
            usual, reach = quantiles(cycles, 0.5)[0], np.ptp(profile)
            if seen.all():  # Less than a cycle cannot tell its level from its phase.
                usual += np.median(profile) - np.median(usual)
            usual = np.clip(usual, profile.min() - reach, profile.max() + reach)
            ours = np.fft.rfft([profile**2, -2 * profile])
            theirs = np.fft.rfft([seen, usual * seen])
            misfit += np.fft.irfft((ours * theirs.conj()).sum(axis=0), period)
        return int(misfit.argmin())


def _fold(series: np.ndarray, period: int, phase: int) -> np.ndarray:
    """One row for each cycle, with NaN before the series starts and after it ends."""
    padding = phase, -(phase + len(series)) % period
    return np.pad(series, padding, constant_values=np.nan).reshape(-1, period)


def _levels(cycles: np.ndarray, profile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the cycles that were observed, and how far each lies above the profile."""
    numbers = np.flatnonzero(~np.isnan(cycles).all(axis=1))
    return numbers, quantiles((cycles[numbers] - profile).T, 0.5)[0]


def _slope(cycles: np.ndarray) -> float:
    """The rise from cycle to cycle, or NaN if the level moves by less than the noise."""
    middle = quantiles(cycles, 0.5)[0]
    numbers, levels = _levels(cycles, middle)
    if len(numbers) < FEWEST_CYCLES + 2:
        return np.nan
    half = len(numbers) // 2
    slope = float(np.median((levels[half:] - levels[:-half]) / (numbers[half:] - numbers[:-half])))
    trend = _trend(cycles, middle, slope)
    noise = spread((cycles - middle - trend).reshape(-1, 1))[0]
    return slope if trend.std() > max(MOVING * noise, LEAST_MOVING) else np.nan


def _trend(cycles: np.ndarray, profile: np.ndarray, slope: float) -> np.ndarray:
    """A line of this slope, plus a running median of the cycles' levels about it."""
    from scipy.ndimage import median_filter, uniform_filter1d  # It takes 0.1 s to import.

    if np.isnan(slope) or np.isnan(cycles).all():
        return np.zeros(cycles.shape)
    times = np.arange(cycles.size).reshape(cycles.shape) / cycles.shape[1]
    numbers, levels = _levels(cycles - slope * times, profile)
    steady = uniform_filter1d(median_filter(levels, TREND_CYCLES, mode="mirror"), 3, mode="nearest")
    return slope * times + np.interp(times, numbers + 0.5, steady)


def _nearest(cycles: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """For each cycle, the examples nearest to it other than itself: (NEAREST, cycles, period)."""
    # The square root lets a cycle match on most of its length, whatever happened in the rest.
    distances = np.array(
        [np.fmax(np.sqrt(np.abs(cycles - one)), 0).sum(axis=1) for one in examples]
    )
    itself = np.flatnonzero(distances.min(axis=0) == 0)
    distances[distances.argmin(axis=0)[itself], itself] = np.inf
    return examples[distances.argsort(axis=0)[: min(NEAREST, len(examples) - 1)]]


def _unlike(cycles: np.ndarray, near: np.ndarray, difference: np.ndarray, count: int) -> np.ndarray:
    """The cells that are missing, or unlike the near ones of `count` examples at that phase."""
    votes = (np.abs(cycles - near) <= UNLIKE * difference).sum(axis=0)
    return votes < (1 if count < TWO_VOTES else 2)
