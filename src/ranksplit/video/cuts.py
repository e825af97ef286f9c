"""Notices that the camera shows another scene."""

import math

import numpy as np

from ranksplit.video.frames import BLACK
from ranksplit.video.grid import Grid

_ACROSS = 40  # Samples along the picture: coarse, so that shake and ripples hardly show.
_CLEAR = 0.04  # The slope, as a share of the luma, that counts as half an edge.
_LEAST_EDGES = 0.1  # Plainer pictures than this cannot tell a cut from an object's arrival.
_REACH = 3  # Samples that the camera may jump by.
_UNRELATED, _CONTINUOUS = 0.3, 0.65  # Of likeness.
_PARTS, _SAME = 5, 0.75  # Two of 5 x 5 parts that are this alike show that the scene goes on.
_RATE = 0.15  # Slow enough for a flash, which is two cuts in a row, to count as both.


class Look:
    """The directions of a picture's coarse edges, which a change of light leaves alone."""

    def __init__(self, grid: Grid, cells: np.ndarray) -> None:
        soft = grid.blur(grid.blur(cells[0].astype(np.float32)), 2)
        stride = max(1, max(grid.shape) // _ACROSS)
        small = soft.reshape(grid.shape)[::stride, ::stride] - np.float32(BLACK / 2)
        corner = small[:-1, :-1]
        slopes = np.array([small[1:, :-1] - corner, small[:-1, 1:] - corner])
        self._edges = slopes / (np.abs(slopes) + _CLEAR * np.abs(corner) + 0.5)
        self._energy = float(np.vdot(self._edges, self._edges))
        self.plain = self._energy <= _LEAST_EDGES * self._edges.size

    def likeness(self, other: Look) -> float:
        """From 0 for unrelated pictures to 1, whatever the light and any jump of the camera."""
        if self.plain and other.plain:
            return 1.0
        whole = math.sqrt(self._energy * other._energy) + 1e-6
        if (direct := np.vdot(self._edges, other._edges) / whole) > _CONTINUOUS:
            return float(direct)
        # Row after row, the picture at each jump is one stretch of a longer array.
        edges, width, jumps = other._edges.reshape(-1), self._edges.shape[2], 2 * _REACH + 1
        spare = np.zeros(_REACH * (width + 1), np.float32)
        longer, strides = np.concatenate([spare, edges, spare]), (4 * width, 4, 4)
        jumped = np.ndarray((jumps, jumps, len(edges)), np.float32, longer, strides=strides)
        return float(np.vecdot(jumped, self._edges.reshape(-1)).max() / whole)

    def differs(self, other: Look) -> bool:
        """Whether the two show different scenes, and not one scene mostly hidden by objects."""
        if self.likeness(other) >= _UNRELATED:
            return False
        products = np.array([self._edges * other._edges, self._edges**2 + other._edges**2]).sum(1)
        for axis in (1, 2):
            starts = np.linspace(0, products.shape[axis], _PARTS, endpoint=False).astype(int)
            products = np.add.reduceat(products, starts, axis)
        same = 2 * products[0] > _SAME * products[1] + _LEAST_EDGES * self._edges.size / _PARTS**3
        return bool(same.sum() < 2)


class Cuts:
    """Finds frames that are unrelated to the one before, in footage that is otherwise steady."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.look: Look | None = None
        self._usual = 1.0

    def at(self, cells: np.ndarray) -> bool:
        """Take the next frame, and say whether it starts a new scene."""
        last, self.look = self.look, Look(self.grid, cells)
        if last is None:
            return False
        likeness, steady = self.look.likeness(last), self._usual > _CONTINUOUS
        self._usual += _RATE * (likeness - self._usual)
        return steady and likeness < _UNRELATED and self.look.differs(last)
