"""Tells an object that has stopped from the place that one has left.

Both are still, and both differ from the background. But the outline of a stopped object is in the
frame, and that of a ghost is in the background.
"""

import numpy as np

from ranksplit.video.grid import Grid
from ranksplit.video.regions import Regions

_STILL_CHECKS = 2
_RESTLESS_CHECKS = 20  # After these, a region is judged even if it moves, as water does.
_LEAST_OUTLINE = 6  # Cell sides.
# The outline in the frame over that in the background, under which a region is a ghost: at first,
# and once it has been seen for far longer than the background that it hides.
_FRESH, _STALE = 0.7, 1.2
_COLOUR = np.array([1, 2, 2], np.float32)


class Ghosts:
    """Follows how long each changed cell has been still."""

    def __init__(self, grid: Grid, x: np.ndarray) -> None:
        self.grid, self._last = grid, x
        self._still, self._held = np.zeros((2, grid.cells), np.int32)
        self._steps = np.array([[1], [-1], [grid.width], [-grid.width]])

    def find(
        self,
        x: np.ndarray,
        background: np.ndarray,
        changed: np.ndarray,
        noise: np.ndarray,
        seen: np.ndarray,
    ) -> np.ndarray | None:
        """The mask of cells that should become background now, if there are any."""
        grid, last = self.grid, self._last
        self._last, self._held = x, (self._held + 1) * changed
        at = np.flatnonzero(changed & grid.inside)
        here = x.take(at, axis=1)
        allowed = np.maximum(_distance(here, background.take(at, axis=1)) / 4, 2 * noise[at] + 3)
        moving = np.zeros(grid.cells, np.float32)
        moving[at] = _distance(here, last.take(at, axis=1)) > allowed
        calm = grid.blur(moving) < 0.4
        self._still = (self._still + 1) * (calm & changed)
        at = at[(self._still[at] >= _STILL_CHECKS) | (self._held[at] >= _RESTLESS_CHECKS)]
        if not len(at):
            return None
        settled = np.zeros(grid.cells, bool)
        settled[at] = True
        regions = Regions(settled.reshape(grid.shape))
        count = len(regions.on)

        beside = at + self._steps
        side, which = np.nonzero(~settled[beside] & grid.inside[beside])
        edge, step = at[which], self._steps[side, 0]
        # Cells on the outline are mixtures, so compare one further in with one further out.
        inner, outer = np.where(settled[edge - step], edge - step, edge), edge + 2 * step
        owner, clear = regions.at(edge), ~changed[outer]
        now, before = (_distance(p.take(inner, 1), p.take(outer, 1)) for p in (x, background))
        weight = clear / (now + before + 4)
        sides = np.bincount(owner, minlength=count)
        age = self._held[edge] / (self._held[edge] + seen[edge] + 10)
        bar = _FRESH + (_STALE - _FRESH) * np.bincount(owner, age, count) / np.maximum(sides, 1)
        free = np.bincount(owner, clear, count)
        gone = np.bincount(owner, now * weight, count) < bar * np.bincount(
            owner, before * weight, count
        )
        gone &= (free >= _LEAST_OUTLINE) & (3 * free > sides)
        if not gone.any():
            return None
        ghosts = regions.paint(gone)
        return ghosts | (grid.widen(grid.widen(ghosts)) & calm & (~settled | ghosts))


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(_COLOUR**2 @ np.square(a - b))
