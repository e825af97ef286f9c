"""The engine for a Dask array: its rows stay on the workers, and only small things travel.

Each worker thread gets a share of the chunks, and keeps a thread engine for each in its own
process, with the number of sweeps it has seen. A sweep is one task a share, with no dependencies,
so the scheduler soon forgets it and the graph does not grow. A task that finds no state at the
right count (its worker died, or the task is a retry) says so, and is sent again with the share's
chunks and the log of all sweeps, from which it rebuilds the state.
"""

import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import dask.array as da
import distributed
import numpy as np

from ranksplit.engines.base import BaseEngine, add_partials
from ranksplit.engines.threads import ThreadEngine
from ranksplit.support.arrays import Array
from ranksplit.support.threads import single_threaded_blas
from ranksplit.sweeps.block import Partials, Sweep

Log = list[tuple[Sweep, tuple[Any, ...]]]
Chunks = list[tuple[int, Any]]  # Each chunk's first row, and its rows.
Answer = tuple[str, dict[int, Partials]]  # The worker, and the sum over each unbroken run of rows.

_RESULTS = ("dense", "projection")
_HELD: dict[str, tuple[int, dict[int, ThreadEngine]]] = {}
"""On a worker: for each solve and share, the sweeps done so far and each chunk's engine."""


class ClusterEngine(BaseEngine):
    def __init__(self, values: Array, mask: Array | None, dtype: np.dtype, flipped: bool) -> None:
        self._client, self._name = distributed.get_client(), uuid.uuid4().hex
        values = values.astype(dtype)
        if mask is not None:
            values = da.where(mask, dtype.type(np.nan), values)
        values = values.T if flipped else values
        self.shape, self.dtype = values.shape, dtype
        self._client.wait_for_workers(1)
        threads = [home for home, count in self._client.nthreads().items() for _ in range(count)]
        if values.numblocks[1] > 1 or values.numblocks[0] < len(threads) or 0 in values.chunks[0]:
            count = max(len(threads), values.npartitions)
            values = values.rechunk((-(-self.shape[0] // count), -1))
        chunks = distributed.futures_of(self._client.persist(values))
        chunks.sort(key=lambda chunk: chunk.key[1])
        starts = np.cumsum([0, *values.chunks[0]]).tolist()
        self._heights = dict(zip(starts, values.chunks[0], strict=False))
        shares = self._share_out(list(zip(starts, chunks, strict=False)), threads)
        self._homes = [home for home, share in zip(threads, shares, strict=True) if share]
        self._shares = [share for share in shares if share]
        self._log: Log = []
        self._tasks: list[Any] = []
        self._collected: dict[str, Array] = {}

    def __exit__(self, *error: object) -> None:
        with suppress(OSError, RuntimeError):  # The cluster itself may be what failed.
            self._client.run(_forget, self._name, on_error="ignore")
        self._shares, self._log, self._tasks = [], [], []

    def sweep_blocks(self, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        self._log.append((sweep, inputs))
        numbers, answers = range(len(self._shares)), {}
        if len(self._log) > 1:
            step = _Parcel(self._log[-1:])
            # Releasing the last tasks any sooner would hold these back: the client spaces out
            # its messages.
            self._tasks = [self._submit(_next_sweep, at, len(self._log), step) for at in numbers]
            answers = dict(enumerate(self._client.gather(self._tasks)))
        if lost := [at for at in numbers if answers.get(at) is None]:
            tasks = [self._submit(_replay, at, self._shares[at], _Parcel(self._log)) for at in lost]
            answers.update(zip(lost, self._client.gather(tasks), strict=True))
        runs: dict[int, Partials] = {}
        for at, (home, partials) in answers.items():
            self._homes[at] = home
            runs |= partials
        return add_partials(runs[start] for start in sorted(runs))

    def collect(self, name: str) -> Array:
        """A lazy array of ordinary Dask results, which Dask recomputes if it loses them."""
        if not self._collected:
            pieces: dict[str, dict[int, Any]] = {kind: {} for kind in _RESULTS}
            for at, share in enumerate(self._shares):
                exported = self._submit(_export, at, share, _Parcel(self._log))
                for kind, futures in pieces.items():
                    futures |= {
                        row: self._submit(_pick, at, exported, kind, row) for row, _ in share
                    }
            shape = self._client.submit(np.shape, pieces["projection"][0])
            distributed.wait([piece for futures in pieces.values() for piece in futures.values()])
            widths = {"dense": self.shape[1], "projection": shape.result()[1]}
            self._collected = {
                kind: self._stacked(kind, pieces[kind], widths[kind]) for kind in _RESULTS
            }
        return self._collected[name]

    def product(self, left: Array, right: Array) -> Array:
        left, right = (da.asarray(factor) for factor in (left, right))
        return da.blockwise(
            np.matmul, "ik", left, "ij", right, "jk", dtype=self.dtype, concatenate=True
        )

    def _stacked(self, kind: str, pieces: dict[int, Any], width: int) -> Array:
        name = f"{kind}-{self._name}"
        graph = {(name, at, 0): pieces[row] for at, row in enumerate(self._heights)}
        return da.Array(graph, name, (tuple(self._heights.values()), (width,)), self.dtype)

    def _share_out(self, chunks: Chunks, threads: list[str]) -> list[Chunks]:
        """Equal shares, in which a chunk stays on the worker that has it if there is room."""
        distributed.wait([chunk for _, chunk in chunks])
        holders = self._client.who_has([chunk for _, chunk in chunks])
        shares: list[Chunks] = [[] for _ in threads]
        most = -(-len(chunks) // len(threads))
        for start, chunk in chunks:
            free = [at for at, share in enumerate(shares) if len(share) < most]
            near = [at for at in free if threads[at] in holders.get(chunk.key, ())]
            shares[min(near or free, key=lambda at: len(shares[at]))].append((start, chunk))
        return shares

    def _submit(self, task: Callable[..., Any], share: int, *arguments: Any) -> Any:
        where = {"workers": [self._homes[share]], "allow_other_workers": True, "pure": False}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(task, f"{self._name}-{share}", *arguments, **where)


class _Parcel:
    """Sweeps and their inputs, wrapped so that Dask does not take the tuples for tasks."""

    def __init__(self, log: Log) -> None:
        self.log = list(log)


def _next_sweep(key: str, count: int, step: _Parcel) -> Answer | None:
    # The state is taken out while it changes, so a retry cannot find it half done.
    done, engines = _HELD.pop(key, (-1, {}))
    return _sweep(key, count, engines, step.log) if done == count - 1 else None


def _replay(key: str, chunks: Chunks, history: _Parcel) -> Answer:
    _HELD.pop(key, None)
    engines = {
        start: ThreadEngine(rows, None, rows.dtype, 1, start=start) for start, rows in chunks
    }
    return _sweep(key, len(history.log), engines, history.log)


def _sweep(key: str, count: int, engines: dict[int, ThreadEngine], log: Log) -> Answer:
    runs: dict[int, list[ThreadEngine]] = {}
    first, end = 0, -1
    for start, engine in engines.items():
        first, end = first if start == end else start, start + engine.shape[0]
        runs.setdefault(first, []).append(engine)
    with single_threaded_blas():
        for sweep, inputs in log:
            sums = {
                start: add_partials(engine.sweep_blocks(sweep, inputs) for engine in run)
                for start, run in runs.items()
            }
    _HELD[key] = (count, engines)
    for partials in sums.values():
        for name, value in partials.items():
            # One array travels far faster than one for each tile.
            if isinstance(value, list) and len(value) > 1 and isinstance(value[0], np.ndarray):
                partials[name] = [np.concatenate(value)]
    return distributed.get_worker().address, sums


def _export(key: str, chunks: Chunks, history: _Parcel) -> dict[str, dict[int, np.ndarray]]:
    if _HELD.get(key, (-1,))[0] != len(history.log):
        _replay(key, chunks, history)
    _, engines = _HELD.pop(key)
    return {
        kind: {row: engine.collect(kind) for row, engine in engines.items()} for kind in _RESULTS
    }


def _pick(key: str, exported: dict[str, dict[int, np.ndarray]], kind: str, row: int) -> np.ndarray:
    return exported[kind][row]


def _forget(name: str) -> None:
    for key in [key for key in list(_HELD) if key.startswith(name)]:
        _HELD.pop(key, None)
