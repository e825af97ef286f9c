"""A thread pool that lives for one call, with BLAS held at one thread meanwhile."""

import functools
import numbers
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

from threadpoolctl import ThreadpoolController

from ranksplit.support.errors import InputError


def worker_count(n_jobs: int | None) -> int:
    """Threads to use: every core for None or -1, all but one for -2, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, len(_cores()) + 1 + (n_jobs or -1))


def _cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(os.getpid()))
    return list(range(os.cpu_count() or 1))


def _prepare_worker(shares: list[list[int]]) -> None:
    """Confine a new worker to its own share of the cores, and to one BLAS thread.

    In a virtual machine Linux tends to wake a thread on its waker's core, and then two threads
    that work in bursts of a few milliseconds take turns on one core while the other idles.
    """
    if (share := shares.pop()) and hasattr(os, "sched_setaffinity"):
        with suppress(OSError):
            os.sched_setaffinity(0, share)
    for library in _blas().lib_controllers:
        if getattr(library, "threading_layer", None) == "openmp":  # Its limit is per thread.
            library.set_num_threads(1)


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, seen only once it is loaded)

    return ThreadpoolController().select(user_api="blas")


class _BlasGuard:
    """The limit is process-wide, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self.lock:
            if self.holders == 0:
                self.limit = _blas().limit(limits=1)
                # threadpoolctl ignores other threads until the one that set a limit leaves a
                # `with` block, and the last caller out may be on another thread.
                with _blas().limit(limits=1):
                    pass
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if self.holders == 0:
                    with self.limit:  # Leaving it restores the original limits.
                        pass

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_GUARD = _BlasGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_GUARD.renew_lock)
single_threaded_blas = _GUARD.hold


class Workers:
    """Runs GIL-releasing work on `n_jobs` threads.

    >>> with Workers(2) as workers:
    ...     workers.map(abs, [-1, 2, -3])
    [1, 2, 3]
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self.count = worker_count(n_jobs)

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        self._exits.enter_context(single_threaded_blas())
        shares = [_cores()[number :: self.count] for number in range(self.count)]
        pool = ThreadPoolExecutor(self.count, initializer=_prepare_worker, initargs=(shares,))
        self._pool = self._exits.enter_context(pool)
        return self

    def __exit__(self, *error: object) -> None:
        self._exits.close()

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Results in the order of `items`. An error or Ctrl-C stops after the items in hand."""
        if min(self.count, len(items)) < 2:
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        waiting = list(reversed(range(len(items))))

        def work() -> None:
            try:
                while True:
                    try:
                        index = waiting.pop()
                    except IndexError:
                        return
                    results[index] = function(items[index])
            finally:
                waiting.clear()

        running: list[Future[None]] = []
        try:
            for _ in range(min(self.count, len(items))):
                running.append(self._pool.submit(work))
            wait(running)
        finally:
            waiting.clear()
            wait(running)
        for worker in running:
            worker.result()
        return results
