"""Bayesian factor analysis of a dense table with gaps (Ilin and Raiko, JMLR 2010).

    y_ij = v_j0 + z_i . v_j + e_ij,   z_i ~ N(0, I),   v_j ~ N(m, diag(tau)),   e_ij ~ N(0, psi_j)

The posteriors of z_i and v_j are Gaussian with full covariances. A factor that the data does not
need has its tau fall to zero, and is dropped.
"""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from ranksplit.completion.gaussians import LANES, packing, solve_gaussians
from ranksplit.completion.spectrum import keeping_first, leading_directions
from ranksplit.support.threads import Workers

_TILE = 100_000  # Numbers a task, which stay in the second-level cache.
_MOST_ROWS = 10_000
_NOISE_PRIOR = 3.0  # Each column's noise leans on the others' as if by this many cells.
_NOISE_FLOOR = 1e-10  # Keeps the posteriors' condition number within float64's reach.
_MOST_LEVERAGE = 0.7
_DEAD = 0.02  # A factor is dropped when its loadings are 98% doubt.


class FactorModel:
    """The columns' side of the model. Tables passed in are standardised, with NaN for gaps."""

    def __init__(self, table: np.ndarray, rank: int, workers: Workers, seed: int) -> None:
        self.workers, self.strength = workers, 1.0
        seen = ~np.isnan(table)
        counts = np.maximum(seen.sum(axis=0), 1)
        offset = np.where(seen, table, 0).sum(axis=0) / counts
        centred = np.where(seen, table - offset, 0)
        values, directions = leading_directions(centred, rank, seed)
        self.loadings = np.column_stack([offset, directions * values / np.sqrt(counts.mean())])
        self.doubt = np.zeros((*self.loadings.shape, self.loadings.shape[1]))
        # Starting with too little noise lets weak factors show themselves before they are judged.
        self.noise = np.full(len(offset), 0.05 * (centred**2).sum() / counts.sum() + _NOISE_FLOOR)

    @property
    def rank(self) -> int:
        return self.loadings.shape[1] - 1

    def copy(self) -> Self:
        return copy.copy(self)  # A step replaces the arrays and never writes into them.

    def step(self, table: np.ndarray) -> None:
        """One round of variational EM."""
        posterior, size = self._posterior(about_zero=True), self.rank + 1

        def statistics(tile: np.ndarray) -> tuple[np.ndarray, ...]:
            y, seen, second = posterior(tile)
            z, used = second[:size], seen.any(axis=1)
            return second @ seen, z @ y, np.einsum("ij,ij->j", y, y), second @ used, z.copy()

        totals: list = [0.0] * 4
        scores = []
        tiles, batch = self._tiles(table), 8 * self.workers.count
        # A few tiles at a time, since each one's partial sums are as large as the model.
        for start in range(0, len(tiles), batch):
            for *part, z in self.workers.map(statistics, tiles[start : start + batch]):
                scores.append(z)
                totals = [total + term for total, term in zip(totals, part, strict=True)]
        gram, cross, energy, overall = totals
        self._update_columns(gram, cross, energy)
        self._rotate(packing(size).unpack(overall), np.hstack(scores).T)

    def truncate(self, rank: int) -> None:
        kept = slice(rank + 1)
        self.loadings, self.doubt = self.loadings[:, kept], self.doubt[:, kept, kept]

    def terms(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Each cell's offset, then each factor's contribution, by the last step's scores."""
        return self.scores[rows] * self.loadings[cols]

    def leave_one_out(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's mean and variance given all other cells, from its leverage."""
        posterior, size = self._posterior(about_zero=False), self.rank + 1
        packs = packing(size)
        weights = packs.counts[:, None] / self.noise
        outer, doubt = weights * packs.outer(self.loadings.T), weights * packs.pack(self.doubt)

        def predict(tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            y, seen, moments = posterior(tile)
            z, covariance = moments[:size], moments[size:]
            mean, by_row = z.T @ self.loadings.T, covariance.T @ outer[size:]
            # A column's posterior may not have seen this row, and then its leverage is no bound.
            by_column = np.minimum(packs.outer(z).T @ doubt, _MOST_LEVERAGE)
            odds = by_row / np.maximum(1 - seen * by_row, 1e-9) + by_column / (1 - seen * by_column)
            return mean - seen * odds * (y - mean), self.noise * (1 + odds)

        means, variances = zip(*self.workers.map(predict, self._tiles(table)), strict=True)
        return np.vstack(means), np.vstack(variances)

    def _tiles(self, table: np.ndarray) -> list[np.ndarray]:
        numbers = table.shape[1] + (self.rank + 1) ** 2 // 2
        height = max(_TILE // numbers // LANES, 2) * LANES
        return [table[start : start + height] for start in range(0, len(table), height)]

    def _posterior(self, *, about_zero: bool) -> Callable[[np.ndarray], tuple[np.ndarray, ...]]:
        """From a tile to its zero-filled values, its mask, and the packed moments of (1, z_i)."""
        size, loadings = self.rank + 1, self.loadings.T
        packs, pulls = packing(size), loadings / self.noise
        moments = (packs.pack(self.doubt) + packs.outer(loadings)) / self.noise

        def posterior(tile: np.ndarray) -> tuple[np.ndarray, ...]:
            y, seen = np.fmax(tile, 0), (tile == tile).astype(float)
            y += np.fmin(tile, 0)  # Unlike `where`, these do not branch at every gap.
            system = moments @ seen.T
            np.subtract(pulls @ y.T, system[:size], out=system[:size])
            system[packs.places.diagonal()] += 1
            solve_gaussians(system, size, about_zero=about_zero)
            return y, seen, system

        return posterior

    def _update_columns(self, gram: np.ndarray, cross: np.ndarray, energy: np.ndarray) -> None:
        """`gram` is packed, and like `cross` has one column for each of the table's."""
        (size, columns), counts = cross.shape, gram[0]
        packs, centre = packing(size), self.loadings.sum(axis=0) / (columns + 1)
        spread = ((self.loadings - centre) ** 2).sum(axis=0) + centre**2
        tau = (spread / self.strength + np.einsum("jkk->k", self.doubt)) / columns + _NOISE_FLOOR
        system = np.vstack([counts, cross, gram]) / self.noise
        v, doubt = system[1 : size + 1], system[size + 1 :]
        v += (centre / tau)[:, None]
        doubt[packs.places.diagonal()] += 1 / tau[:, None]
        solve_gaussians(system, size + 1, about_zero=False)
        self.loadings, self.doubt = v.T.copy(), packs.unpack(doubt)
        misfit = energy - 2 * (v * cross).sum(axis=0)
        misfit = np.maximum(misfit + packs.counts @ (gram * (doubt + packs.outer(v))), 0)
        usual = np.median((misfit / np.maximum(counts, 1))[counts > 0])
        self.noise = (misfit + _NOISE_PRIOR * usual) / (counts + _NOISE_PRIOR) + _NOISE_FLOOR

    def _rotate(self, overall: np.ndarray, scores: np.ndarray) -> None:
        """Whiten z and take the loadings' principal axes, which EM alone does very slowly."""
        whiten = np.linalg.cholesky(overall / overall[0, 0])
        v = self.loadings @ whiten
        signal = (v.T @ v)[1:, 1:]
        total = signal + (whiten.T @ self.doubt.sum(axis=0) @ whiten)[1:, 1:]
        sizes, axes = np.linalg.eigh(total)
        alive = ((signal @ axes) * axes).sum(axis=0) > _DEAD * sizes
        axes = keeping_first(1, axes[:, alive][:, ::-1])
        self.scores = scores @ np.linalg.solve(whiten.T, axes)
        turn = whiten @ axes
        self.loadings, self.doubt = self.loadings @ turn, turn.T @ self.doubt @ turn


def learning_rows(table: np.ndarray, seed: int) -> np.ndarray:
    """Enough of the rows to learn the columns' side from."""
    rows = np.flatnonzero(~np.isnan(table).all(axis=1))
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(seed).choice(rows, _MOST_ROWS, replace=False))
    return rows
