"""Tells an object that has stopped from the place that one has left.

Both are still, and both differ from the background. But the outline of a stopped object is in the
frame, and that of a ghost is in the background.
"""

import numpy as np

from ranksplit.support.jit import jit
from ranksplit.video.evidence import CHROMA, Noise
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
        self, x: np.ndarray, background: np.ndarray, changed: np.ndarray, noise: Noise
    ) -> None:
        """Check a frame."""
        grid = self.grid
        distances = np.empty((2, grid.cells), np.float32)
        _distances(x, self._last, distances[0])
        _distances(x, background, distances[1])
        moved, contrast = grid.blur(distances)
        allowed = np.maximum(contrast / 4, 2 * noise.pooled[0] + 3 * noise.vividness)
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
    outlines = np.empty((2, len(edge)), np.float32)
    for picture, out in zip((x, background), outlines, strict=True):
        _distances(picture.take(inner, 1), picture.take(outer, 1), out)
    owner, clear = regions.at(edge), ~changed[outer]
    weight = clear / (outlines.sum(axis=0) + 4)
    age = (checks[edge] + _GRACE) / (settled[edge] + _GRACE)
    sides, free, now, before, age = (
        np.bincount(owner, values, len(regions.on))
        for values in (None, clear, *(outlines * weight), age)
    )
    gone = now < before * _GHOST * (1 + age / np.maximum(sides, 1)) ** _AGEING
    return gone & (free >= _LEAST_OUTLINE) & (free > _OPEN * sides)


@jit
def _distances(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        y, u, v = a[0, i] - b[0, i], a[1, i] - b[1, i], a[2, i] - b[2, i]
        out[i] = np.sqrt(y * y + CHROMA * CHROMA * (u * u + v * v))
