"""What the engines share: moving small inputs in, adding partials, and the result's parts."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from ranksplit.support.arrays import Array, double, to_host
from ranksplit.sweeps.block import Partials, Sweep

_PLAIN = {float, int, bool, type(None)}


class BaseEngine(ABC):
    """An engine is a context manager; `collect` and `product` also work after it has closed."""

    shape: tuple[int, int]
    dtype: np.dtype

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def run(
        self, sweep: Sweep, *inputs: Any, then: Callable[[Partials], Partials] | None = None
    ) -> Partials:
        """See `sweeps.block.Engine`."""
        total = self.sweep_blocks(sweep, self._placed(inputs))
        return {name: _on_host(value) for name, value in (then(total) if then else total).items()}

    @abstractmethod
    def sweep_blocks(self, sweep: Sweep, inputs: tuple[Any, ...]) -> Partials:
        """The sum of the sweep's partials over all blocks, in row order."""

    @abstractmethod
    def collect(self, name: str) -> Array:
        """One piece of state from every block, stacked, as the kind of array that came in."""

    def product(self, left: Array, right: Array) -> Array:
        """A dense array from its two factors."""
        return left @ right

    def place(self, values: np.ndarray) -> Array:
        """A floating-point host array at the blocks' precision, on their device."""
        real = self.dtype.char.lower()
        return values.astype(self.dtype if values.dtype.kind == "c" else real, copy=False)

    def _placed(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self.place(value) if value.dtype.kind in "fc" else value
        if isinstance(value, tuple):
            items = [item if type(item) in _PLAIN else self._placed(item) for item in value]
            return value._make(items) if hasattr(value, "_make") else tuple(items)
        # A NumPy scalar would widen float32 blocks, and other libraries refuse it.
        return value.item() if isinstance(value, np.generic) else value


class OrderedSum:
    """Adds partials in the order of their numbers, whichever thread finishes first.

    The order makes the result the same for any number of threads.
    """

    def __init__(self) -> None:
        self.total: Partials = {}
        self._early: dict[int, Partials] = {}
        self._next, self._lock = 0, threading.Lock()

    def add(self, number: int, partials: Partials) -> None:
        with self._lock:
            self._early[number] = partials
            while self._next in self._early:
                ready = self._early.pop(self._next)
                self.total = _add(self.total, ready) if self._next else ready
                self._next += 1


def add_partials(partials: Iterable[Partials]) -> Partials:
    """The key-by-key sum, in the order given. The first item's arrays hold the result."""
    return functools.reduce(_add, partials)


def _add(total: Partials, more: Partials) -> Partials:
    for name, value in more.items():
        total[name] += value
    return total


def _on_host(value: Any) -> Any:
    if isinstance(value, list):
        return [_on_host(item) for item in value]
    if type(value) in _PLAIN:
        return value
    array = to_host(value)
    return double(array) if array.dtype.char in "fF" else array
