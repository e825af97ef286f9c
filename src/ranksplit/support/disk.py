"""Arrays on disk, handled a slab at a time so that their size never shows as memory."""

import mmap
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from ranksplit.support.arrays import to_host
from ranksplit.support.files import PathLike

SLAB_BYTES = 8 << 20


def scratch_array(shape: tuple[int, ...], dtype: Any, folder: PathLike | None) -> np.memmap:
    """A memory-mapped array in a file with no name, which vanishes however the process ends."""
    with tempfile.TemporaryFile(dir=folder) as file:
        reserve(file, int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return np.memmap(file, dtype, "r+", shape=shape)


def reserve(file: Any, size: int) -> None:
    """Claim disk space now: on a full disk, a write through a map would kill the process."""
    file.truncate(size)
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)


def release(array: Any) -> None:
    """Drop a mapped file's pages from this process. They stay on disk and in the system's cache."""
    # The pages of a copy-on-write map may hold changes that exist nowhere else.
    shared = isinstance(array, np.memmap) and array.mode not in ("c", None)
    if shared and hasattr(mmap, "MADV_DONTNEED"):
        array._mmap.madvise(mmap.MADV_DONTNEED)


def slabs(
    shape: tuple[int, ...], itemsize: int, chunks: tuple[int, int] = (1, 1)
) -> Iterator[tuple[slice, slice]]:
    """Rectangles of about `SLAB_BYTES` that cover a matrix row by row, in whole `chunks`."""
    entries = SLAB_BYTES // itemsize
    width = min(shape[1], max(1, entries // chunks[0] // chunks[1]) * chunks[1])
    height = max(1, entries // width // chunks[0]) * chunks[0]
    for top in range(0, shape[0], height):
        for left in range(0, shape[1], width):
            yield slice(top, min(top + height, shape[0])), slice(left, min(left + width, shape[1]))


def copy_by_slabs(source: Any, target: Any) -> None:
    """`target[...] = source`, for matrices on disk, on a device or on a cluster."""
    chunks = getattr(source, "chunksize", None) or getattr(target, "chunks", (1, 1))
    for part in slabs(source.shape, source.dtype.itemsize, chunks):
        target[part] = to_host(source[part])
        release(source)
        release(target)


def thumbnail(matrix: Any, side: int) -> np.ndarray:
    """Evenly spaced rows and columns, at most `side` of each."""
    down, across = (-(-length // side) for length in matrix.shape)
    if not isinstance(matrix, np.memmap):
        return to_host(matrix[::down, ::across])
    if matrix.strides[0] < matrix.strides[1]:
        return thumbnail(matrix.T, side).T
    rows = []
    for row in matrix[::down]:
        rows.append(np.array(row[::across]))
        release(matrix)
    return np.array(rows)
