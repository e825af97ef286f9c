"""The arrays behind a result, each built when it is first needed."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ranksplit.support.arrays import Array, beside, namespace
from ranksplit.support.frames import Labels
from ranksplit.support.threads import single_threaded_blas


@dataclass(eq=False)
class Parts:
    """L = left @ right, as the solver left it: rotating first could blur a column of small units.

    `left @ to_scores` and `to_components @ right` are its SVD. `gaps` holds the rows and the
    columns that were never observed. The last four fields describe the input.
    """

    left: Array
    right: Array
    to_scores: np.ndarray
    to_components: np.ndarray
    gaps: tuple[np.ndarray, np.ndarray]
    build_sparse: Callable[[], Array]
    build_plain_values: Callable[[], np.ndarray]
    multiply: Callable[[Array, Array], Array] = operator.matmul
    dtype: Any = None
    labels: Labels | None = None
    masked: bool = False
    restore: Callable[[np.ndarray], Array] | None = None

    @cached_property
    def sparse(self) -> Array:
        return self.build_sparse()

    @cached_property
    def plain_values(self) -> np.ndarray:
        return self.build_plain_values()

    def low_rank(self) -> Array:
        right = _blanked(self.right.T, self.gaps[1]).T
        return self.multiply(_blanked(self.left, self.gaps[0]), right)

    def scores(self) -> Array:
        left = _blanked(self.left, self.gaps[0])
        with single_threaded_blas():
            return self._restored(left @ _like(self.to_scores, left))

    def components(self) -> Array:
        with single_threaded_blas():
            return self._restored(_like(self.to_components, self.right) @ self.right)

    def dressed(self, dense: Array) -> Array:
        """A dense part as the kind of thing that came in."""
        if self.dtype is not None and dense.dtype != self.dtype:
            dense = namespace(dense).astype(dense, self.dtype)
        if self.masked:
            return np.ma.masked_array(dense, np.isnan(dense))
        return self._restored(dense) if self.labels is None else self.labels.wrap(dense)

    def _restored(self, array: Array) -> Array:
        return array if self.restore is None else self.restore(array)

    def __getstate__(self) -> dict[str, Any]:
        """For sending between processes: the builders' results travel in their place."""
        built = {"sparse": self.sparse, "plain_values": self.plain_values}
        builders = {"build_sparse": None, "build_plain_values": None, "multiply": operator.matmul}
        return self.__dict__ | built | builders


def _like(small: np.ndarray, array: Array) -> Array:
    placed = beside(np.ascontiguousarray(small), array)
    return namespace(placed).astype(placed, array.dtype)


def _blanked(factor: Array, rows: np.ndarray) -> Array:
    if not len(rows):
        return factor
    marks = np.zeros((factor.shape[0], 1))
    marks[rows] = np.nan
    return factor + _like(marks, factor)
