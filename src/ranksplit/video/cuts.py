"""Notices that the camera shows another scene."""

import numpy as np

from ranksplit.video.frames import BLACK
from ranksplit.video.grid import Grid

_ACROSS = 40  # Samples along the picture: coarse, so that shake and ripples hardly show.
_CLEAR = 0.04  # The slope, as a share of the luma, that counts as half an edge.
_LEAST_EDGES = 0.1  # Plainer pictures than this cannot tell a cut from an object's arrival.
_REACH = 3  # Samples that the camera may jump by.
_UNRELATED, _UNRELATED_SHIFTED = 0.25, 0.3  # The best of many shifts is higher by chance.


class Look:
    """The directions of a picture's coarse edges, which a change of light leaves alone."""

    def __init__(self, grid: Grid, cells: np.ndarray) -> None:
        soft = grid.blur(grid.blur(cells[0].astype(np.float32)), 2)
        stride = max(1, max(grid.shape) // _ACROSS)
        small = soft.reshape(grid.shape)[::stride, ::stride] - np.float32(BLACK / 2)
        corner = small[:-1, :-1]
        slopes = np.array([small[1:, :-1] - corner, small[:-1, 1:] - corner])
        self._edges = slopes / (np.abs(slopes) + _CLEAR * np.abs(corner) + 0.5)
        self._energy = float(np.square(self._edges).sum())

    def differs(self, other: "Look") -> bool:
        """Whether no shift of the camera or change of light turns one picture into the other."""
        if max(self._energy, other._energy) <= _LEAST_EDGES * self._edges.size:
            return False
        whole = np.sqrt(self._energy * other._energy)
        if (self._edges * other._edges).sum() > _UNRELATED * whole:
            return False
        spectra = np.fft.rfft2([self._edges, other._edges])
        matches = np.fft.irfft2((spectra[0] * spectra[1].conj()).sum(axis=0), self._edges.shape[1:])
        shifts = np.roll(matches, (_REACH, _REACH), axis=(0, 1))[: 2 * _REACH + 1, : 2 * _REACH + 1]
        return bool(shifts.max() <= _UNRELATED_SHIFTED * whole)
