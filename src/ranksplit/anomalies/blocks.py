"""Cutting a long table into blocks that fit the cache, and sampling it."""

import numpy as np

# Small enough for a block's temporaries to stay in the cache, and large enough for threads to
# spend their time in NumPy rather than waiting for the interpreter.
BLOCK_CELLS = 2**17
# Models are fitted on a sample of this many cells or rows, whichever is more. Estimates from it
# are within a few percent, and the time to fit stops growing with the table.
SAMPLE_CELLS, SAMPLE_ROWS = 2**19, 2**11
# Tables with more cells than this keep their scores in float32.
LARGE = 2**21


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Consecutive slices that cover the rows. Each starts at an even row."""
    step = max(BLOCK_CELLS // n_columns // 2 * 2, 64)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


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


def sample_rows(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """One random row from each of many equal stretches, in order, so no cycle can alias."""
    n_rows, n_columns = shape
    size = min(max(SAMPLE_CELLS // n_columns, SAMPLE_ROWS), 8 * SAMPLE_ROWS)
    if n_rows <= size:
        return np.arange(n_rows)
    edges = np.arange(size + 1) * n_rows // size
    return rng.integers(edges[:-1], edges[1:])


def score_type(n_cells: int) -> type[np.floating]:
    return np.float32 if n_cells > LARGE else np.float64
