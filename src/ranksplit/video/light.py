"""Light that varies slowly across the picture, such as a cloud's shade or a lamp's pool."""

import numpy as np

from ranksplit.support.jit import jit
from ranksplit.video.grid import Grid

_BLOCK = 10  # Cells across which local light is taken to be even.
# Blocks with little to go on keep the light that they had: the ridges of the gain and the tint.
_GAIN_RIDGE, _TINT_RIDGE = 200 * _BLOCK**2 / 4, 0.03 * _BLOCK**2 / 4
_REACH = 5  # Times the typical residual: a cell further off than this is probably an object.
_WHITE = np.float32(219)
_DARK = np.float32(10)  # Added to the luma that light multiplies, since black has noise too.


class LocalLight:
    """A gain and a tint for each block of cells, pooled with its neighbours' and interpolated."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._blocks = tuple(-(-side // _BLOCK) for side in grid.shape)
        self._pool_rows, self._pool_columns = (_neighbourly(count) for count in self._blocks)
        rows, columns = (
            np.clip((np.arange(side) + 0.5) / _BLOCK - 0.5, 0, count - 1)
            for side, count in zip(grid.shape, self._blocks, strict=True)
        )
        tents = 1 - np.abs(columns - np.arange(self._blocks[1])[:, None])
        self._stretch = np.maximum(tents, 0).astype(np.float32)
        self._between = np.array([np.floor(rows), np.ceil(rows)], np.uint64)
        self._shares = (rows % 1).astype(np.float32)

    def apply(
        self, x: np.ndarray, mixed: np.ndarray, hidden: np.ndarray, scale: float
    ) -> np.ndarray:
        """The background `mixed` in the light of `x`, whose typical residual is `scale`."""
        sums = np.zeros((5, *self._blocks), np.float32)
        _block_sums(x, mixed, hidden, self.grid.width, np.float32(_REACH * scale), sums)
        sums = self._pool_rows @ sums @ self._pool_columns.T
        sums[0] /= sums[3] + _GAIN_RIDGE
        sums[1:3] /= sums[4] + _TINT_RIDGE
        out, shape = np.empty_like(mixed), (3, *self.grid.shape)
        field = sums[:3] @ self._stretch
        white = max(_WHITE, x[0].max())  # Brighter light cannot take a cell past it.
        _relight(
            mixed.reshape(shape), field, self._between, self._shares, white, out.reshape(shape)
        )
        return out


def _neighbourly(count: int) -> np.ndarray:
    """The matrix that averages each of `count` blocks with its neighbours."""
    weights = np.exp(-0.8 * np.subtract.outer(np.arange(count), np.arange(count)) ** 2)
    weights[weights < 1e-3] = 0
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@jit
def _block_sums(
    x: np.ndarray,
    mixed: np.ndarray,
    hidden: np.ndarray,
    width: int,
    reach: np.float32,
    sums: np.ndarray,
) -> None:
    """Robustly weighted sums for each block's gain and tint, from a quarter of its cells."""
    one = np.float32(1)
    for row in range(0, len(hidden) // width, 2):
        for column in range(0, width, 2):
            i = np.uint64(row * width + column)
            if not hidden[i]:
                luma, change = abs(mixed[0, i]) + _DARK, x[0, i] - mixed[0, i]
                far = change / (reach + np.float32(0.03) * luma)
                weight = one / ((one + far * far) * (one + far * far))
                a, b = np.uint64(row) // np.uint64(_BLOCK), np.uint64(column) // np.uint64(_BLOCK)
                sums[0, a, b] += weight * change * luma
                sums[1, a, b] += weight * (x[1, i] - mixed[1, i])
                sums[2, a, b] += weight * (x[2, i] - mixed[2, i])
                sums[3, a, b] += weight * luma * luma
                sums[4, a, b] += weight


@jit
def _relight(
    mixed: np.ndarray,
    field: np.ndarray,
    between: np.ndarray,
    shares: np.ndarray,
    white: np.float32,
    out: np.ndarray,
) -> None:
    """`field` has a row for each row of blocks, and a row of cells lies `between` two of them."""
    for k in range(3):
        slope, level = np.float32(k == 0), _DARK if k == 0 else np.float32(1)
        for row in range(len(shares)):
            top, low, share = between[0, row], between[1, row], shares[row]
            for j in range(mixed.shape[2]):
                above, value = field[k, top, j], mixed[k, row, j]
                amount = above + share * (field[k, low, j] - above)
                out[k, row, j] = min(value + amount * (slope * value + level), white)
