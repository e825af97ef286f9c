"""The engine for a NumPy array in memory: cache-sized tiles on a pool of threads."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from ranksplit.engines.base import BaseEngine, add_partials
from ranksplit.kernels import portable
from ranksplit.support.arrays import Array
from ranksplit.support.threads import Workers
from ranksplit.sweeps.block import Block, Partials, Sweep

_TILE_BYTES = 512 << 10  # A tile and its scratch copy stay in a core's own cache.
_TILE_ROWS = 256  # Fewer rows than this make the matrix products inefficient.
_GROUPS = 32  # Tiles are summed in fixed groups, so the result does not depend on the threads.
_COMPILE_FROM = 5000  # Below this many entries, loading Numba costs more than it could save.


class ThreadEngine(BaseEngine):
    """Runs sweeps on a tall array of any dtype and layout, which is never written to.

    A tile that is not contiguous in the working dtype is copied on every sweep, or with `pack`
    once, which is faster and costs a copy of the matrix. `mask` is True where unobserved.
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
        self._matrix, self._mask, self._pack, self._start = matrix, mask, pack, start
        self._workers = Workers(n_jobs)
        rows, columns = self.shape
        strides = getattr(matrix, "strides", (1, 0))
        self._order: Any = "F" if 0 < abs(strides[0]) < abs(strides[1]) else "C"
        height = max(_TILE_ROWS, _TILE_BYTES // (columns * dtype.itemsize))
        # An even number of tiles keeps two threads equally busy.
        count = 1 if rows < 1.5 * height else 2 * round(rows / height / 2 + 0.01)
        self._tiles = [slice(*ends) for ends in pairwise(np.linspace(0, rows, count + 1, dtype=int).tolist())]
        self._groups = np.array_split(np.arange(count), min(count, _GROUPS))
        self._states: list[dict[str, Array]] = [{} for _ in self._tiles]
        self._packed: dict[int, np.ndarray] = {}
        self._kernels = _kernels_for(dtype, rows * columns)

    def __enter__(self) -> Self:
        self._workers.__enter__()
        self._allocate()
        return self

    def __exit__(self, *error: object) -> None:
        self._workers.__exit__(*error)
        self._workers = Workers(self._workers.count)
        self._matrix = self._mask = self._copy = None
        self._packed = {}

    def sweep_blocks(self, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        def visit(group: np.ndarray) -> Partials:
            # Infinities in the input are routine here. The driver checks what comes out.
            with np.errstate(all="ignore"):
                return add_partials(self._visit(index, sweep, inputs) for index in group)

        return add_partials(self._workers.map(visit, self._groups))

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

    def _allocate(self) -> None:
        # One allocation gets huge pages, which are far cheaper to touch than many small ones.
        self._dense = np.empty(self.shape[0] * self.shape[1], self.dtype)
        self._copy = np.empty_like(self._dense) if self._pack else None
        for state, rows in zip(self._states, self._tiles, strict=True):
            state["dense"] = self._tile_of(self._dense, rows)

    def _visit(self, index: int, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        raw = self._packed[index] if index in self._packed else self._read(index)
        return sweep(self._block(index, raw, self._states[index]), *inputs)

    def _block(self, index: int, raw: np.ndarray, state: dict[str, Array]) -> Block:
        return Block(raw, self._start + self._tiles[index].start, state, self._kernels)

    def _read(self, index: int) -> np.ndarray:
        rows = self._tiles[index]
        source = np.asarray(self._matrix[rows])
        if self._mask is None and source.dtype == self.dtype and source.flags[self._order]:
            self._packed[index] = source
            return source
        if self._copy is None:
            tile = np.empty(source.shape, self.dtype, self._order)
        else:
            tile = self._packed[index] = self._tile_of(self._copy, rows)
        return fill_tile(tile, source, None if self._mask is None else self._mask[rows])

    def _tile_of(self, flat: np.ndarray, rows: slice) -> np.ndarray:
        width = self.shape[1]
        return flat[rows.start * width : rows.stop * width].reshape(-1, width, order=self._order)


def fill_tile(tile: np.ndarray, source: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Copy `source` into `tile`, with NaN under the mask."""
    tile[...] = source
    if mask is not None:
        np.copyto(tile, np.nan, where=mask)
    return tile


def _kernels_for(dtype: np.dtype, entries: int) -> Any:
    if dtype.kind == "c" or entries < _COMPILE_FROM:
        return portable
    from ranksplit.kernels import compiled

    return compiled
