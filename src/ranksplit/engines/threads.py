"""The engine for a NumPy array in memory: cache-sized tiles on a pool of threads."""

import functools
import threading
import time
from typing import Any, Self

import numpy as np

from ranksplit.engines.base import BaseEngine, OrderedSum
from ranksplit.kernels import portable
from ranksplit.support.arrays import Array
from ranksplit.support.threads import Workers
from ranksplit.sweeps.block import Block, Partials, Sweep
from ranksplit.sweeps.products import ROW_MULTIPLE

# Tiles stay in the last-level cache. In smaller ones, threads queue for the interpreter.
_TILE_BYTES = 3 << 20
_LEAST_BYTES = 300_000
_WORTH_THREADS = 7e-4  # Seconds of work, under which waking the threads takes longer than it saves.
_TILE_ROWS = 128  # Fewer rows than this make the matrix products inefficient.
_COMPILE_FROM = 5000  # Below this many entries, loading Numba costs more than it could save.


class ThreadEngine(BaseEngine):
    """Runs sweeps on a tall array of any dtype and layout, which is never written to.

    A tile that is not contiguous in the working dtype is copied on every sweep, or with `pack`
    once, which is faster and costs a copy of the matrix. `mask` is True where unobserved.
    `start` is the number of the first row, when the array is part of a larger one.
    """

    def __init__(
        self,
        matrix: Array,
        mask: Array | None,
        dtype: np.dtype,
        n_jobs: int | None,
        *,
        pack: bool = False,
        start: int = 0,
    ) -> None:
        self.shape, self.dtype = matrix.shape, dtype
        self._matrix, self._mask, self._start = matrix, mask, start
        self._workers, self._local = Workers(n_jobs), threading.local()
        in_place = mask is None and matrix.dtype == dtype and matrix.flags.c_contiguous
        by_columns = 0 < abs(matrix.strides[0]) < abs(matrix.strides[1])
        self._order: Any = "F" if by_columns and not pack else "C"
        # Unless memory is being spent on speed, scratch tiles stay a small share of the matrix.
        self._cut_into_tiles(4 if pack else 18 if in_place else 48)
        # One allocation gets huge pages, which are far cheaper to touch than many small ones.
        self._dense = np.empty(matrix.size, dtype)
        self._states = [{"dense": self._tile_of(self._dense, rows)} for rows in self._tiles]
        self._copy = np.empty(matrix.size, dtype) if pack and not in_place else None
        self._packed: dict[int, np.ndarray] = {}

    def __enter__(self) -> Self:
        self._workers.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._workers.__exit__(*error)
        self._matrix = self._mask = self._copy = None
        self._packed, self._local = {}, threading.local()

    def sweep_blocks(self, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        partials = OrderedSum()

        def visit(index: int) -> float:
            start = time.thread_time()
            # Infinities in the input are routine here. The driver checks what comes out.
            with np.errstate(all="ignore"):
                partials.add(index, self._visit(index, sweep, inputs))
            return time.thread_time() - start

        run_all = self._workers.map if self._worth_threads(sweep) else map
        self._seconds[sweep] = sum(run_all(visit, range(len(self._tiles))))
        return partials.total

    def collect(self, name: str) -> np.ndarray:
        if name != "dense":
            return np.concatenate([state.pop(name) for state in self._states])
        if self._order == "C":
            return self._dense.reshape(self.shape)
        whole = np.empty(self.shape, self.dtype, order="F")
        with Workers(self._workers.count) as workers:
            pairs = list(zip(self._tiles, self._states, strict=True))
            workers.map(lambda pair: np.copyto(whole[pair[0]], pair[1][name]), pairs)
        return whole

    def _cut_into_tiles(self, parts: int, most_bytes: float = np.inf) -> None:
        """About `parts` tiles, if their size allows; an even number keeps two threads busy."""
        rows, columns = self.shape
        self._kernels: Any = portable
        self._seconds: dict[Sweep, float] = {}
        row_bytes = columns * self.dtype.itemsize
        wanted = np.clip(rows * row_bytes / parts, _LEAST_BYTES, _TILE_BYTES)
        height = min(max(_TILE_ROWS, wanted / row_bytes), most_bytes / row_bytes)
        count = 1 if rows < 1.5 * height else 2 * max(1, round(rows / height / 2))
        multiple = ROW_MULTIPLE if count > 1 and height >= ROW_MULTIPLE else 1
        height = -(-rows // (count * multiple)) * multiple
        self._tiles = [slice(top, min(top + height, rows)) for top in range(0, rows, height)]
        if self.dtype.kind != "c" and rows * columns >= _COMPILE_FROM:
            from ranksplit.kernels import compiled

            self._kernels = compiled

    def _worth_threads(self, sweep: Sweep) -> bool:
        """Judged by how long the sweep last took, or before that by the size of the tiles."""
        if self._tiles[0].stop * self.shape[1] * self.dtype.itemsize > 1.5 * _LEAST_BYTES:
            return self._seconds.get(sweep, np.inf) >= _WORTH_THREADS
        # In the smallest tiles, threads mostly wait for each other at the interpreter.
        return self._seconds.get(sweep, 0.0) >= _WORTH_THREADS * len(self._tiles) / 2

    def _visit(self, index: int, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        raw = self._packed[index] if index in self._packed else self._read(index)
        return sweep(self._block(index, raw, self._states[index]), *inputs)

    def _block(self, index: int, raw: np.ndarray, state: dict[str, Array]) -> Block:
        room = functools.partial(self._scratch, index)
        return Block(raw, self._start + self._tiles[index].start, state, self._kernels, room)

    def _scratch(self, index: int, name: str) -> np.ndarray:
        """An array shaped like the tile, which belongs to the calling thread."""
        rows, own = self._tiles[index], vars(self._local)
        if name not in own:
            own[name] = np.empty(self._tiles[0].stop * self.shape[1], self.dtype)
        return self._tile_of(own[name], slice(0, rows.stop - rows.start))

    def _read(self, index: int) -> np.ndarray:
        rows = self._tiles[index]
        source = np.asarray(self._matrix[rows])
        if self._mask is None and source.dtype == self.dtype and source.flags[self._order]:
            self._packed[index] = source
            return source
        if self._copy is None:
            tile = self._scratch(index, "raw")
        else:
            tile = self._packed[index] = self._tile_of(self._copy, rows)
        return fill_tile(tile, source, None if self._mask is None else self._mask[rows])

    def _tile_of(self, flat: np.ndarray, rows: slice) -> np.ndarray:
        width = self.shape[1]
        return flat[rows.start * width : rows.stop * width].reshape(-1, width, order=self._order)


def fill_tile(tile: np.ndarray, source: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Copy `source` into `tile`, with NaN under the mask."""
    if tile.flags.c_contiguous and abs(source.strides[0]) < abs(source.strides[1]):
        # Transposing a few columns at a time keeps the lines being read in cache.
        for left in range(0, tile.shape[1], 32):
            tile[:, left : left + 32] = source[:, left : left + 32]
    else:
        tile[...] = source
    if mask is not None:
        np.copyto(tile, np.nan, where=mask)
    return tile
