"""What the engines on this machine's CPU share: tiles of rows, swept on a pool of threads."""

import functools
import threading
import time
from abc import abstractmethod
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


class TileEngine(BaseEngine):
    """Subclasses say where a tile and its state are kept.

    There are about `parts` tiles, of at most `most_bytes` each. `start` is the number
    of the first row, when the matrix is part of a larger one.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: np.dtype,
        n_jobs: int | None,
        *,
        parts: int = 1,
        most_bytes: float = np.inf,
        start: int = 0,
    ) -> None:
        self.shape, self.dtype, self._start = shape, dtype, start
        self._workers, self._local = Workers(n_jobs), threading.local()
        self._tiles = _cut(shape[0], shape[1] * dtype.itemsize, parts, most_bytes)
        self._seconds: dict[Sweep, float] = {}
        self._kernels: Any = portable
        if dtype.kind != "c" and shape[0] * shape[1] >= _COMPILE_FROM:
            from ranksplit.kernels import compiled

            self._kernels = compiled

    def __enter__(self) -> Self:
        self._workers.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._workers.__exit__(*error)
        self._local = threading.local()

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

    @abstractmethod
    def _visit(self, index: int, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        """Run the sweep on one tile."""

    def _worth_threads(self, sweep: Sweep) -> bool:
        """Judged by how long the sweep last took, or before that by the size of the tiles."""
        if self._tiles[0].stop * self.shape[1] * self.dtype.itemsize > 1.5 * _LEAST_BYTES:
            return self._seconds.get(sweep, np.inf) >= _WORTH_THREADS
        # In the smallest tiles, threads mostly wait for each other at the interpreter.
        return self._seconds.get(sweep, 0.0) >= _WORTH_THREADS * len(self._tiles) / 2

    def _block(self, index: int, raw: np.ndarray, state: dict[str, Array]) -> Block:
        start = self._start + self._tiles[index].start
        room = functools.partial(self._scratch, index)
        return Block(raw, self.dtype, start, state, self._kernels, room)

    def _scratch(self, index: int, name: str) -> np.ndarray:
        """An array shaped like the tile, which belongs to the calling thread."""
        rows, own = self._tiles[index], vars(self._local)
        if name not in own:
            own[name] = np.empty(self._tiles[0].stop * self.shape[1], self.dtype)
        return self._tile_of(own[name], slice(0, rows.stop - rows.start))

    def _fill(self, tile: np.ndarray, source: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Copy `source` into `tile`, with NaN under the mask."""
        if self._kernels.loads(source):
            self._kernels.load(source, tile, None, None)
        else:
            tile[...] = source
        if mask is not None:
            np.copyto(tile, np.nan, where=mask)
        return tile

    def _tile_of(self, flat: np.ndarray, rows: slice) -> np.ndarray:
        width = self.shape[1]
        return flat[rows.start * width : rows.stop * width].reshape(-1, width)


def _cut(rows: int, row_bytes: int, parts: int, most_bytes: float) -> list[slice]:
    """About `parts` tiles, if their size allows; an even number keeps two threads busy."""
    wanted = min(max(rows * row_bytes / parts, _LEAST_BYTES), _TILE_BYTES)
    height = min(max(_TILE_ROWS, wanted / row_bytes), most_bytes / row_bytes)
    count = 1 if rows < 1.5 * height else 2 * max(1, round(rows / height / 2))
    multiple = ROW_MULTIPLE if count > 1 and height >= ROW_MULTIPLE else 1
    step = -(-rows // (count * multiple)) * multiple
    return [slice(top, min(top + step, rows)) for top in range(0, rows, step)]
