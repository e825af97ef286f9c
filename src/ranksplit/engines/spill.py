"""The engine for a matrix larger than memory: its tiles are kept on disk."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ranksplit.engines.tiles import TileEngine
from ranksplit.support import disk
from ranksplit.support.arrays import Array
from ranksplit.support.errors import InputError, TooLargeError
from ranksplit.support.files import PathLike
from ranksplit.support.memory import size_text
from ranksplit.support.threads import worker_count
from ranksplit.sweeps.block import Partials, Sweep

_SPILLED = ("raw", "dense", "projection")
_TILES_IN_BUDGET = 24  # For each thread: its scratch tiles and temporaries take half of these.
_COPIES_ON_DISK = 4  # The matrix, the state, L and S.


class SpillEngine(TileEngine):
    """Copies the matrix into a scratch file tile by tile, and keeps each tile's state beside it.

    The files have no name, so nothing is left behind however the process ends. `source` is
    anything that can be sliced: an array, a memory map or a Zarr array.
    """

    def __init__(
        self,
        source: Array,
        mask: Array | None,
        dtype: np.dtype,
        flipped: bool,
        n_jobs: int | None,
        budget: int,
        folder: PathLike | None,
    ) -> None:
        shape = source.shape[::-1] if flipped else source.shape
        most_bytes = budget / (_TILES_IN_BUDGET * worker_count(n_jobs))
        super().__init__(shape, dtype, n_jobs, most_bytes=most_bytes)
        self._flipped, self._folder = flipped, folder
        _check_room(folder, _COPIES_ON_DISK * self.shape[0] * self.shape[1] * dtype.itemsize)
        self._files = {name: _Tiles(folder, self._tiles, self.shape[1], dtype) for name in _SPILLED}
        self._states: list[dict[str, Array]] = [{} for _ in self._tiles]
        self._ingest(source, mask, budget)

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._files["raw"].close()

    def collect(self, name: str) -> np.ndarray:
        file, flipped = self._files[name], self._flipped and name == "dense"
        shape = (self.shape[0], file.widths[0])
        whole = disk.scratch_array(shape[::-1] if flipped else shape, self.dtype, self._folder)
        whole = whole.T if flipped else whole
        for index, rows in enumerate(self._tiles):
            whole[rows] = file.read(index)
            disk.release(whole)
        file.close()
        return whole

    def product(self, left: Array, right: Array) -> np.ndarray:
        whole = disk.scratch_array((len(left), right.shape[1]), self.dtype, self._folder)
        for rows, columns in disk.slabs(whole.shape, whole.itemsize):
            np.matmul(left[rows], right[:, columns], out=whole[rows, columns])
            for array in (whole, left, right):
                disk.release(array)
        return whole

    def _ingest(self, source: Array, mask: Array | None, budget: int) -> None:
        """Read several tiles at once, so that a Zarr chunk is not decoded again for each."""
        flipped, height = self._flipped, self._tiles[0].stop
        size = height * self.shape[1] * self.dtype.itemsize
        together = max(1, min(budget // 8, 8 * disk.SLAB_BYTES) // size)
        for first in range(0, len(self._tiles), together):
            tiles = self._tiles[first : first + together]
            top, span = tiles[0].start, slice(tiles[0].start, tiles[-1].stop)
            values = _rows_of(source, span, flipped)
            hidden = None if mask is None else _rows_of(mask, span, flipped)
            for index, tile in enumerate(tiles, first):
                rows, raw = slice(tile.start - top, tile.stop - top), self._scratch(index, "raw")
                self._fill(raw, values[rows], None if hidden is None else hidden[rows])
                self._files["raw"].write(index, raw)

    def _visit(self, index: int, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        def fetch(name: str) -> np.ndarray:
            return self._files[name].read(
                index, None if name == "projection" else self._scratch(index, name)
            )

        state = _OnDemand(self._states[index], fetch)
        partials = sweep(self._block(index, fetch("raw"), state), *inputs)
        for name, value in state.items():
            if name in _SPILLED:
                self._files[name].write(index, value)
            else:
                self._states[index][name] = value
        return partials


class _OnDemand(dict[str, Array]):
    """A tile's state, of which the large pieces are read only if the sweep asks for them."""

    def __init__(self, small: dict[str, Array], fetch: Callable[[str], np.ndarray]) -> None:
        super().__init__(small)
        self._fetch = fetch

    def __missing__(self, name: str) -> np.ndarray:
        self[name] = self._fetch(name)
        return self[name]


class _Tiles:
    """A nameless file with a slot for each tile, which holds an array of the tile's height."""

    def __init__(
        self, folder: PathLike | None, tiles: list[slice], width: int, dtype: np.dtype
    ) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  (closed by the finalizer)
        self.close = weakref.finalize(self, self._file.close)
        self._tiles, self._row_bytes, self._dtype = tiles, width * dtype.itemsize, dtype
        self.widths: dict[int, int] = {}
        self._lock = threading.Lock()

    def write(self, index: int, array: np.ndarray) -> None:
        self.widths[index] = array.shape[1]
        with self._lock:
            self._file.seek(self._tiles[index].start * self._row_bytes, os.SEEK_SET)
            self._file.write(array.ravel().view(np.uint8).data)

    def read(self, index: int, out: np.ndarray | None = None) -> np.ndarray:
        """What was last written; `out` is left as it is if that was nothing."""
        rows = self._tiles[index]
        if out is None:
            out = np.empty((rows.stop - rows.start, self.widths[index]), self._dtype)
        if index in self.widths:
            with self._lock:
                self._file.seek(rows.start * self._row_bytes, os.SEEK_SET)
                self._file.readinto(out.ravel().view(np.uint8).data)
        return out


def _rows_of(array: Array, rows: slice, flipped: bool) -> np.ndarray:
    """Rows of the tall matrix, copied so that a map's pages can be let go."""
    part = array[:, rows] if flipped else array[rows]
    copy = np.empty(part.shape, part.dtype)
    if isinstance(part, np.memmap):
        # A strided read maps the pages around each piece too, so it goes a few lines at a time.
        source, target = (part, copy) if part.strides[0] >= part.strides[1] else (part.T, copy.T)
        step = max(1, disk.SLAB_BYTES // source.strides[0])
        for top in range(0, len(source), step):
            target[top : top + step] = source[top : top + step]
            disk.release(array)
    else:
        copy = np.asarray(part)
    return copy.T if flipped else copy


def _check_room(folder: PathLike | None, needed: int) -> None:
    path = Path(folder or tempfile.gettempdir())
    if not path.is_dir():
        raise InputError(f"The scratch folder {path} does not exist.")
    if needed > (free := shutil.disk_usage(path).free):
        raise TooLargeError(
            f"The solve needs {size_text(needed)} of scratch space, and {path} has "
            f"{size_text(free)} free; choose another folder with scratch= (--scratch)."
        )
