"""Notices that the camera shows another scene."""

import numpy as np

from ranksplit.imaging.registration import Reference
from ranksplit.video.frames import BLACK
from ranksplit.video.grid import Grid

_ACROSS = 40  # Samples along the picture: coarse, so that shake and ripples hardly show.
_CLEAR = 0.04  # The slope, as a share of the luma, that counts as half an edge.
_LEAST_EDGES = 0.1  # Plainer pictures than this cannot tell a cut from an object's arrival.
_UNRELATED = 0.25


class Look:
    """The directions of a picture's coarse edges, which a change of light leaves alone."""

    def __init__(self, grid: Grid, cells: np.ndarray) -> None:
        soft = grid.blur(grid.blur(cells[0].astype(np.float32)), 2)
        self._luma = soft.reshape(grid.shape)
        stride = max(1, max(grid.shape) // _ACROSS)
        small = self._luma[::stride, ::stride] - np.float32(BLACK / 2)
        corner = small[:-1, :-1]
        slopes = np.stack([small[1:, :-1] - corner, small[:-1, 1:] - corner])
        self._edges = (slopes / (np.abs(slopes) + _CLEAR * np.abs(corner) + 0.5)).reshape(-1)
        self._energy = float(np.square(self._edges).sum())

    def differs(self, other: "Look") -> bool:
        """Whether no shift of the camera or change of light turns one picture into the other."""
        if max(self._energy, other._energy) < _LEAST_EDGES * len(self._edges):
            return False
        if (self._edges * other._edges).sum() > _UNRELATED * np.sqrt(self._energy * other._energy):
            return False
        return not Reference(other._luma).estimate(self._luma)
