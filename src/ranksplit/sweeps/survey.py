"""Sweeps that describe the matrix, or its residual, and that change the units of a solve."""

import numpy as np

from ranksplit.support.arrays import Array, beside, count_true, namespace, to_host
from ranksplit.support.quantiles import row_medians, row_quantiles
from ranksplit.sweeps.block import Block, Factors, Partials


def census(block: Block, rows: np.ndarray, columns: np.ndarray) -> Partials:
    """Count the observed entries, and pick the entries at (`rows`, `columns`)."""
    x, xp = block.values(), namespace(block.raw)
    by_row, by_column = (lines.observed for lines in block.kernels.tally(x, x, 0.0, 0.0))
    return {
        "by_column": to_host(by_column),
        "fullest_rows": [int(xp.max(by_row))],
        "empty_rows": [xp.nonzero(by_row == 0)[0] + block.start],
        "sample": [x[_own_entries(block, rows, columns)]],
    }


def size_of_sample(total: Partials) -> Partials:
    """Reduce the census sample to the typical size of its non-zero entries, and their spread."""
    xp = namespace(total["sample"][0])
    sample = xp.concat(total.pop("sample"))[None, :]
    sizes = [xp.abs(sample), xp.abs(sample - row_medians(sample))]
    medians = [row_medians(xp.where(size > 0, size, xp.nan)) for size in sizes]
    return {**total, "sizes": xp.concat(medians)}


def peak(block: Block) -> Partials:
    """The largest finite magnitude."""
    xp, x = namespace(block.raw), block.values()
    return {"peaks": [xp.max(xp.where(xp.isfinite(x), xp.abs(x), 0.0))]}


def sample_residual(
    block: Block, factors: Factors, rows: np.ndarray, columns: np.ndarray
) -> Partials:
    """|X - L| at (`rows`, `columns`)."""
    xp = namespace(block.raw)
    own, across = _own_entries(block, rows, columns)
    left = xp.take(block.state["projection"], own, axis=0) @ factors.mix
    low = xp.sum(left * xp.take(factors.right, across, axis=1).mT, axis=1)
    return {"sizes": [xp.abs(block.values()[own, across] - low)]}


def describe_rows(block: Block, columns: np.ndarray, residual: bool) -> Partials:
    """`describe` each row of X, or of X - E, judging by some of its columns."""
    xp, x, found = namespace(block.raw), block.values(), []
    # Sorting makes copies, which stay small beside the tile.
    step = max(-(-x.shape[0] // 3), 2**13 // len(columns), 1)
    for top in range(0, x.shape[0], step):
        rows = slice(top, min(top + step, x.shape[0]))
        lines = x[rows, :] - block.state["dense"][rows, :] if residual else x[rows, :]
        if len(columns) < x.shape[1]:
            lines = xp.take(lines, beside(columns, lines), axis=1)
        found.append(describe(lines, residual))
    return _joined(found)


def sample_rows(block: Block, rows: np.ndarray, residual: bool) -> Partials:
    """Some rows of X, or of X - E."""
    picked = block.marks(rows)
    lines = block.values()[picked]
    return {"rows": [lines - block.state["dense"][picked] if residual else lines]}


def describe_columns(total: Partials, residual: bool) -> Partials:
    """`describe` each column of the rows that `sample_rows` picked."""
    xp, (_, n) = namespace(total["rows"][0]), total["rows"][0].shape
    # A large sample goes a few columns at a time, to keep the copies that sorting makes small.
    step = max(-(-n // 8), 2**15 // sum(rows.shape[0] for rows in total["rows"]))
    batches = (slice(first, min(first + step, n)) for first in range(0, n, step))
    found = [
        describe(xp.concat([rows[:, at] for rows in total["rows"]]).mT, residual) for at in batches
    ]
    return _joined(found)


def _joined(batches: list[Partials]) -> Partials:
    return {name: [batch[name] for batch in batches] for name in batches[0]}


def describe(lines: Array, residual: bool) -> Partials:
    """For each row: its count, its median, and the median and the least step away from that.

    A residual is measured from zero, and gives its lower quartile too. A row has a step only if
    it has ties, as rounded data does.
    """
    xp = namespace(lines)
    if isinstance(lines, np.ndarray):
        lines = np.ascontiguousarray(lines)  # Sorting is vectorised along contiguous rows only.
    count = count_true(xp.isfinite(lines), 1)
    if residual:
        median, quartile = xp.unstack(row_quantiles(xp.abs(lines), 0.5, 0.25))
        return {"count": count, "deviation": median, "quartile": quartile}
    centre = row_medians(lines)
    away = xp.abs(lines - centre[:, None])
    ties, step = count_true(away == 0, 1), xp.zeros_like(away[:, 0])
    if xp.any(ties > 1):
        least = xp.min(xp.where(away > 0, away, xp.inf), axis=1)
        step = xp.where((ties > 1) & xp.isfinite(least), least, 0.0)
    deviation = row_medians(away)
    return {"count": count, "centre": centre, "deviation": deviation, "step": step, "ties": ties}


def reweigh(block: Block, by_row: Array | None, by_column: Array | None, state: bool) -> Partials:
    """Multiply the rows or columns of X by these numbers from now on, and with `state` E too."""
    if by_row is not None:
        name, ratio = "row_weights", by_row[block.start : block.stop, None]
    else:
        name, ratio = "column_weights", by_column
    block.state[name] = block.state.get(name, 1.0) * ratio
    if state:
        block.state["dense"] *= ratio
    return {}


def _own_entries(block: Block, rows: np.ndarray, columns: np.ndarray) -> tuple[Array, Array]:
    own = block.own(rows)
    return beside(rows[own] - block.start, block.raw), beside(columns[own], block.raw)
