"""One pass that makes rows of any layout and dtype into a weighted tile."""

import numpy as np

from ranksplit.support.jit import jit


def loads(raw: np.ndarray) -> bool:
    """Whether `load` can read these rows."""
    readable = raw.dtype.isnative and (raw.dtype.kind in "biu" or raw.dtype.char in "fd")
    return readable and (raw.flags.c_contiguous or abs(raw.strides[0]) < abs(raw.strides[1]))


def load(
    raw: np.ndarray, out: np.ndarray, by_row: np.ndarray | None, by_column: np.ndarray | None
) -> np.ndarray:
    """Copy `raw` into `out`, times the weights that are given."""
    down, across = np.ones(len(out), out.dtype), np.ones(out.shape[1], out.dtype)
    for full, given in ((down, by_row), (across, by_column)):
        if given is not None:
            full[:] = given.ravel()
    kernel, lines = (_from_rows, raw.view()) if raw.flags.c_contiguous else (_from_columns, raw.T)
    lines.flags.writeable = False  # Writable and read-only inputs then share one compilation.
    kernel(lines, out, down, across)
    return out


@jit
def _from_rows(rows: np.ndarray, out: np.ndarray, down: np.ndarray, across: np.ndarray) -> None:
    for i in range(len(out)):
        weight = down[i]
        for j in range(np.uint64(len(across))):
            out[i, j] = rows[i, j] * weight * across[j]


@jit
def _from_columns(
    columns: np.ndarray, out: np.ndarray, down: np.ndarray, across: np.ndarray
) -> None:
    # Eight columns at a time fill whole cache lines, and are few enough to be prefetched.
    whole = len(columns) - len(columns) % 8
    for first in range(0, whole, 8):
        for i in range(np.uint64(len(out))):
            weight = down[i]
            for offset in range(8):
                j = np.uint64(first + offset)
                out[i, j] = columns[j, i] * weight * across[j]
    for i in range(np.uint64(len(out))):
        for k in range(np.uint64(whole), np.uint64(len(columns))):
            out[i, k] = columns[k, i] * down[i] * across[k]
