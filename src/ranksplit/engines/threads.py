"""The engine for a NumPy array in memory."""

from typing import Any

import numpy as np

from ranksplit.engines.tiles import TileEngine
from ranksplit.support.arrays import Array
from ranksplit.support.threads import Workers
from ranksplit.sweeps.block import Partials, Sweep
from ranksplit.sweeps.products import tall_product


class ThreadEngine(TileEngine):
    """Runs sweeps on a tall array of any dtype and layout, which is never written to.

    A tile that is not contiguous in the working dtype is loaded on every sweep, or with `pack`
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
        in_place = mask is None and matrix.dtype == dtype and matrix.flags.c_contiguous
        # Unless memory is being spent on speed, scratch tiles stay a small share of the matrix.
        parts = 4 if pack else 18 if in_place else 28
        super().__init__(matrix.shape, dtype, n_jobs, parts=parts, start=start)
        self._matrix, self._mask = matrix, mask
        # One allocation gets huge pages, which are far cheaper to touch than many small ones.
        self._dense = np.empty(matrix.size, dtype)
        self._states = [{"dense": self._tile_of(self._dense, rows)} for rows in self._tiles]
        self._copy = np.empty(matrix.size, dtype) if pack and not in_place else None
        self._packed: dict[int, np.ndarray] = {}

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._matrix = self._mask = self._copy = None
        self._packed = {}

    def collect(self, name: str) -> np.ndarray:
        if name == "dense":
            return self._dense.reshape(self.shape)
        return np.concatenate([state.pop(name) for state in self._states])

    def product(self, left: Array, right: Array) -> np.ndarray:
        """On our threads: BLAS's own spin for a while afterwards, and would slow the next solve."""
        whole = np.empty((len(left), right.shape[1]), self.dtype)
        tall, thin, out = left, right, whole
        if len(left) < right.shape[1]:
            tall, thin, out = right.T, left.T, whole.T
        with Workers(self._workers.count) as workers:
            workers.map(lambda rows: tall_product(tall[rows], thin, out[rows]), self._tiles)
        return whole

    def _visit(self, index: int, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        raw = self._packed[index] if index in self._packed else self._read(index)
        return sweep(self._block(index, raw, self._states[index]), *inputs)

    def _read(self, index: int) -> np.ndarray:
        rows = self._tiles[index]
        source = np.asarray(self._matrix[rows])
        ready = source.dtype == self.dtype and source.flags.c_contiguous
        if self._mask is None and (ready or (self._copy is None and self._kernels.loads(source))):
            self._packed[index] = source
            return source
        if self._copy is None:
            tile = self._scratch(index, "raw")
        else:
            tile = self._packed[index] = self._tile_of(self._copy, rows)
        return self._fill(tile, source, None if self._mask is None else self._mask[rows])
