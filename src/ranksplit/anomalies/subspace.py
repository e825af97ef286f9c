"""The low-rank part: rows are a few factors plus noise of a different size in each column."""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.peeling import peel
from ranksplit.anomalies.robust import pooled, spread

# A cell this many deviations from its prediction joins the sparse part, and predicts no other.
CUT = 4.0
# The first fit sees values up to this many spreads. A tighter clip would hide real patterns, such
# as rush hours, and the model would go on to call them outliers.
FIRST_CLIP = 10.0
# The noise settles within three or four rounds on real data; exact data needs more.
MAX_ROUNDS, SETTLED = 25, 0.05
# Scoring an odd cell costs columns x rank, so the automatic rank stops here.
MAX_RANK = 64


class Residuals(NamedTuple):
    """Each cell against its prediction from the row's other cells that are not set aside."""

    expected: np.ndarray
    residual: np.ndarray  # Narrowed where fewer cells predict it than usual; NaN where hidden.
    aside: np.ndarray  # Hidden, or odd.


class Subspace(NamedTuple):
    """A factor model. Rows less `mean`, over `noise`, have the precision I - basis' basis."""

    mean: np.ndarray
    noise: np.ndarray
    basis: np.ndarray
    spread: np.ndarray  # The usual size of each column's residual.

    @classmethod
    def from_factors(cls, mean: np.ndarray, loadings: np.ndarray, noise: np.ndarray) -> Self:
        """The model of mean + f @ loadings + noise * e, for standard normal f and e."""
        _, sizes, directions = np.linalg.svd(loadings / noise, full_matrices=False)
        basis = directions * (sizes / np.hypot(sizes, 1))[:, None]
        return cls(mean, noise, np.ascontiguousarray(basis), noise / np.sqrt(_freedom(basis)))

    def residuals(self, Z: np.ndarray, hidden: np.ndarray, spare: int = 0) -> Residuals:
        """Project the rows robustly. `hidden` cells, which must include NaN, predict nothing."""
        rank, width = self.basis.shape
        freedom = _freedom(self.basis)
        gaps = hidden.any()
        seen = np.where(hidden, self.mean, Z) if gaps else Z
        g = np.subtract(seen, self.mean, order="C")
        g /= self.noise
        t = g @ self.basis.T
        g -= t @ self.basis
        aside, trust = np.array(hidden, order="C"), np.empty(g.shape)
        limits = (CUT * self.spread / self.noise) ** 2 * freedom
        scratch = np.empty((rank, rank)), np.empty((5, max(width, rank)))
        peel(g, t, aside, self.basis, freedom, limits, spare, trust, *scratch)
        g *= self.noise
        expected = seen - g
        g *= trust
        if gaps:
            g[hidden] = np.nan
        return Residuals(expected, g, aside)

    def leverage(self) -> np.ndarray:
        """How much each column sways the predictions of the others, from 0 to 1."""
        return 1 - _freedom(self.basis)


def fit_subspace(
    Z: np.ndarray,
    hidden: np.ndarray,
    floor: np.ndarray,
    rank: int | None,
    start: Subspace | None = None,
) -> Subspace:
    """Alternate the factors of the repaired table with the sparse part that they leave.

    Factors are kept while they stand above the noise, and the noise is what they leave. It starts
    high and falls, which lets the strong factors settle before the weak ones join.
    """
    n_rows, width = Z.shape
    if start is None:
        repaired = np.where(hidden, 0, np.clip(Z, -FIRST_CLIP, FIRST_CLIP))
        usual = np.maximum(repaired.std(axis=0), floor)
        noise = usual / 2
    else:
        found = start.residuals(Z, hidden)
        repaired, usual, noise = np.where(found.aside, found.expected, Z), start.spread, start.noise
    for _ in range(MAX_ROUNDS):
        mean = repaired.mean(axis=0)
        variances, directions = principal_axes((repaired - mean) / noise)
        # Pure noise gives no variance above this edge (Marchenko and Pastur).
        strong = int((variances > (1 + np.sqrt(width / n_rows)) ** 2).sum())
        kept = min(strong, 2 * width // 3, n_rows // 5, MAX_RANK) if rank is None else rank
        weights = np.sqrt(1 - 1 / np.maximum(variances[:kept], 1))
        basis = np.ascontiguousarray(directions[:kept] * weights[:, None])
        model = Subspace(mean, noise, basis, usual)

        found = model.residuals(Z, hidden)
        repaired = np.where(found.aside, found.expected, Z)
        # The fitted rows helped to make the factors; a new row will miss by this much more.
        optimism = 1 - (len(basis) + 1) / (n_rows + 2)
        before, usual = usual, spread(found.residual, floor) / optimism
        # The likelihood is stationary at spread^2 x freedom. Bounding it keeps a pair of nearly
        # equal columns from driving each other's noise to zero.
        noise = pooled(usual, floor, 0.2) * np.sqrt(np.maximum(_freedom(basis), 0.5))
        if np.abs(np.log(usual / before)).mean() < SETTLED:
            break
    return model._replace(spread=usual)


def principal_axes(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean squares of the rows along their principal directions, falling, and those."""
    n_rows, width = Y.shape
    tall = n_rows >= width
    values, vectors = np.linalg.eigh((Y.T @ Y if tall else Y @ Y.T).astype(np.float64))
    values, vectors = np.maximum(values[::-1], np.finfo(np.float64).tiny), vectors[:, ::-1].T
    if not tall:
        vectors = vectors @ Y
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-150)
    return values / n_rows, vectors


def _freedom(basis: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.einsum("kj,kj->j", basis, basis), 1e-12)
