"""Bayesian factor analysis of a dense table with gaps (Ilin and Raiko, JMLR 2010).

    y_ij = v_j0 + z_i . v_j + e_ij,   z_i ~ N(0, I),   v_j ~ N(m, diag(tau)),   e_ij ~ N(0, psi_j)

The posteriors of z_i and v_j are Gaussian with full covariances. A factor that the data does not
need has its tau fall to zero, and is dropped.
"""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np
import scipy.linalg

from ranksplit.completion.inverses import invert
from ranksplit.completion.spectrum import leading_directions
from ranksplit.support.threads import Workers

_TILE = 256  # Rows a task: their covariances stay in the second-level cache.
_MOST_ROWS = 10_000
_NOISE_PRIOR = 3.0  # Each column's noise leans on the others' as if by this many cells.
_NOISE_FLOOR = 1e-10  # Keeps the posteriors' condition number within float64's reach.
_MOST_LEVERAGE = 0.7
_DEAD = 0.02  # A factor is dropped when its loadings are 98% doubt.


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None, :]


def _flat(stack: np.ndarray) -> np.ndarray:
    return stack.reshape(len(stack), -1)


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
        self.doubt = np.zeros_like(_outer(self.loadings))
        # Starting with too little noise lets weak factors show themselves before they are judged.
        self.noise = np.full(len(offset), 0.05 * (centred**2).sum() / counts.sum() + _NOISE_FLOOR)

    @property
    def rank(self) -> int:
        return self.loadings.shape[1] - 1

    def copy(self) -> Self:
        return copy.copy(self)  # A step replaces the arrays and never writes into them.

    def step(self, table: np.ndarray) -> None:
        """One round of variational EM."""
        moments = self._moments()

        def statistics(tile: np.ndarray) -> tuple[np.ndarray, ...]:
            y, seen, z, covariance = self._rows(tile, moments)
            second = _flat(covariance + _outer(z))
            used = seen.any(axis=1)
            return seen.T @ second, y.T @ z, (y**2).sum(axis=0), used @ second, z

        totals: list = [0.0] * 4
        scores = []
        for tiles in self._rounds(table):
            for *part, z in self.workers.map(statistics, tiles):
                scores.append(z)
                totals = [total + term for total, term in zip(totals, part, strict=True)]
        gram, cross, energy, overall = totals
        self._update_columns(gram.reshape(self.doubt.shape), cross, energy)
        self._rotate(overall.reshape(self.doubt.shape[1:]), np.vstack(scores))

    def truncate(self, rank: int) -> None:
        kept = slice(rank + 1)
        self.loadings, self.doubt = self.loadings[:, kept], self.doubt[:, kept, kept]

    def terms(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Each cell's offset, then each factor's contribution, by the last step's scores."""
        return self.scores[rows] * self.loadings[cols]

    def leave_one_out(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's mean and variance given all other cells, from its leverage."""
        moments, outer = self._moments(), _flat(_outer(self.loadings))

        def predict(tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            y, seen, z, covariance = self._rows(tile, moments)
            mean = z @ self.loadings.T
            by_row = _flat(covariance) @ outer.T / self.noise
            by_column = _flat(_outer(z)) @ _flat(self.doubt).T / self.noise
            # A column's posterior may not have seen this row, and then its leverage is no bound.
            by_column = np.minimum(by_column, _MOST_LEVERAGE)
            odds = sum(h / np.maximum(1 - seen * h, 1e-9) for h in (by_row, by_column))
            return mean - seen * odds * (y - mean), self.noise * (1 + odds)

        means, variances = zip(*self.workers.map(predict, _tiles(table)), strict=True)
        return np.vstack(means), np.vstack(variances)

    def _rounds(self, table: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Tiles, a few at a time, since each one's partial sums are as large as the model."""
        tiles, size = _tiles(table), 8 * self.workers.count
        return (tiles[start : start + size] for start in range(0, len(tiles), size))

    def _moments(self) -> np.ndarray:
        return _flat(self.doubt + _outer(self.loadings)) / self.noise[:, None]

    def _rows(self, tile: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, ...]:
        """The posterior of (1, z_i) for each row, after the zero-filled tile and its mask."""
        gaps = np.isnan(tile)
        y, seen = np.where(gaps, 0, tile), 1.0 - gaps
        size = self.rank + 1
        precision = (seen @ moments).reshape(-1, size, size)
        pull = y @ (self.loadings / self.noise[:, None]) - precision[:, 0]
        precision[:, 0] = precision[:, :, 0] = 0
        _flat(precision)[:, :: size + 1] += 1
        covariance = invert(precision)
        covariance[:, 0, 0] = 0
        z = (covariance @ pull[:, :, None])[:, :, 0]
        z[:, 0] = 1
        return y, seen, z, covariance

    def _update_columns(self, gram: np.ndarray, cross: np.ndarray, energy: np.ndarray) -> None:
        counts, columns = gram[:, 0, 0], len(gram)
        centre = self.loadings.sum(axis=0) / (columns + 1)
        spread = ((self.loadings - centre) ** 2).sum(axis=0) + centre**2
        tau = (spread / self.strength + np.einsum("jkk->k", self.doubt)) / columns + _NOISE_FLOOR
        self.doubt = invert(gram / self.noise[:, None, None] + np.diag(1 / tau))
        pull = cross / self.noise[:, None] + centre / tau
        v = self.loadings = (self.doubt @ pull[:, :, None])[:, :, 0]
        misfit = energy - 2 * (v * cross).sum(axis=1)
        misfit = np.maximum(misfit + (gram * (self.doubt + _outer(v))).sum(axis=(1, 2)), 0)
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
        axes = scipy.linalg.block_diag(1.0, axes[:, alive][:, ::-1])
        self.scores = scores @ np.linalg.solve(whiten.T, axes)
        turn = whiten @ axes
        self.loadings, self.doubt = self.loadings @ turn, turn.T @ self.doubt @ turn


def learning_rows(table: np.ndarray, seed: int) -> np.ndarray:
    """Enough of the rows to learn the columns' side from."""
    rows = np.flatnonzero(~np.isnan(table).all(axis=1))
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(seed).choice(rows, _MOST_ROWS, replace=False))
    return rows


def _tiles(table: np.ndarray) -> list[np.ndarray]:
    return [table[start : start + _TILE] for start in range(0, len(table), _TILE)]
