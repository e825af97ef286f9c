"""A thread pool that lives for one call, with BLAS held at one thread meanwhile."""

import functools
import numbers
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar

from threadpoolctl import ThreadpoolController

from ranksplit.support.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count(n_jobs: int | None) -> int:
    """Threads to use: every core for None or -1, all but one for -2, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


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
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if self.holders == 0:
                    self.limit.restore_original_limits()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_GUARD = _BlasGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_GUARD.renew_lock)
single_threaded_blas = _GUARD.hold


class Workers:
    """Runs GIL-releasing work on the calling thread and `n_jobs - 1` others.

    >>> with Workers(2) as workers:
    ...     workers.map(abs, [-1, 2, -3])
    [1, 2, 3]
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self.count = worker_count(n_jobs)

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        self._exits.enter_context(single_threaded_blas())
        self._pool = self._exits.enter_context(ThreadPoolExecutor(max(1, self.count - 1)))
        return self

    def __exit__(self, *error: object) -> None:
        self._exits.close()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Results in the order of `items`. An error or Ctrl-C stops after the items in hand."""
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

        others = [self._pool.submit(work) for _ in range(min(self.count, len(items)) - 1)]
        work()
        for other in others:
            if not other.cancel():
                other.result()
        return results
