"""What a sweep is given, and what runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ranksplit.support.arrays import Array, beside, namespace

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
    """

    raw: Array
    start: int
    state: dict[str, Array]
    kernels: Any

    @property
    def stop(self) -> int:
        return self.start + self.raw.shape[0]

    def values(self) -> Array:
        """These rows in the units of the solve."""
        values = self.raw
        for weights in self._weights():
            values = values * weights
        return values

    def unweigh(self, array: Array) -> None:
        """Take `array` back to the user's units, in place."""
        for weights in self._weights():
            array /= weights

    def _weights(self) -> list[Array]:
        return [self.state[key] for key in ("row_weights", "column_weights") if key in self.state]

    def spare(self) -> Array:
        """An uninitialised array laid out like `raw`."""
        return namespace(self.raw).empty_like(self.raw)

    def product(self, left: Array, right: Array) -> Array:
        """`left @ right`, laid out like `raw`."""
        if isinstance(self.raw, np.ndarray) and not self.raw.flags.c_contiguous:
            return (right.T @ left.T).T
        return left @ right

    def own(self, rows: np.ndarray) -> Array:
        """Those of the sorted row numbers that fall in this block, counted from its start."""
        first, last = np.searchsorted(rows, (self.start, self.stop))
        return beside(rows[first:last] - self.start, self.raw)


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
