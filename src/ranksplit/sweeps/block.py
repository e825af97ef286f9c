"""What a sweep is given, and what runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ranksplit.support.arrays import Array, beside
from ranksplit.sweeps.products import tall_product

Partials = dict[str, Any]
"""What a sweep returns. Engines add them key by key, in row order, so lists are joined."""

Sweep = Callable[..., Partials]
_WEIGHTS = ("row_weights", "column_weights")


@dataclass
class Block:
    """Some rows of the matrix, which has been turned so that it is tall, with their state.

    `raw` has NaN where an entry is unobserved. It is a tile, contiguous and in the working
    `dtype`, unless the kernels can load it: sweeps read it through `values`. The state holds:

    - "dense": a tile, changed in place: E during a solve, S after it;
    - "projection": P, such that these rows of L are (P @ mix) @ right for the current `Factors`;
    - "row_weights", "column_weights": present once the matrix is solved in other units.

    On the CPU, `room` lends named scratch tiles: fresh memory for every tile would cost
    more in page faults than the arithmetic does.
    """

    raw: Array
    dtype: Any
    start: int
    state: dict[str, Array]
    kernels: Any
    room: Callable[[str], np.ndarray] | None = None

    @property
    def stop(self) -> int:
        return self.start + self.raw.shape[0]

    def values(self) -> Array:
        """These rows in the units of the solve."""
        values, weights = self.raw, self._weights()
        if self.room and self.kernels.loads(values):
            if not weights and values.dtype == self.dtype and values.flags.c_contiguous:
                return values
            return self.kernels.load(values, self.room("values"), *map(self.state.get, _WEIGHTS))
        for factor in weights:
            values = values * factor
        return values

    def unweigh(self, array: Array) -> None:
        """Take `array` back to the user's units, in place."""
        for factor in self._weights():
            array /= factor

    def _weights(self) -> list[Array]:
        return [self.state[name] for name in _WEIGHTS if name in self.state]

    def spare(self, name: str) -> Array:
        """Space for a kernel's result, until it is asked for again; None where kernels allocate."""
        return self.room(name) if self.room else None

    def product(self, left: Array, right: Array) -> Array:
        """`left @ right`, in space that the next call may reuse."""
        return tall_product(left, right, self.spare("product"))

    def distance(self, one: Array, other: Array) -> Array:
        """|one - other|, in the space that `product` uses."""
        if not self.room or self.dtype.kind == "c":
            return abs(one - other)
        out = self.room("product")
        return np.abs(np.subtract(one, other, out=out), out=out)

    def own(self, rows: np.ndarray) -> slice:
        """The stretch of the sorted row numbers that falls in this block."""
        return slice(*rows.searchsorted((self.start, self.stop)).tolist())

    def marks(self, rows: np.ndarray) -> Array:
        """A mask of this block's rows among the sorted ones.

        `take` would first copy a whole tile that is not aligned, as Dask's often are not.
        """
        marks = np.zeros(self.raw.shape[0], bool)
        marks[rows[self.own(rows)] - self.start] = True
        return beside(marks, self.raw)


class Factors(NamedTuple):
    """L = (P @ mix) @ right. P stays with the blocks; only these two small parts travel."""

    mix: Array
    right: Array

    @property
    def rank(self) -> int:
        return self.right.shape[0]

    def left(self, block: Block) -> Array:
        return block.state["projection"] @ self.mix

    def rows(self, block: Block) -> Array:
        return block.product(self.left(block), self.right)


class Engine(Protocol):
    """Owns the blocks of a tall matrix and their state."""

    shape: tuple[int, int]
    dtype: np.dtype

    def run(
        self, sweep: Sweep, *inputs: Any, then: Callable[[Partials], Partials] | None = None
    ) -> Partials:
        """Run `sweep(block, *inputs)` on every block, and return the sum on the host.

        Floating-point arrays among the inputs move to the blocks' device and precision; index
        arrays stay on the host. `then` reduces the sum further before it leaves the device.
        """
