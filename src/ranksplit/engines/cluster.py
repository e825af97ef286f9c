"""The engine for a Dask array: its rows stay on the workers, and only small things travel.

Each worker thread gets one run of chunks, and keeps a thread engine for each in its own process,
with the number of sweeps it has seen. A sweep is one task a run, with no dependencies, so the
scheduler forgets it at once and the graph does not grow. A task that finds no state at the right
count (its worker died, or the task is a retry) says so, and is sent again with the run's chunks
and the log of all sweeps, from which it rebuilds the state.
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

_HELD: dict[str, tuple[int, list[ThreadEngine]]] = {}
"""On a worker: for each solve and run, the sweeps done so far and the engines they were done on."""


class ClusterEngine(BaseEngine):
    def __init__(self, values: Array, mask: Array | None, dtype: np.dtype, flipped: bool) -> None:
        self._client, self._name = distributed.get_client(), uuid.uuid4().hex
        values = values.astype(dtype)
        if mask is not None:
            values = da.where(mask, dtype.type(np.nan), values)
        values = values.T if flipped else values
        self.shape, self.dtype = values.shape, dtype
        threads = self._client.nthreads()
        self._homes = [worker for worker, count in threads.items() for _ in range(count)] or [None]
        rows = self.shape[0]
        if (
            values.numblocks[1] > 1
            or values.numblocks[0] < len(self._homes)
            or 0 in values.chunks[0]
        ):
            count = max(len(self._homes), values.npartitions)
            values = values.rechunk((-(-rows // count), -1))
        chunks = self._client.compute(list(values.to_delayed().ravel()))
        starts = np.cumsum([0, *values.chunks[0]])
        middles = (starts[:-1] + starts[1:]) // 2 * len(self._homes) // rows
        runs = [np.flatnonzero(middles == run).tolist() for run in np.unique(middles)]
        self._chunks = [[(int(starts[at]), chunks[at]) for at in run] for run in runs]
        self._heights = values.chunks[0]
        self._log: Log = []
        self._collected: dict[str, Array] = {}

    def __exit__(self, *error: object) -> None:
        with suppress(OSError, RuntimeError):  # The cluster itself may be what failed.
            self._client.run(_forget, self._name, on_error="ignore")
        self._chunks, self._log = [], []

    def sweep_blocks(self, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        self._log.append((sweep, inputs))
        answers: dict[int, Any] = {}
        if len(self._log) > 1:
            step = _Parcel(self._log[-1:])
            tasks = [self._submit(_next_sweep, run, len(self._log), step) for run in self._runs]
            answers = dict(enumerate(self._client.gather(tasks)))
        lost = [run for run in self._runs if answers.get(run) is None]
        tasks = [self._submit(_replay, run, self._chunks[run], _Parcel(self._log)) for run in lost]
        answers.update(zip(lost, self._client.gather(tasks), strict=True))
        for run, (home, _) in answers.items():
            self._homes[run] = home
        return add_partials(answers[run][1] for run in self._runs)

    def collect(self, name: str) -> Array:
        """A lazy array of ordinary Dask results, which Dask recomputes if it loses them."""
        if not self._collected:
            log = _Parcel(self._log)
            exports = [self._submit(_export, run, self._chunks[run], log) for run in self._runs]
            pieces = [
                [
                    self._submit(_pick, run, exports[run], kind, at)
                    for run in self._runs
                    for at in range(len(self._chunks[run]))
                ]
                for kind in ("dense", "projection")
            ]
            width = self._client.submit(np.shape, pieces[1][0]).result()[1]
            distributed.wait([*pieces[0], *pieces[1]])
            widths = {"dense": self.shape[1], "projection": width}
            for (key, columns), futures in zip(widths.items(), pieces, strict=True):
                parts = zip(futures, self._heights, strict=True)
                arrays = [
                    da.from_delayed(part, (rows, columns), self.dtype) for part, rows in parts
                ]
                self._collected[key] = da.concatenate(arrays)
        return self._collected[name]

    def product(self, left: Array, right: Array) -> Array:
        left, right = (da.asarray(factor) for factor in (left, right))
        return da.blockwise(
            np.matmul, "ik", left, "ij", right, "jk", dtype=self.dtype, concatenate=True
        )

    @property
    def _runs(self) -> range:
        return range(len(self._chunks))

    def _submit(self, task: Callable[..., Any], run: int, *arguments: Any) -> Any:
        home = self._homes[run]
        where = {"workers": [home], "allow_other_workers": True} if home else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(task, f"{self._name}-{run}", *arguments, pure=False, **where)


class _Parcel:
    """Sweeps and their inputs, wrapped so that Dask does not take the tuples for tasks."""

    def __init__(self, log: Log) -> None:
        self.log = list(log)


def _next_sweep(key: str, count: int, step: _Parcel) -> tuple[str, Partials] | None:
    # The state is taken out while it changes, so a retry cannot find it half done.
    done, engines = _HELD.pop(key, (-1, []))
    return _sweep(key, count, engines, step.log) if done == count - 1 else None


def _replay(
    key: str, chunks: list[tuple[int, np.ndarray]], history: _Parcel
) -> tuple[str, Partials]:
    _HELD.pop(key, None)
    engines = [ThreadEngine(rows, None, rows.dtype, 1, start=start) for start, rows in chunks]
    return _sweep(key, len(history.log), engines, history.log)


def _sweep(key: str, count: int, engines: list[ThreadEngine], log: Log) -> tuple[str, Partials]:
    with single_threaded_blas():
        for sweep, inputs in log:
            partials = add_partials(engine.sweep_blocks(sweep, inputs) for engine in engines)
    _HELD[key] = (count, engines)
    return distributed.get_worker().address, partials


def _export(
    key: str, chunks: list[tuple[int, np.ndarray]], history: _Parcel
) -> dict[str, list[np.ndarray]]:
    if _HELD.get(key, (-1,))[0] != len(history.log):
        _replay(key, chunks, history)
    _, engines = _HELD.pop(key)
    return {name: [engine.collect(name) for engine in engines] for name in ("dense", "projection")}


def _pick(key: str, exported: dict[str, list[np.ndarray]], name: str, at: int) -> np.ndarray:
    return exported[name][at]


def _forget(name: str) -> None:
    for key in [key for key in list(_HELD) if key.startswith(name)]:
        _HELD.pop(key, None)
