"""Matrices with a known low-rank part and known outliers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ranksplit.support.errors import InputError


@dataclass(frozen=True)
class Planted:
    """X = low_rank + sparse + noise, with NaN in X where it is missing (`sparse` is 0 there)."""

    X: np.ndarray
    low_rank: np.ndarray
    sparse: np.ndarray
    rank: int
    noise: float

    @property
    def oracle_error(self) -> float:
        """L's relative error for a fit that is told the rank and which entries are outliers."""
        clean = np.count_nonzero(np.isfinite(self.X) & (self.sparse == 0))
        freedom = self.rank * (sum(self.X.shape) - self.rank)
        return float(self.noise * np.sqrt(freedom / clean / np.mean(np.abs(self.low_rank) ** 2)))


def planted(
    rows: int,
    columns: int,
    rank: int,
    *,
    outliers: float = 0.05,
    size: float = 10.0,
    signs: Literal["both", "positive"] = "both",
    noise: float = 0.0,
    missing: float = 0.0,
    condition: float | None = None,
    random_state: Any = 0,
) -> Planted:
    """A product of Gaussian factors, of standard deviation 1, with outliers, noise and gaps.

    Parameters
    ----------
    outliers, missing : float
        The shares of entries that are outliers, and that are NaN.
    size, signs
        Outliers are uniform in [-size, size], or with `signs="positive"` in [0, size].
    noise : float
        The standard deviation of Gaussian noise on every entry.
    condition : float, optional
        Makes the singular values fall geometrically, by this factor from first to last.

    Examples
    --------
    >>> problem = planted(60, 40, rank=2, outliers=0.1)
    >>> problem.X.shape, int((problem.sparse != 0).sum())
    ((60, 40), 240)
    """
    if not 1 <= rank <= min(rows, columns):
        raise InputError(
            f"rank must be from 1 to the size of a {rows} x {columns} matrix, not {rank}."
        )
    if not (0 <= outliers <= 1 and 0 <= missing < 1 and noise >= 0):
        raise InputError("outliers and missing must be shares from 0 to 1, and noise at least 0.")
    rng, shape = np.random.default_rng(random_state), (rows, columns)
    left, right = rng.standard_normal((rows, rank)), rng.standard_normal((columns, rank))
    if condition is not None:
        left = np.linalg.qr(left)[0] * np.geomspace(1, 1 / condition, rank)
        right = np.linalg.qr(right)[0]
    low_rank = left @ right.T
    low_rank /= low_rank.std() or 1.0
    sparse, where = np.zeros(shape), _some(rng, shape, outliers)
    sparse.flat[where] = rng.uniform(-size if signs == "both" else 0, size, len(where))
    X = low_rank + sparse
    if noise:
        X += rng.normal(0, noise, shape)
    gaps = _some(rng, shape, missing)
    X.flat[gaps], sparse.flat[gaps] = np.nan, 0
    return Planted(X, low_rank, sparse, rank, noise)


def candes(
    n: int, *, rank: int | None = None, outliers: float = 0.05, random_state: Any = 0
) -> Planted:
    """The n x n problem in Table 1 of Candes, Li, Ma and Wright (2011).

    L = G1 G2' with N(0, 1/n) entries and, by default, rank 0.05 n. Outliers are +1 or -1.
    """
    rng, rank = np.random.default_rng(random_state), rank or max(1, round(0.05 * n))
    low_rank = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, n)) / n
    sparse, where = np.zeros((n, n)), _some(rng, (n, n), outliers)
    sparse.flat[where] = rng.choice([-1.0, 1.0], len(where))
    return Planted(low_rank + sparse, low_rank, sparse, rank, 0.0)


def _some(rng: np.random.Generator, shape: tuple[int, int], share: float) -> np.ndarray:
    entries = shape[0] * shape[1]
    return rng.choice(entries, round(share * entries), replace=False)
