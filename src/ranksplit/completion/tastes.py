"""Variational Bayesian factorisation of ratings, on the observed triples alone.

    r_ui = b_u + c_i + p_u . q_i + e_ui,   e_ui ~ N(0, sigma^2 / (alpha_u alpha_i))

The posterior is a product of one Gaussian a number (Raiko, Ilin and Karhunen, 2007), so a sweep
costs O(rank) a rating. A user is the vector (b, 1, p) and an item (1, c, q), which makes the two
sides alike.
"""

import copy
from typing import Self

import numpy as np
import scipy.sparse as sp

from ranksplit.completion.priors import Prior
from ranksplit.completion.spectrum import keeping_first, leading_directions
from ranksplit.support.jit import jit
from ranksplit.support.threads import Workers

CUTOFF = 4.0
"""A rating this many deviations from its prediction has half its weight; one at 6 has none."""

# A factorised posterior starves weak factors that still predict, so the priors start out looser
# than empirical Bayes would have them.
_FIRST_STRENGTH = 0.7
_RATINGS_A_TASK = 20_000
_AHEAD, _LINE = 32, 16  # Ratings whose partners are fetched together; floats in a cache line.
_STEADINESS_PRIOR = 30.0  # A rater counts as noisier than others only after about this many.
_NOISE_FLOOR = 1e-11  # Of the ratings' variance: the limit of float32.
_DEAD = 0.01  # A factor is dropped when its product is 99% doubt.


@jit
def _update_rows(
    starts: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    others: np.ndarray,
    prior_mean: np.ndarray,
    prior_variance: np.ndarray,
    precision: np.ndarray,
    strictness: float,
    mean: np.ndarray,
    variance: np.ndarray,
    tallies: np.ndarray,
    scratch: np.ndarray,
    doubt: np.ndarray,
) -> None:
    """One pass of coordinate ascent over each row's numbers.

    A row of `others` holds a partner's means, its variances times its steadiness, and its
    steadiness. They are gathered column-wise, so that the inner loops run along the ratings.
    """
    size = mean.shape[1]
    one, zero = np.float32(1), np.float32(0)
    for row in range(len(mean)):
        mine, rated = partners[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]
        count = len(mine)
        error, weight = scratch[size], scratch[size + 1]
        for k in range(size):
            doubt[k] = zero
        for n in range(count):
            if n % _AHEAD == 0:
                # Numba has no prefetch. Reading one number of each cache line has many in flight
                # at once, and storing their sum keeps the compiler from dropping the reads.
                touched = zero
                for line in range(0, others.shape[1], _LINE):
                    for partner in mine[n : n + _AHEAD]:
                        touched += others[partner, line]
                tallies[row, 0] = touched
            other = others[mine[n]]
            spread = other[size:]
            for k in range(size):
                scratch[k, n] = other[k]
            for k in range(size):
                doubt[k] += spread[k]
            error[n], weight[n] = rated[n], spread[size]
        for k in range(size):
            basis, step = scratch[k], mean[row, k]
            for n in range(count):
                error[n] -= step * basis[n]

        # A row that fits badly as a whole is not yet fitted, rather than corrupt.
        tightness, kept = precision[row] * np.float32(4 * strictness), -one
        while kept < 0.6 * count and tightness > 0:
            tightness, kept = tightness * np.float32(0.25), zero
            for n in range(count):
                kept += one if error[n] * error[n] * weight[n] * tightness < one else zero
        kept = zero
        for n in range(count):
            excess = error[n] * error[n] * weight[n] * tightness
            excess = excess * excess if excess < 100 else np.float32(1e4)
            trust = one / (one + excess * excess * excess)
            weight[n] *= trust
            kept += trust

        misfit = zero
        for k in range(size):
            basis, old = scratch[k], mean[row, k]
            curvature, slope = zero, zero
            for n in range(count):
                curvature += weight[n] * basis[n] * basis[n]
                slope += weight[n] * basis[n] * error[n]
            gain = prior_variance[k] * precision[row]
            shrink = one / (one + gain * (curvature + doubt[k]))
            step = (prior_mean[row, k] - old + gain * (slope - doubt[k] * old)) * shrink
            mean[row, k], variance[row, k] = old + step, prior_variance[k] * shrink
            misfit += variance[row, k] * (curvature + doubt[k]) + (old + step) ** 2 * doubt[k]
            for n in range(count):
                error[n] -= step * basis[n]
        for n in range(count):
            misfit += weight[n] * error[n] * error[n]
        tallies[row, 0], tallies[row, 1] = misfit, kept


class Ratings:
    """Standardised float32 ratings, listed both by user and by item.

    Unless they are to be fitted `robust`ly, every rating has the same weight.
    """

    def __init__(self, by_user: sp.csr_array, robust: bool = True) -> None:
        self.robust = robust
        self.by_user, self.by_item = by_user, by_user.T.tocsr()
        for listed in (self.by_user, self.by_item):
            listed.indices, listed.indptr = sp.safely_cast_index_arrays(listed, np.int32)

    def without(self, positions: np.ndarray) -> Ratings:
        """The ratings but for those at these sorted positions of `by_user`."""
        listed = self.by_user
        data, indices = (np.delete(a, positions) for a in (listed.data, listed.indices))
        starts = listed.indptr - positions.searchsorted(listed.indptr).astype(np.int32)
        return Ratings(sp.csr_array((data, indices, starts), listed.shape), self.robust)


class Side:
    """The users or the items: each one's posterior, and the prior that they share."""

    def __init__(self, mean: np.ndarray, features: np.ndarray, constant: int) -> None:
        self.mean = np.ascontiguousarray(mean, np.float32)
        self.variance = np.zeros_like(self.mean)
        self.steadiness = np.ones(len(mean), np.float32)
        self.prior = Prior(features, self.mean, constant)

    def update(
        self, ratings: sp.csr_array, other: Side, noise: float, robust: bool, workers: Workers
    ) -> tuple[float, float]:
        """Refit every row to its ratings. Returns the weighted misfit and the ratings kept."""
        steadiness = other.steadiness[:, None]
        others = np.hstack([other.mean, other.variance * steadiness, steadiness])
        size, starts = self.mean.shape[1], ratings.indptr
        tallies = np.empty((len(self.mean), 2), np.float32)
        precision = self.steadiness / np.float32(noise)
        share = -(-ratings.nnz // max(ratings.nnz // _RATINGS_A_TASK, 1))

        def task(rows: slice) -> None:
            mine = starts[rows.start : rows.stop + 1].astype(np.intp)
            # An odd number of cache lines a row keeps the rows out of each other's cache sets.
            scratch = np.empty(
                (size + 2, (np.diff(mine).max() // _LINE + 1 | 1) * _LINE), np.float32
            )
            _update_rows(
                *(mine, ratings.indices.view(np.uint32), ratings.data, others),
                *(self.prior.mean[rows], self.prior.variance, precision[rows], robust / CUTOFF**2),
                *(self.mean[rows], self.variance[rows], tallies[rows]),
                *(scratch, np.empty(size, np.float32)),
            )

        firsts = np.searchsorted(starts, range(0, ratings.nnz, share))
        cuts = sorted({*firsts.tolist(), len(self.mean)})
        workers.map(task, list(map(slice, cuts[:-1], cuts[1:], strict=True)))
        misfit, kept = tallies.T.astype(float)
        total = misfit @ self.steadiness
        if robust:
            usual = misfit.sum() / kept.sum() + _NOISE_FLOOR
            steady = (_STEADINESS_PRIOR + kept) / (_STEADINESS_PRIOR + misfit / usual)
            self.steadiness = (steady * kept.sum() / (steady @ kept)).astype(np.float32)
        return total, kept.sum()

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The tastes' second moment, and the part of it that is not doubt."""
        signal = (self.mean.T @ self.mean)[2:, 2:].astype(float)
        return signal + np.diag(self.variance.sum(axis=0)[2:]), signal

    def turn(self, tastes: np.ndarray) -> None:
        """Change the tastes' basis."""
        turn = keeping_first(2, tastes).astype(np.float32)
        self.mean, self.variance = self.mean @ turn, self.variance @ turn**2
        self.prior.turn(turn)


class TasteModel:
    """Both sides and the noise. `features` describe each user and item to the priors."""

    def __init__(
        self,
        ratings: Ratings,
        rank: int,
        workers: Workers,
        seed: int,
        features: tuple[np.ndarray, np.ndarray],
    ) -> None:
        self.workers, self.strength = workers, _FIRST_STRENGTH
        by_user = ratings.by_user
        n_users, n_items = by_user.shape
        per_user, per_item = np.diff(by_user.indptr), np.diff(ratings.by_item.indptr)
        # The start is the top of the spectrum of the clipped ratings, less shrunken biases.
        rest = sp.csr_array(
            (by_user.data.clip(-3, 3), by_user.indices, by_user.indptr), by_user.shape
        )
        item_bias = (rest.sum(axis=0) / (per_item + 5)).astype(np.float32)
        rest.data -= item_bias[rest.indices]
        user_bias = (rest.sum(axis=1) / (per_user + 5)).astype(np.float32)
        rest.data -= user_bias.repeat(per_user)
        self.noise = 0.3 * float(rest.data @ rest.data) / rest.nnz + _NOISE_FLOOR
        user_scale, item_scale = ((n + n.mean()) ** -0.5 for n in (per_user, per_item))
        rest.data *= user_scale.astype(np.float32).repeat(per_user)
        rest.data *= item_scale.astype(np.float32)[rest.indices]
        sizes, q = leading_directions(rest, rank, seed)
        q *= item_scale[:, None] * sizes
        q /= np.sqrt((q**2).sum(axis=1) @ per_item / rest.nnz + _NOISE_FLOOR)
        p = np.zeros((n_users, len(sizes)))
        self.users = Side(np.column_stack([user_bias, np.ones(n_users), p]), features[0], 1)
        self.items = Side(np.column_stack([np.ones(n_items), item_bias, q]), features[1], 0)
        self.users.prior.variance[2:] = 3 * self.noise
        self.users.prior.by_factor[2:] = 30 * self.noise

    @property
    def rank(self) -> int:
        return self.users.mean.shape[1] - 2

    def copy(self) -> Self:
        shared = (self.workers, self.users.prior.features, self.items.prior.features)
        return copy.deepcopy(self, {id(thing): thing for thing in shared})

    def step(self, ratings: Ratings) -> None:
        """One sweep: the users, then the items, then the priors and the noise."""
        self.users.update(ratings.by_user, self.items, self.noise, ratings.robust, self.workers)
        misfit, kept = self.items.update(
            ratings.by_item, self.users, self.noise, ratings.robust, self.workers
        )
        self.noise = misfit / kept + _NOISE_FLOOR
        for side in (self.users, self.items):
            side.prior.update(side.mean, side.variance, self.strength)
        if self.rank:
            self._rotate()

    def terms(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The two biases' sum, then each factor's contribution."""
        terms = self.users.mean.take(rows, axis=0) * self.items.mean.take(cols, axis=0)
        terms[:, 1] += terms[:, 0]
        return terms[:, 1:]

    def truncate(self, rank: int) -> None:
        kept = np.eye(self.rank, rank)
        self.users.turn(kept)
        self.items.turn(kept)

    def _rotate(self) -> None:
        """Make both sides' factors uncorrelated, as the posterior assumes, and drop dead ones."""
        (p_total, p_signal), (q_total, q_signal) = self.users.moments(), self.items.moments()
        p_root, q_root = (
            np.linalg.cholesky(total + np.eye(self.rank) * (1e-6 * total.trace() + 1e-20))
            for total in (p_total, q_total)
        )
        left, sizes, right = np.linalg.svd(p_root.T @ q_root)
        p_turn, q_turn = q_root @ right.T / np.sqrt(sizes), p_root @ left / np.sqrt(sizes)
        p_share = ((p_signal @ p_turn) * p_turn).sum(axis=0) / sizes
        q_share = ((q_signal @ q_turn) * q_turn).sum(axis=0) / sizes
        alive = np.sqrt(np.abs(p_share * q_share)) > _DEAD
        self.users.turn(p_turn[:, alive])
        self.items.turn(q_turn[:, alive])
