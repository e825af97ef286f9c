"""One scene's model at the reduced size: explain a frame, find its objects, learn from the rest."""

from typing import NamedTuple

import numpy as np

from ranksplit.imaging.registration import Motion, Reference, outside, warp
from ranksplit.video.evidence import THRESHOLD, Evidence, Noise
from ranksplit.video.ghosts import Stillness, ghosts
from ranksplit.video.grid import ZERO, Grid
from ranksplit.video.lowrank import Fit, LowRank
from ranksplit.video.regions import Regions
from ranksplit.video.settings import Settings
from ranksplit.video.shadows import Shadows, only_light

LEARNED = 3  # Basis pictures, beside the plate, unless a rank is given.
_YOUNG = 32  # For so many frames the model learns from every one, and then from every second.
_PERSISTENCE = np.float32(0.2)  # Added to the score of cells that had changed a frame ago.
_CHANGE_LEVEL = 0.0
_OBJECT_LEVEL = np.float32(0.25)
_LEAST_STRENGTH, _STRONG_SHARE = 3.0, 0.1  # Of a region: in cells, and as a share of its area.
_OWN = np.float32(0.3)
_RELEARN = 8
_CERTAIN = np.float32(0.15)
_HOLE = 0.3  # Holes under this share of a region are camouflage.
_SUSPECT = 0.18
_PATCHES, _REFERENCE_AGE = 60, 128
_LEAST_SHIFT = 0.3  # Cells. The low-rank part follows smaller shifts by itself.


class View(NamedTuple):
    """What the model made of one frame. Planes are in the plate's position, not the frame's."""

    x: np.ndarray
    background: np.ndarray
    score: np.ndarray | None  # Positive on objects; None if there are none.
    contrast: np.ndarray
    hidden: np.ndarray  # Cells that showed nothing reliable of the background.
    renewed: np.ndarray | None  # Cells whose background was replaced.
    motion: Motion
    gain: float


class Scene:
    """The background of one fixed view, started from a plate of (3, cells)."""

    def __init__(self, grid: Grid, plate: np.ndarray, settings: Settings, learned: int) -> None:
        self.grid, self.frames, self.grey = grid, 0, settings.grey
        self.low_rank = LowRank(grid, plate, learned)
        self.noise = Noise(grid, settings.threshold or THRESHOLD)
        self.shadows = Shadows(grid, not self.grey and bool(plate[1:].std(axis=1).max() > 0.5))
        self._stillness = Stillness(grid, plate)
        self.changed = self.hidden = np.zeros(grid.cells, bool)
        self._sums = grid.planes(3)  # Strength, agreement of texture, and its weight.
        self._reference: Reference | None = None
        self._shaken = self._reference_due = 0

    def step(
        self,
        cells: np.ndarray,
        *,
        thorough: bool = False,
        learn: bool = True,
        resting: np.ndarray | None = None,
    ) -> View:
        """Take the next frame, as `Grid.shrink` gives it. `thorough` is for frames far apart."""
        grid, low_rank = self.grid, self.low_rank
        self.frames += 1
        thorough = thorough or self.frames <= _YOUNG
        x, fit, motion, unseen = self.align(cells - ZERO)
        mixed = low_rank.mix(fit)
        background = low_rank.relight(x, mixed, self.hidden | unseen, fit)
        if motion:
            np.copyto(x, background, where=unseen)
        # With `grey` the background keeps its colour, but colour is no evidence.
        compared = np.vstack([x[:1], background[1:]]) if self.grey else x
        evidence = self.noise.weigh(compared, background, low_rank.slopes[:2])
        score = self._detect(compared, background, evidence)

        renewed = None
        if learn and (thorough or self.frames % 2):
            renewed = self._stale(
                x, background, self.changed | (evidence.strength > 0), score, resting
            )
        if renewed is not None:
            self._renew(renewed, x, background, mixed, fit)
            evidence.measures[:, renewed] = 0
            if score is not None:
                score[renewed] = -1
        self.hidden = grid.widen(self.changed)
        hidden = self.hidden | unseen
        if learn and self.frames > 1 and (thorough or not self.frames % 2):
            self._learn(x, mixed, fit, evidence, ~hidden, 1 if thorough else 2)
        if thorough or not self.frames % 8:
            self.noise.pool(low_rank.vividness())
            low_rank.refresh()
        gain = 1 + float(fit.amounts[0])
        return View(x, background, score, evidence.contrast, hidden, renewed, motion, gain)

    def align(self, x: np.ndarray) -> tuple[np.ndarray, Fit, Motion, np.ndarray]:
        """Fit the frame, after undoing any shake. Registration runs only when there are signs."""
        grid, unseen = self.grid, np.zeros(self.grid.cells, bool)
        if self._shaken:
            self._shaken -= 1
        elif (fit := self.low_rank.fit(x, self.hidden)).slip < _SUSPECT:
            return x, fit, Motion(), unseen
        if self._reference is None or self.frames >= self._reference_due:
            plate = self.low_rank.plate[0].reshape(grid.shape)
            self._reference = Reference(plate, rotation=True, patches=_PATCHES)
            self._reference_due = self.frames + min(4 * self.frames + 1, _REFERENCE_AGE)
        motion = self._reference.estimate(x[0].reshape(grid.shape))
        if motion.largest(grid.shape) < _LEAST_SHIFT:
            motion = Motion()
        else:
            self._shaken = _YOUNG
            for k, plane in enumerate(x.reshape(3, *grid.shape)):
                plane[:] = warp(plane, motion, cubic=k == 0)
            # Against the picture without its margin, which is no part of the scene.
            unseen = grid.pad(outside(grid.crop(unseen).shape, motion))
        return x, self.low_rank.fit(x, self.hidden | unseen), motion, unseen

    def _detect(self, x: np.ndarray, background: np.ndarray, seen: Evidence) -> np.ndarray | None:
        """Set `changed`, which the model must not learn from, and score the objects within it."""
        grid = self.grid
        before = _PERSISTENCE * self.changed.astype(np.float32)
        self.changed = grid.spread(seen.change + before, seen.links) > _CHANGE_LEVEL
        if not self.changed.any():
            return None
        sums = self._sums
        sums[0] = seen.strength
        self.shadows.agreement(x, background, sums[1:])
        candidates, self.changed = self.changed, self._convincing(self.changed, light=True)
        if not self.changed.any():
            return None
        score = seen.outline + before
        self.shadows.discount(
            x, background, sums[1:], seen.measures[4], candidates, self._stillness.resting(), score
        )
        sums[0] *= (score > 0).astype(np.float32)
        score = (
            (1 - _OWN) * grid.spread(score, seen.links) + _OWN * grid.blur(score) - _OBJECT_LEVEL
        )
        objects = self._convincing((score > 0) & self.changed, light=False)
        if not objects.any():
            return None
        # Dropped regions and filled holes take their new side, and no cell is left in doubt.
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

    def _stale(
        self,
        x: np.ndarray,
        background: np.ndarray,
        changed: np.ndarray,
        score: np.ndarray | None,
        resting: np.ndarray | None,
    ) -> np.ndarray | None:
        """The cells whose plate is wrong: ghosts, and lasting patches of light."""
        grid, checks = self.grid, self._stillness.checks
        if resting is None:
            self._stillness.update(x, background, changed, self.noise)
            resting = self._stillness.resting()
        resting = resting & changed
        if not resting.any():
            return None
        stale = ghosts(grid, x, background, changed, resting, checks, self.noise.settled)
        if stale.any():
            # A ghost's fringe goes with it.
            stale |= grid.widen(grid.widen(stale)) & (~changed | (checks > 0) & ~resting)
        regions = Regions(resting.reshape(grid.shape))
        lit = only_light(*regions.totals(self._sums[1:], regions.on))
        if lit.any():
            stale |= regions.paint(lit) & (True if score is None else ~grid.widen(score > 0))
        return stale if stale.any() else None

    def _renew(
        self, where: np.ndarray, x: np.ndarray, background: np.ndarray, mixed: np.ndarray, fit: Fit
    ) -> None:
        at = np.flatnonzero(where)
        self.low_rank.plate[:, at] = x[:, at] / max(1 + fit.amounts[0], 0.1)
        self.low_rank.basis[:, :, at] *= 0.01
        self.noise.settled[at] = 2
        background[:, at] = mixed[:, at] = x[:, at]
        self.changed = self.changed & ~where

    def _learn(
        self,
        x: np.ndarray,
        mixed: np.ndarray,
        fit: Fit,
        evidence: Evidence,
        free: np.ndarray,
        frames: int,
    ) -> None:
        restless = self._stillness.restless()
        if restless.any():
            restless = self.grid.widen(restless)
            free = free | restless
            self.noise.seen[restless] = np.minimum(self.noise.seen[restless], _RELEARN)
        residual = self.noise.bounded(x, mixed, free)
        rate = self.noise.learn(evidence, free, frames)
        self.low_rank.learn(fit, residual)
        plate = self.low_rank.plate
        plate *= 1 + 0.02 * frames * fit.amounts[0]
        residual *= rate
        plate += residual
