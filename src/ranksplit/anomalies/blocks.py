"""Cutting a long table into blocks that fit the cache, and sampling it."""

from collections.abc import Callable, Sequence

import numpy as np

from ranksplit.support.threads import Workers

# Small enough for a block's temporaries to stay in the cache, and large enough for threads to
# spend their time in NumPy rather than waiting for the interpreter.
BLOCK_CELLS = 2**17
# Models are fitted on a sample of about this many cells, or on this share of a longer table, so
# that fitting never costs much more than scoring. Estimates from the fewest rows are within a few
# percent, and past the most rows or cells they gain nothing that matters.
SAMPLE_CELLS, SAMPLE_SHARE = 2**17, 1 / 16
FEWEST_SAMPLED, MOST_SAMPLED = 2**11, 2**14
MOST_CELLS = 2**19


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Consecutive slices that cover the rows, of about one size. Each starts at an even row."""
    return _slices(n_rows, n_columns, 32)


def by_columns(
    workers: Workers, function: Callable[[slice], Sequence[np.ndarray]], shape: tuple[int, ...]
) -> list[np.ndarray]:
    """Arrays whose last axis is the column, made from a few columns at a time and joined."""
    parts = workers.map(function, _slices(shape[1], shape[0], 8))
    return [np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)]


def _slices(length: int, breadth: int, shortest: int) -> list[slice]:
    count = -(-length // max(BLOCK_CELLS // breadth, shortest))
    count += count % 2 * (length * breadth > BLOCK_CELLS // 4)  # Two threads get equal shares.
    step = max(-(-length // (2 * max(count, 1))) * 2, 2)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def with_margin(values: np.ndarray, rows: slice, margin: int) -> np.ndarray:
    """`values[rows]` and `margin` more rows on each side, mirrored at the table's ends."""
    start, stop = rows.start - margin, rows.stop + margin
    if start >= 0 and stop <= len(values):
        return values[start:stop]
    return values[mirrored(np.arange(start, stop), len(values))]


def mirrored(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Row numbers, reflected into the table where they fall outside it."""
    cycle = max(2 * n_rows - 2, 1)
    rows = rows % cycle
    return np.minimum(rows, cycle - rows)


def sample_rows(shape: tuple[int, ...], rng: np.random.Generator, least: int = 0) -> np.ndarray:
    """One random row from each of many equal stretches, in order, so no cycle can alias."""
    n_rows, n_columns = shape
    size = max(SAMPLE_CELLS // n_columns, int(SAMPLE_SHARE * n_rows), least)
    size = max(min(size, MOST_SAMPLED, MOST_CELLS // n_columns), FEWEST_SAMPLED)
    if n_rows <= size:
        return np.arange(n_rows)
    edges = np.arange(size + 1) * n_rows // size
    return rng.integers(edges[:-1], edges[1:])
