"""Seasonal series: folded to one row for each cycle, they are low rank plus sparse."""

from typing import Any, NamedTuple, Self

import numpy as np

from ranksplit.anomalies.robust import Scaling, quantiles, spread
from ranksplit.anomalies.subspace import Subspace

# Two cycles cannot tell which of them is wrong.
FEWEST_CYCLES = 3
# Each shape needs this many cycles, or it could be one cycle's fault. A handful cover the level,
# the amplitude, a trend and the weekend.
CYCLES_PER_SHAPE, MAX_SHAPES = 4, 6
# Later cycles may have a level or an amplitude this many times farther out than the fitted ones.
ROOM = 3.0


class Seasons(NamedTuple):
    """Each column's usual cycle, and the shapes by which its cycles differ."""

    centre: np.ndarray  # (columns,)
    scale: np.ndarray  # (columns,)
    profile: np.ndarray  # (columns, period)
    shapes: np.ndarray  # (columns, MAX_SHAPES, period), zero past a column's rank
    noise: np.ndarray  # (columns,)

    @classmethod
    def fit(cls, X: np.ndarray, period: int, random_state: Any, n_jobs: int | None) -> Self:
        from ranksplit.api import decompose

        scaling = Scaling.fit(X[:: len(X) // 2**14 | 1])
        width = X.shape[1]
        profile, noise = np.zeros((width, period)), np.ones(width)
        shapes = np.zeros((width, MAX_SHAPES, period))
        for j, column in enumerate(scaling.apply(X).T):
            cycles = _fold(column, period, 0)
            cycles = cycles[~np.isnan(cycles).all(axis=1)]
            if len(cycles) < FEWEST_CYCLES:
                continue
            profile[j] = middle = quantiles(cycles, 0.5)[0]
            rest = cycles - middle
            most = min(len(cycles) // CYCLES_PER_SHAPE, period // CYCLES_PER_SHAPE, MAX_SHAPES)
            if most and np.nanmax(np.abs(rest)) > 0:
                # A phase that was never seen departs from the profile by nothing.
                rest[:, np.isnan(rest).all(axis=0)] = 0
                split = decompose(
                    rest, max_rank=most, random_state=random_state, n_jobs=n_jobs, warn=False
                )
                sizes = split.singular_values / np.sqrt(len(cycles))
                shapes[j, : split.rank] = ROOM * sizes[:, None] * split.components
                rest = rest - split.low_rank
            rest = rest[np.abs(rest) > 0][:, None]
            noise[j] = spread(rest, scaling.floor[j])[0] if len(rest) else scaling.floor[j]
        return cls(scaling.centre, scaling.scale, profile, shapes, noise)

    def expected(self, X: np.ndarray, find_phase: bool) -> np.ndarray:
        """The seasonal part of each column. `X` starts a cycle unless `find_phase`."""
        Z = Scaling(self.centre, self.scale, self.noise).apply(X)
        period = self.profile.shape[1]
        phase = self._phase(Z) if find_phase else 0
        for j, (profile, shapes, noise) in enumerate(
            zip(self.profile, self.shapes, self.noise, strict=True)
        ):
            model = Subspace.from_factors(profile, shapes, np.full(period, noise))
            cycles = _fold(Z[:, j], period, phase)
            Z[:, j] = model.residuals(cycles, np.isnan(cycles)).expected.ravel()[phase:][: len(Z)]
        return (Z * self.scale + self.centre).astype(X.dtype, copy=False)

    def _phase(self, Z: np.ndarray) -> int:
        """The place in the cycle of the first row: the shift that fits best, at any level."""
        period = self.profile.shape[1]
        misfit = np.zeros(period)
        for column, profile in zip(Z.T, self.profile, strict=True):
            cycles = _fold(column, period, 0)
            seen = ~np.isnan(cycles).all(axis=0)
            usual = np.clip(quantiles(cycles, 0.5)[0], 2 * profile.min(), 2 * profile.max())
            # Less than a cycle may lie wholly above or below the mean, so its level is evidence.
            if seen.mean() > 0.75:
                usual = quantiles(cycles, 0.5)[0]
                usual, profile = usual - np.median(usual[seen]), profile - np.median(profile)
                usual = np.clip(usual, 2 * profile.min(), 2 * profile.max())
            ours, theirs = (
                np.fft.rfft([profile**2, -2 * profile]),
                np.fft.rfft([seen, usual * seen]),
            )
            misfit += np.fft.irfft((ours * theirs.conj()).sum(axis=0), period)
        return int(misfit.argmin())


def _fold(series: np.ndarray, period: int, phase: int) -> np.ndarray:
    """One row for each cycle, with NaN before the series starts and after it ends."""
    padding = phase, -(phase + len(series)) % period
    return np.pad(series, padding, constant_values=np.nan).reshape(-1, period)
