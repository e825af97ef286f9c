"""The vocabulary that both sets of kernels share.

The state of a solve is one dense array E, the current estimate of L. With a = X - E, a threshold
rule splits a into the part C that it keeps and the sparse part S = a - C. An entry that is not
finite is unobserved, and has C = 0.
"""

from typing import NamedTuple

from ranksplit.support.arrays import Array

SMALL_PRODUCT = 1_000_000
"""The most multiplications that OpenBLAS does without first packing its operands."""

SOFT, GARROTE, SHARP = 1, 2, 4
"""Each rule is C = a min(1, t/|a|)^p, and is named by p. SOFT clips; SHARP nearly cuts."""


class Threshold(NamedTuple):
    """A rule at the level t, and the gain g that makes the next target Z = E + g C."""

    level: float
    rule: int
    gain: float


class Thin(NamedTuple):
    """L as `left @ right`, and a `basis`, for a kernel to multiply on its way through the tile.

    `slab` is scratch space, and `p` receives the projection on the basis.
    """

    left: Array
    right: Array
    basis: Array
    slab: Array
    p: Array


class Blend(NamedTuple):
    """How a new L enters the state: E <- relax L + (1 - relax) (E + C) - carry C."""

    relax: float
    carry: float


class Tally(NamedTuple):
    """For each row, or for each column: how many entries are observed, and how many of them fit."""

    observed: Array
    fitting: Array


class SoftSums(NamedTuple):
    """What a step under the soft rule measures, summed over entries. A prime marks a new value."""

    kept: float  # |C'|^2
    outliers: float  # 1 where |a'| > t
    infeasibility: float  # |X - L - S'|^2
    sparse_change: float  # |S' - S|^2
    sparse_mass: float  # |S'|


class Sums(NamedTuple):
    """What a step under the other rules measures."""

    kept: float  # |C'|^2
    outliers: float  # 1 where |a'| > t
    change: float  # |E' - E|^2
    inlier_squares: float  # |a'|^2 where |a'| <= t
    outlier_weight: float  # C'/a' where |a'| > t
