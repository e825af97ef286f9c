"""What is expected of a user or an item before its ratings are read, from who rated what.

People choose what to rate, so the bare pattern of ratings tells much about taste (Koren, KDD
2008). Here it sets the prior mean of every bias and factor.
"""

import numpy as np
import scipy.sparse as sp

from ranksplit.completion.spectrum import leading_directions

_PATTERNS = 40  # Leading patterns of who rated what; later ones are mostly chance.
_ROWS_A_FEATURE = 8  # Small data gets fewer features.
_TINY = 1e-12


def pattern_features(ratings: sp.csr_array, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal features of users and of items: a constant, activity, and leading patterns."""
    per_user = np.diff(ratings.indptr)
    per_item = np.bincount(ratings.indices, minlength=ratings.shape[1])
    user_scale, item_scale = ((n + 0.1 * n.mean()) ** -0.5 for n in (per_user, per_item))
    weights = user_scale.astype(np.float32).repeat(per_user)
    weights *= item_scale.astype(np.float32)[ratings.indices]
    pattern = sp.csr_array((weights, ratings.indices, ratings.indptr), ratings.shape)
    of_items = leading_directions(pattern, _PATTERNS, seed)[1].astype(np.float32)
    of_users = pattern @ of_items
    return _orthonormal(per_user, of_users), _orthonormal(per_item, pattern.T @ of_users)


def _orthonormal(counts: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    features = np.column_stack([np.vander(np.log1p(counts), 3, increasing=True), patterns])
    basis = np.linalg.qr(features[:, : 1 + len(counts) // _ROWS_A_FEATURE])[0]
    return np.ascontiguousarray(basis, np.float32)


class Prior:
    """x_k ~ N(features @ w_k, variance_k), with w_dk ~ N(0, a_d b_k); all learnt from the data.

    Column `constant` is pinned at 1.
    """

    def __init__(self, features: np.ndarray, start: np.ndarray, constant: int) -> None:
        self.features, self.constant = features, constant
        self.weights = np.zeros((features.shape[1], start.shape[1]), np.float32)
        self.variance = (start**2).mean(axis=0) + np.float32(_TINY)
        self.by_feature, self.by_factor = np.ones((len(self.weights), 1)), 10.0 * self.variance
        self._publish()

    def update(self, mean: np.ndarray, variance: np.ndarray, strength: float) -> None:
        """One round of empirical Bayes; `strength` above 1 tightens the tastes' priors."""
        tau = self.variance.astype(float) + _TINY
        # The share of each number that its own ratings settle, rather than the prior.
        settled = np.maximum(1 - variance / tau.astype(np.float32), 0)
        departure = mean - self.mean
        ridge = tau / (self.by_feature * self.by_factor + _TINY)
        evidence = (self.features**2).T @ settled
        slope = self.features.T @ departure - ridge * self.weights
        self.weights += slope / (np.sqrt(evidence) + ridge)
        squares = self.weights**2 + tau / (evidence + ridge)
        squares[:, self.constant] = 0
        self.by_factor = (squares / self.by_feature).mean(axis=0) + _TINY
        ratios = (squares / self.by_factor).sum(axis=1, keepdims=True)
        self.by_feature = (ratios + self.by_feature.mean()) / squares.shape[1]
        spread = np.einsum("nk,nk->k", departure, departure)
        spread[2:] /= strength
        spread += variance.sum(axis=0)
        spread += tau * (evidence / (evidence + ridge)).sum(axis=0)
        self.variance = (spread / len(mean)).astype(np.float32)
        self._publish()

    def turn(self, turn: np.ndarray) -> None:
        """Follow a change of the factors' basis."""
        self.weights, self.variance = self.weights @ turn, self.variance @ turn**2
        self.by_factor = self.by_factor @ turn**2
        self._publish()

    def _publish(self) -> None:
        self.mean = self.features @ self.weights
        self.mean[:, self.constant], self.variance[self.constant] = 1, 0
