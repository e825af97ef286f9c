"""From each cell's evidence to whole regions: what has changed, and which of it is objects."""

import numpy as np

from ranksplit.video.evidence import Evidence
from ranksplit.video.grid import Grid
from ranksplit.video.regions import Regions
from ranksplit.video.shadows import Shadows, only_light

_PERSISTENCE = np.float32(0.2)  # Added to the score of cells that had changed a frame ago.
_OBJECT_LEVEL = np.float32(0.25)  # Midway between the bounds of a score.
_OWN = np.float32(0.3)  # The say of a cell's nearest neighbours, which keeps small objects whole.
_LEAST_STRENGTH, _STRONG_SHARE = 3.0, 0.1  # Of a region: in cells, and as a share of its area.
_HOLE = 0.3  # Holes under this share of a region are camouflage.
_CERTAIN = np.float32(0.15)  # The least score of a cell, either way, once its region is judged.


class Detector:
    """Makes two masks. The model must not learn from `changed`, which includes shadows and fringes.

    Keeping the objects apart from it means that a mistake about a shadow cannot spoil the model.
    """

    def __init__(self, grid: Grid, grey: bool) -> None:
        self.grid, self._shadows = grid, Shadows(grid, grey)
        self.changed = np.zeros(grid.cells, bool)
        self._sums = grid.planes(3)

    @property
    def agreement(self) -> np.ndarray:
        """As `Shadows.agreement` gives it, for the last frame that had any change."""
        return self._sums[1:]

    def detect(
        self, x: np.ndarray, background: np.ndarray, seen: Evidence, resting: np.ndarray
    ) -> np.ndarray | None:
        """Update `changed`, and return a score that is positive on objects, if there are any."""
        grid, strength = self.grid, self._sums[0]
        before = _PERSISTENCE * self.changed.astype(np.float32)
        self.changed = candidates = grid.spread(seen.change + before, seen.links) > 0
        if not candidates.any():
            return None
        strength[:] = seen.strength
        self._shadows.agreement(x, background, self.agreement)
        self.changed = self._convincing(candidates, light=True)
        if not self.changed.any():
            return None

        score = seen.outline + before
        self._shadows.discount(x, background, self.agreement, seen, candidates, resting, score)
        strength *= (score > 0).astype(np.float32)
        score = (1 - _OWN) * grid.spread(score, seen.links) + _OWN * grid.blur(score)
        score -= _OBJECT_LEVEL
        objects = self._convincing((score > 0) & self.changed, light=False)
        if not objects.any():
            return None
        signs = objects.astype(np.float32) * 2 - 1
        return signs * np.maximum(score * signs, _CERTAIN)

    def _convincing(self, mask: np.ndarray, *, light: bool) -> np.ndarray:
        """Keep the regions with a strong core, but mere `light` only if asked, and fill holes."""
        regions = Regions(mask.reshape(self.grid.shape))
        area, around = regions.area, regions.around
        holes = regions.holes() & (area < _HOLE * area[around])
        strength, agreed, votes = regions.totals(self._sums, regions.on | holes)
        textured = only_light(agreed, votes)
        keep = regions.on & (strength > np.maximum(_LEAST_STRENGTH, _STRONG_SHARE * area))
        keep &= light | ~textured
        holes &= keep[around] & ~textured
        return regions.paint(keep | holes | holes[around])
