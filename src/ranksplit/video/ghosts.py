"""Tells an object that has stopped from the place that one has left.

Both are still, and both differ from the background. But the outline of a stopped object is in the
frame, and that of a ghost is in the background.
"""

import numpy as np

from ranksplit.video.evidence import Noise
from ranksplit.video.grid import Grid
from ranksplit.video.regions import Regions

_STILL_CHECKS = 2
_LEAST_OUTLINE = 6  # Cell sides.
# A region is a ghost if its outline is weaker in the frame than in the background by this ratio.
# The ratio grows with how long the region has been still, over how long its plate was seen.
_GHOST, _AGEING, _GRACE = 0.7, 0.4, 5
_COLOUR = np.array([1, 4, 4], np.float32)


class Stillness:
    """For how many checks each changed cell has stayed as it was."""

    def __init__(self, grid: Grid, x: np.ndarray) -> None:
        self.grid, self._last = grid, x
        self.checks = np.zeros(grid.cells, np.int32)

    def update(
        self, x: np.ndarray, background: np.ndarray, changed: np.ndarray, noise: Noise
    ) -> np.ndarray:
        """Returns the cells that have come to rest."""
        at = np.flatnonzero(changed)
        here = x.take(at, axis=1)
        allowed = _distance(here, background.take(at, axis=1)) / 4
        allowed = np.maximum(allowed, 2 * noise.pooled[0, at] + 3 * noise.vividness)
        moving = np.zeros(self.grid.cells, np.float32)
        moving[at] = _distance(here, self._last.take(at, axis=1)) > allowed
        self.checks += 1
        self.checks *= (self.grid.blur(moving) < 0.4) & changed
        self._last = x
        return self.checks >= _STILL_CHECKS


def ghosts(
    grid: Grid,
    x: np.ndarray,
    background: np.ndarray,
    changed: np.ndarray,
    resting: np.ndarray,
    checks: np.ndarray,
    settled: np.ndarray,
) -> np.ndarray:
    """The regions of `resting` cells that show the true background."""
    resting = resting & changed & grid.inside
    at = np.flatnonzero(resting)
    if not len(at):
        return resting
    regions = Regions(resting.reshape(grid.shape))
    steps = np.array([[1], [-1], [grid.width], [-grid.width]])
    side, which = np.nonzero((grid.inside & ~resting)[at + steps])
    edge, step = at[which], steps[side, 0]
    # Cells on the outline are mixtures, so compare one further in with one further out.
    inner, outer = np.where(resting[edge - step], edge - step, edge), edge + 2 * step
    now, before = (_distance(p.take(inner, 1), p.take(outer, 1)) for p in (x, background))
    owner, clear = regions.at(edge), ~changed[outer]
    weight = clear / (now + before + 4)
    age = (checks[edge] + _GRACE) / (settled[edge] + _GRACE)
    sides, free, now, before, age = (
        np.bincount(owner, values, len(regions.on))
        for values in (None, clear, now * weight, before * weight, age)
    )
    gone = now < before * _GHOST * (1 + age / np.maximum(sides, 1)) ** _AGEING
    return regions.paint(gone & (free >= _LEAST_OUTLINE) & (3 * free > sides))


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(_COLOUR @ np.square(a - b))
