"""The last sweeps of a solve: find exact thresholds, then leave S and L's left factor."""

from typing import NamedTuple

from ranksplit.support.arrays import Array, adjoint, double, namespace, to_host
from ranksplit.sweeps.block import Block, Factors, Partials


class Cut(NamedTuple):
    """Which entries of X - L go into S, and by how much they shrink.

    Entries beyond `level` do: beyond it from E if `by_state`, else from L. `ties` says, for the
    block at each start, how many entries exactly at the level go in too.
    """

    level: float
    shrink: float = 0.0
    by_state: bool = False
    ties: dict[int, int] | None = None


def band(block: Block, factors: Factors, low: float, high: float) -> Partials:
    """The sizes of the residuals in (low, high], and the number above that."""
    xp, sizes = namespace(block.raw), _sizes(block, factors)
    beyond = (sizes > low) & (sizes < xp.inf)
    inside = sizes[beyond & (sizes <= high)]
    return {"above": int(xp.count_nonzero(beyond)) - inside.shape[0], "sizes": [inside]}


def count_ties(block: Block, factors: Factors, level: float) -> Partials:
    """How many residuals are exactly `level` in size."""
    count = namespace(block.raw).count_nonzero(_sizes(block, factors) == level)
    return {"ties": [[block.start, int(count)]]}


def settle(block: Block, factors: Factors, cut: Cut, unit: float) -> Partials:
    """Leave S in the dense state and L's left factor in P, both in the user's units."""
    xp, x, sparse = namespace(block.raw), block.values(), block.state["dense"]
    left = factors.left(block)
    low = block.product(left, factors.right)
    if not cut.by_state:
        sparse[...] = low
    block.kernels.split(x, sparse, low, cut.level, cut.shrink)
    if cut.ties:
        tied = xp.reshape(xp.abs(x - low) == cut.level, (-1,))
        chosen = tied & (xp.cumulative_sum(xp.astype(tied, xp.int64)) <= cut.ties[block.start])
        sparse[...] = xp.where(xp.reshape(chosen, x.shape), x - low, sparse)
    rows, columns = block.kernels.tally(x, sparse, 0.0, 0.0)
    block.unweigh(sparse)
    left = left / block.state.get("row_weights", 1.0)
    if factors.rank == 0:  # One column of zeros spares every later step an empty array.
        left = xp.zeros_like(x[:, :1])
    block.state["projection"], left = left / unit, double(left)
    return {
        "gram": adjoint(left) @ left,
        "by_column": to_host(columns.observed - columns.fitting),
        "corrupt_rows": [xp.nonzero(2 * rows.fitting < rows.observed)[0] + block.start],
    }


def _sizes(block: Block, factors: Factors) -> Array:
    return block.distance(factors.rows(block), block.values())
