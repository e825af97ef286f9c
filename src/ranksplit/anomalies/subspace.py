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
# A table whose short side is this many times the directions wanted is sketched.
SKETCH_FROM = 8
# The noise is known only roughly, however many rows there are.
LEAST_EDGE = 1.5
# A factor must stand above the noise without the rows that use it most, or it is an anomaly.
# Leaving out this share of a Gaussian's values leaves the second share of its variance.
RARE, COMMON_PART = 0.02, 0.87
# A row is wrong as a whole when this share of its cells is odd, and three at least.
CROWDED, FEWEST_CROWDED = 0.3, 3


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
    if start is None:
        repaired = np.where(hidden, 0, np.clip(Z, -FIRST_CLIP, FIRST_CLIP))
        usual = noise = np.maximum(repaired.std(axis=0), floor)
    else:
        repaired = _repaired(Z, hidden, start.residuals(Z, hidden))
        usual, noise = start.spread, start.noise
    for _ in range(MAX_ROUNDS):
        mean = repaired.mean(axis=0)
        basis = _factors((repaired - mean) / noise, rank)
        model = Subspace(mean, noise, basis, usual)
        found = model.residuals(Z, hidden)
        repaired = _repaired(Z, hidden, found)
        # The fitted rows helped to make the factors; a new row will miss by this much more.
        optimism = 1 - (len(basis) + 1) / (len(Z) + 2)
        before, usual = usual, spread(found.residual, floor) / optimism
        # The likelihood is stationary at spread^2 x freedom. Bounding it keeps a pair of nearly
        # equal columns from driving each other's noise to zero.
        noise = pooled(usual, floor, 0.2) * np.sqrt(np.maximum(_freedom(basis), 0.5))
        if np.abs(np.log(usual / before)).mean() < SETTLED:
            break
    return model._replace(spread=usual)


def _factors(Y: np.ndarray, rank: int | None) -> np.ndarray:
    """The basis for centred rows in units of their noise."""
    n_rows, width = Y.shape
    variances, directions = principal_axes(Y, max(rank or 0, MAX_RANK))
    kept = np.arange(len(variances))[:rank]
    if rank is None:
        # Pure noise gives no variance above this edge (Marchenko and Pastur).
        edge = max((1 + np.sqrt(width / n_rows)) ** 2, LEAST_EDGE)
        kept = kept[variances > edge][: min(2 * width // 3, n_rows // 5, MAX_RANK)]
        energies = np.sort((directions[kept] @ Y.T) ** 2)[:, : n_rows - int(RARE * n_rows)]
        kept = kept[energies.mean(axis=1) > COMMON_PART * edge]
    weights = np.sqrt(1 - 1 / np.maximum(variances[kept], 1))
    return np.ascontiguousarray(directions[kept] * weights[:, None])


def _repaired(Z: np.ndarray, hidden: np.ndarray, found: Residuals) -> np.ndarray:
    """The rows with predictions in the cells set aside, less those that are odd all over."""
    odd, seen = (found.aside & ~hidden).sum(axis=1), (~hidden).sum(axis=1)
    sound = odd < np.maximum(CROWDED * seen, FEWEST_CROWDED)
    repaired = np.where(found.aside, found.expected, Z)
    return repaired[sound] if sound.mean() > 0.5 else repaired


def principal_axes(Y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean squares along their first principal directions, and those directions."""
    n_rows, width = Y.shape
    if min(n_rows, width) > SKETCH_FROM * count:
        # A randomised range finder: its cost is linear in the table, where eigh's is cubic.
        sketch = np.random.default_rng(0).standard_normal((width, count + 16)).astype(Y.dtype)
        for _ in range(2):
            sketch = Y.T @ np.linalg.qr(Y @ sketch)[0]
        Y = sketch.T
    tall = len(Y) >= width
    values, vectors = np.linalg.eigh((Y.T @ Y if tall else Y @ Y.T).astype(np.float64))
    values, vectors = np.maximum(values[::-1][:count], 1e-300), vectors[:, ::-1].T[:count]
    if not tall:
        vectors = np.linalg.qr((vectors @ Y).T)[0].T
    return values / n_rows, vectors


def _freedom(basis: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.einsum("kj,kj->j", basis, basis), 1e-12)
