"""The low-rank part: rows are a few factors plus noise of a different size in each column."""

from typing import NamedTuple, Self

import numpy as np

from ranksplit.anomalies.axes import principal_axes
from ranksplit.anomalies.blocks import row_blocks
from ranksplit.anomalies.peeling import peel
from ranksplit.anomalies.robust import pooled, spread
from ranksplit.support.threads import Workers

# A cell this many deviations from its prediction joins the sparse part, and predicts no other.
CUT = 4.0
# The first fit sees values up to this many spreads. A tighter clip would hide real patterns, such
# as rush hours, and the model would go on to call them outliers.
FIRST_CLIP = 10.0
# The noise settles within three or four rounds on real data; exact data needs more.
MAX_ROUNDS, SETTLED = 25, 0.05
# Scoring an odd cell costs columns x rank, so the automatic rank stops here.
MAX_RANK = 64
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
        limits = (CUT * self.spread / self.noise) ** 2 * freedom
        columns = np.array([self.mean, self.noise, freedom, limits])
        Z, aside = np.require(Z, np.float64, ["C", "W"]), np.array(hidden, order="C")
        found = Residuals(np.empty(Z.shape), np.empty(Z.shape, np.float32), aside)
        scratch = np.empty((rank, rank)), np.empty((8, max(width, rank))), np.empty(width + 1, int)
        peel(Z, aside, self.basis, columns, spare, found.expected, found.residual, *scratch)
        return found

    def leverage(self) -> np.ndarray:
        """How much each column sways the predictions of the others, from 0 to 1."""
        return 1 - _freedom(self.basis)


def fit_subspace(
    Z: np.ndarray,
    hidden: np.ndarray,
    floor: np.ndarray,
    rank: int | None,
    workers: Workers,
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
        usual, noise = start.spread, start.noise
        repaired = _repaired(Z, hidden, _all_residuals(start, Z, hidden, workers), np.inf)
    for _ in range(MAX_ROUNDS):
        mean = repaired.mean(axis=0)
        repaired -= mean
        repaired /= noise
        basis = _factors(repaired, rank)
        model = Subspace(mean, noise, basis, usual)
        found = _all_residuals(model, Z, hidden, workers)
        # The fitted rows helped to make the factors; a new row will miss by this much more.
        optimism = 1 - (len(basis) + 1) / (len(Z) + 2)
        before, usual = usual, spread(found.residual, floor) / optimism
        # The likelihood is stationary at spread^2 x freedom. Bounding it keeps a pair of nearly
        # equal columns from driving each other's noise to zero.
        noise = pooled(usual, floor, 0.2) * np.sqrt(np.maximum(_freedom(basis), 0.5))
        if np.abs(np.log(usual / before)).mean() < SETTLED:
            break
        # Where factors have just halved the noise, the outliers that it hid would pass for dozens
        # of weak factors in the next round.
        fell = (usual < before / 2) & (len(basis) > 0)
        repaired = _repaired(Z, hidden, found, np.where(fell, CUT * usual, np.inf))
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


def _all_residuals(
    model: Subspace, Z: np.ndarray, hidden: np.ndarray, workers: Workers
) -> Residuals:
    parts = workers.map(lambda rows: model.residuals(Z[rows], hidden[rows]), row_blocks(*Z.shape))
    return Residuals(*map(np.concatenate, zip(*parts, strict=True)))


def _repaired(
    Z: np.ndarray, hidden: np.ndarray, found: Residuals, cut: np.ndarray | float
) -> np.ndarray:
    """The rows with predictions in cells set aside or past `cut`, less those odd all over."""
    unseen = np.count_nonzero(hidden, axis=1)
    odd = np.count_nonzero(found.aside, axis=1) - unseen
    sound = odd < np.maximum(CROWDED * (Z.shape[1] - unseen), FEWEST_CROWDED)
    aside = found.aside | (np.abs(found.residual) > np.float32(cut))
    repaired = np.where(aside, found.expected, Z)
    return repaired[sound] if 0.5 < sound.mean() < 1 else repaired


def _freedom(basis: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.einsum("kj,kj->j", basis, basis), 1e-12)
