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


@dataclass
class Block:
    """Some rows of the matrix, which has been turned so that it is tall, with their state.

    `raw` is in the working dtype, with NaN where an entry is unobserved. The state holds:

    - "dense": an array like `raw`, changed in place: E during a solve, S after it;
    - "projection": P, such that these rows of L are (P @ mix) @ right for the current `Factors`;
    - "row_weights", "column_weights": present once the matrix is solved in other units.

    On the CPU, `room` lends named scratch arrays like `raw`: fresh memory for every tile would cost
    more in page faults than the arithmetic does.
    """

    raw: Array
    start: int
    state: dict[str, Array]
    kernels: Any
    room: Callable[[str], np.ndarray] | None = None

    @property
    def stop(self) -> int:
        return self.start + self.raw.shape[0]

    def values(self) -> Array:
        """These rows in the units of the solve."""
        values = self.raw
        for weights in self._weights():
            values = (
                np.multiply(values, weights, out=self.room("values"))
                if self.room
                else values * weights
            )
        return values

    def unweigh(self, array: Array) -> None:
        """Take `array` back to the user's units, in place."""
        for weights in self._weights():
            array /= weights

    def _weights(self) -> list[Array]:
        return [self.state[key] for key in ("row_weights", "column_weights") if key in self.state]

    def spare(self, name: str) -> Array:
        """Space for a kernel's result, until it is asked for again; None where kernels allocate."""
        return self.room(name) if self.room else None

    def product(self, left: Array, right: Array) -> Array:
        """`left @ right`, laid out like `raw`, in space that the next call may reuse."""
        return tall_product(left, right, self.spare("product"))

    def distance(self, one: Array, other: Array) -> Array:
        """|one - other|, in the space that `product` uses."""
        if not self.room or self.raw.dtype.kind == "c":
            return abs(one - other)
        out = self.room("product")
        return np.abs(np.subtract(one, other, out=out), out=out)

    def own(self, rows: np.ndarray) -> slice:
        """The stretch of the sorted row numbers that falls in this block."""
        return slice(*rows.searchsorted((self.start, self.stop)).tolist())

    def marks(self, rows: np.ndarray) -> Array:
        """A mask of this block's rows among the sorted ones.

        `take` would first copy a whole tile that is in Fortran order, or not aligned.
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
