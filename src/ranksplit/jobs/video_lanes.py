"""Threads that let decoding, the model and each encoder work at once, with bounded queues."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

# Frames that may wait for a thread: enough to ride out a key frame, and little memory.
_DEPTH = 6


class Lane:
    """One thread that runs calls in order. Its errors are raised in the caller.

    Leaving the context waits for the queued calls; leaving it by an error drops them. Without
    `threaded`, each call runs at once on the caller's thread.
    """

    def __init__(self, threaded: bool) -> None:
        self._pool = ThreadPoolExecutor(1, "ranksplit-video") if threaded else None
        self._waiting: deque[Future[Any]] = deque()

    def push(self, function: Callable[..., object], *arguments: object) -> None:
        """Queue a call, first waiting for room."""
        if self._pool is None:
            function(*arguments)
            return
        if len(self._waiting) >= _DEPTH:
            self._waiting.popleft().result()
        self._waiting.append(self._pool.submit(function, *arguments))

    def pull[Item](self, items: Iterator[Item]) -> Iterator[Item]:
        """The items, none of them None, each made a little before it is asked for."""
        if self._pool is None:
            yield from items
            return
        while True:
            while len(self._waiting) < _DEPTH:
                self._waiting.append(self._pool.submit(next, items, None))
            if (item := self._waiting.popleft().result()) is None:
                return
            yield item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            while self._waiting and not failure:
                self._waiting.popleft().result()
        finally:
            if self._pool:
                self._pool.shutdown(cancel_futures=True)
