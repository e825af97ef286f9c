"""Tells an object that has stopped from the place that one has left.

Both are still, and both differ from the background. But the outline of a stopped object is in the
frame, and that of a ghost is in the background.
"""

import numpy as np

from ranksplit.video.evidence import CHROMA, Evidence
from ranksplit.video.grid import Grid
from ranksplit.video.regions import Regions

_STILL_CHECKS, _FLICKER_CHECKS = 2, 12  # Few objects take longer than the second to pass a cell.
_FLICKER = np.float32(0.7)  # Change between checks, as a share of the distance from the background.
_LEAST_OUTLINE, _OPEN = 6, 1 / 3  # Next to unchanged cells: in cell sides, and as a share.
# A region is a ghost if its outline is weaker in the frame than in the background by this ratio.
# The ratio grows with how long the region has been still, over how long its plate was seen.
_GHOST, _AGEING, _GRACE = 0.7, 0.4, 5


class Stillness:
    """For how many checks each changed cell has stayed as it was, or has flickered.

    Water and leaves flicker: they differ from one check to the next about as much as from the
    background, and keep doing so in one place. Objects are steadier, or else they move on.
    `resting` cells have come to rest, and `restless` ones have flickered too long for an object.
    """

    def __init__(self, grid: Grid, x: np.ndarray) -> None:
        self.grid, self._last = grid, x
        self.checks, self._flickers = np.zeros(grid.cells, np.int32), np.zeros(grid.cells, np.int8)
        self.resting = self.restless = np.zeros(grid.cells, bool)

    def update(
        self, x: np.ndarray, changed: np.ndarray, seen: Evidence, vividness: np.float32
    ) -> None:
        """Check a frame."""
        moved, contrast = self.grid.blur(_distances(x, self._last)), seen.distance
        allowed = np.maximum(contrast / 4, 2 * seen.noise[0] + 3 * vividness)
        self.checks += 1
        self.checks *= (moved < allowed) & changed
        flickers, flickering = self._flickers, moved > _FLICKER * contrast
        rises = flickering & (flickers < 2 * _FLICKER_CHECKS)
        falls = ~flickering & (flickers > 0)
        flickers += rises.view(np.int8) - falls.view(np.int8)
        flickers *= changed.view(np.int8)
        self.resting, self.restless = self.checks >= _STILL_CHECKS, flickers >= _FLICKER_CHECKS
        self._last = x


def ghosts(
    grid: Grid,
    x: np.ndarray,
    background: np.ndarray,
    changed: np.ndarray,
    regions: Regions,
    checks: np.ndarray,
    settled: np.ndarray,
) -> np.ndarray:
    """Which of the `regions` at rest show the true background.

    `checks` and `settled` say how long each cell has been still, and how long its plate was seen.
    """
    resting = regions.mask
    at = np.flatnonzero(resting)
    steps = np.array([[1], [-1], [grid.width], [-grid.width]])
    side, which = np.nonzero((grid.inside & ~resting)[at + steps])
    edge, step = at[which], steps[side, 0]
    # Cells on the outline are mixtures, so compare one further in with one further out.
    inner, outer = np.where(resting[edge - step], edge - step, edge), edge + 2 * step
    outlines = np.array([_distances(p.take(inner, 1), p.take(outer, 1)) for p in (x, background)])
    owner, clear = regions.at(edge), ~changed[outer]
    weight = clear / (outlines.sum(axis=0) + 4)
    age = (checks[edge] + _GRACE) / (settled[edge] + _GRACE)
    sides, free, now, before, age = (
        np.bincount(owner, values, len(regions.on))
        for values in (None, clear, *(outlines * weight), age)
    )
    gone = now < before * _GHOST * (1 + age / np.maximum(sides, 1)) ** _AGEING
    return gone & (free >= _LEAST_OUTLINE) & (free > _OPEN * sides)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = np.square(a - b)
    return np.sqrt(squares[0] + CHROMA * CHROMA * (squares[1] + squares[2]))
