"""Robust coordinates of rows in a fitted subspace, and that subspace's growth batch by batch."""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.blocks import row_blocks, sample_rows
from ranksplit.anomalies.robust import LARGEST, quantiles, spread
from ranksplit.anomalies.subspace import Subspace
from ranksplit.results.decomposition import Decomposition
from ranksplit.support.threads import Workers

# Exact data is given this much noise, as a share of each column's spread: well above what the
# solvers leave, and so small that an outlier which hides in it does no harm.
FINEST = 2e-5
# An offset is known to this share of its size at best, in float32 or in a Gram matrix.
OFFSET_ERROR = 1e-6
# A direction that a batch lacks is kept if the earlier rows have this many times the noise in it.
CLEAR = 3.0


class Projector(NamedTuple):
    """The low-rank rows seen so far, by their SVD, and each column's noise."""

    components: np.ndarray
    singular_values: np.ndarray
    mean: np.ndarray
    noise: np.ndarray
    n_rows: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, split: Decomposition, new: slice, earlier: Self | None) -> Self:
        """From the decomposition of X. If there is an `earlier` one, it lacks only rows `new`."""
        scores = np.nan_to_num(np.asarray(split.scores, np.float64))
        components = np.nan_to_num(np.asarray(split.components, np.float64))
        sample = sample_rows(X.shape, np.random.default_rng(0))
        low_rank = (components.T @ scores[sample].T).T  # By columns, as the statistics go.
        unit = np.abs(scores).max(initial=0) or 1.0  # Squares could overflow.
        size = unit * np.linalg.norm(low_rank / unit, axis=0) / np.sqrt(len(sample))
        varying = spread(low_rank - quantiles(low_rank, 0.5)[0], np.finfo(float).tiny)
        floor = np.maximum(FINEST * varying, OFFSET_ERROR * size)
        # A column that L leaves empty has only the solver's rounding in the components.
        floor[size <= 1e-12 * size.max()] = FINEST * size.max() or 1.0
        noise = spread(X[sample] - low_rank, floor)
        if earlier is None:
            mean = scores.mean(axis=0) @ components
            sizes = np.asarray(split.singular_values, np.float64)
            return cls(components, sizes, mean, noise, np.asarray(len(X)))
        return earlier._with(scores[new] @ components, noise, split.rank)

    def _with(self, rows: np.ndarray, noise: np.ndarray, rank: int) -> Self:
        """The SVD with more low-rank rows (Brand's update), in units of each column's noise."""
        count = self.n_rows + len(rows)
        share = len(rows) / count
        noise = np.hypot(np.sqrt(1 - share) * self.noise, np.sqrt(share) * noise)
        stack = np.vstack([self.singular_values[:, None] * self.components, rows]) / noise
        _, sizes, directions = np.linalg.svd(stack, full_matrices=False)
        kept = max(rank, int((sizes > CLEAR * (np.sqrt(count) + np.sqrt(len(noise)))).sum()))
        factor = sizes[:kept, None] * directions[:kept] * noise
        _, sizes, components = np.linalg.svd(factor, full_matrices=False)
        shared = min(len(components), len(self.components))
        turned = (components[:shared] * self.components[:shared]).sum(axis=1) < 0
        components[:shared][turned] *= -1
        mean = (1 - share) * self.mean + share * rows.mean(axis=0)
        return type(self)(components, sizes, mean, noise, np.asarray(count))

    def scores(self, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Set each row's outliers aside, and fit the rest by weighted least squares."""
        with Workers(n_jobs) as workers:
            # The weights apply in units of noise, where the columns are comparable.
            model = Subspace.from_factors(self.mean, self._loadings(), self.noise)
            solution = np.linalg.pinv(self.components / self.noise, rtol=1e-15)
            solution /= self.noise[:, None]
            reach = LARGEST * self.noise / FINEST / 100

            def project(rows: slice) -> np.ndarray:
                values = np.clip(X[rows], self.mean - reach, self.mean + reach, order="C")
                found = model.residuals(values, np.isnan(values), spare=len(self.components))
                return np.where(found.aside, found.expected, values) @ solution

            return np.concatenate(workers.map(project, row_blocks(*X.shape)))

    def _loadings(self) -> np.ndarray:
        """A square root of the low-rank rows' covariance, with some room along their mean too."""
        sizes = self.singular_values / np.sqrt(self.n_rows)
        lean = self.components @ self.mean / np.maximum(sizes, np.finfo(float).tiny)
        length = min(float(np.linalg.norm(lean)), 1.0)
        shrink = (1 - np.sqrt(1 - length**2 + OFFSET_ERROR**2)) / max(length**2, 1e-300)
        return (np.eye(len(sizes)) - shrink * np.outer(lean, lean)) * sizes @ self.components

    def stand_ins(self, count: int) -> np.ndarray:
        """Made-up rows like those seen, for a saved model, which keeps none of the real ones."""
        rng = np.random.default_rng(0)
        low_rank = self.mean + rng.normal(size=(count, len(self.components))) @ self._loadings()
        return low_rank + self.noise * rng.normal(size=low_rank.shape)
