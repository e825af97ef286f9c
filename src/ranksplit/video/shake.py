"""Moves each frame back to where the plate is."""

from typing import NamedTuple

import numpy as np

from ranksplit.imaging.geometry import Motion, outside
from ranksplit.imaging.registration import Reference
from ranksplit.imaging.warping import warp
from ranksplit.video.lowrank import Fit, LowRank

_SUSPECT = 0.18  # The slip of edges, in cells, at which a frame is registered.
_LEAST_SHIFT = 0.3  # Cells. The low-rank part follows smaller shifts by itself.
_WARY = 32  # After a shake, so many frames are registered without waiting for signs.
_PATCHES = 60
_REFERENCE_AGE = 128  # Frames. A reference costs as much as several frames, and ages slowly.


class Aligned(NamedTuple):
    """A reduced frame in the plate's position."""

    x: np.ndarray
    fit: Fit
    motion: Motion
    unseen: np.ndarray  # Cells that the motion took out of view.


class Steadier:
    """Registers frames against a background, but only when there are signs of shake."""

    def __init__(self, low_rank: LowRank) -> None:
        self.low_rank = low_rank
        self._frames = self._wary_until = self._reference_due = 0

    def align(self, x: np.ndarray, hidden: np.ndarray) -> Aligned:
        """Undo any shake of `x` in place, and fit the background to it."""
        low_rank, grid = self.low_rank, self.low_rank.grid
        self._frames += 1
        unseen = np.zeros(grid.cells, bool)
        if self._frames > self._wary_until and (fit := low_rank.fit(x, hidden)).slip < _SUSPECT:
            return Aligned(x, fit, Motion(), unseen)
        if self._frames >= self._reference_due:
            plate = low_rank.plate[0].reshape(grid.shape)
            self._reference = Reference(plate, rotation=True, patches=_PATCHES)
            self._reference_due = self._frames + min(4 * self._frames, _REFERENCE_AGE)
        motion = self._reference.estimate(x[0].reshape(grid.shape))
        if motion.largest(grid.shape) < _LEAST_SHIFT:
            motion = Motion()
        else:
            self._wary_until = self._frames + _WARY
            for k, plane in enumerate(x.reshape(3, *grid.shape)):
                plane[:] = warp(plane, motion, cubic=k == 0)
            unseen = grid.pad(outside(grid.crop(unseen).shape, motion))
        return Aligned(x, low_rank.fit(x, hidden | unseen), motion, unseen)
