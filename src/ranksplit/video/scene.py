"""One scene's model at the reduced size: explain a frame, find its objects, learn from the rest."""

from typing import NamedTuple

import numpy as np

from ranksplit.imaging.geometry import Motion
from ranksplit.video.detection import Detector
from ranksplit.video.evidence import THRESHOLD, Evidence, Noise
from ranksplit.video.ghosts import Stillness, ghosts
from ranksplit.video.grid import ZERO, Grid
from ranksplit.video.light import LocalLight
from ranksplit.video.lowrank import Fit, LowRank
from ranksplit.video.regions import Regions
from ranksplit.video.settings import Settings
from ranksplit.video.shadows import only_light
from ranksplit.video.shake import Steadier

LEARNED = 3  # Basis pictures, beside the plate, unless a rank is given.
# After so many frames, learning and the search for ghosts take turns. After the second figure the
# model's means are long enough for each to take every fourth frame only.
_YOUNG, _GROWN = 32, 128
_REFRESH_EVERY = 8  # Frames. What is derived from the plate and the noise changes slowly.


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
        self.grid, self._grey = grid, settings.grey
        self.low_rank = LowRank(grid, plate, learned)
        self._steadier = Steadier(self.low_rank)
        self._light = LocalLight(grid)
        self._noise = Noise(grid, settings.threshold or THRESHOLD)
        self._detector = Detector(grid, self._grey)
        self._stillness = Stillness(grid, plate)
        self._covered = np.zeros(grid.cells, bool)
        self._frames = 0

    def step(
        self,
        cells: np.ndarray,
        *,
        thorough: bool = False,
        learn: bool = True,
        resting: np.ndarray | None = None,
    ) -> View:
        """Take the next frame, as `Grid.shrink` gives it.

        `thorough` is for frames far apart, of which none may be skipped. `resting` says which
        cells are at rest, if the caller knows that better than the frames before can show.
        """
        low_rank, detector = self.low_rank, self._detector
        self._frames += 1
        thorough = thorough or self._frames <= _YOUNG
        x, fit, motion, unseen = self._steadier.align(cells - ZERO, self._covered)
        mixed = low_rank.mix(fit)
        background = self._light.apply(x, mixed, self._covered | unseen, fit.scale)
        if motion:
            np.copyto(x, background, where=unseen)
        # With `grey` the background keeps its colour, but colour is no evidence.
        compared = np.vstack([x[:1], background[1:]]) if self._grey else x
        evidence = self._noise.weigh(compared, background, low_rank.slopes[:2])
        score = detector.detect(compared, background, evidence, self._stillness.resting)

        renewed, learn = None, learn and fit.lit
        every = 1 if thorough else 2 if self._frames <= _GROWN else 4
        if learn and (thorough or self._frames % 2):
            # Strong cells count too, or the last specks of a ghost would stay.
            changed = detector.changed | (evidence.strength > 0)
            if resting is None:
                self._stillness.update(compared, changed, evidence, self._noise.vividness)
                resting = self._stillness.resting
            if not (self._frames + 1) % every:
                renewed = self._stale(x, background, score, changed, resting)
        if renewed is not None:
            at = np.flatnonzero(renewed)
            low_rank.renew(at, x, fit)
            background[:, at] = mixed[:, at] = x[:, at]
            evidence.measures[:, at], detector.changed[at] = 0, False
            if score is not None:
                score[at] = -1
        self._covered = self.grid.widen(detector.changed)
        hidden = self._covered | unseen
        if learn and self._frames > 1 and not self._frames % every:
            self._learn(x, mixed, fit, evidence, ~hidden, every)
        if thorough or not self._frames % _REFRESH_EVERY:
            self._noise.refresh(x)
            low_rank.refresh()
        return View(x, background, score, evidence.contrast, hidden, renewed, motion, fit.gain)

    def _stale(
        self,
        x: np.ndarray,
        background: np.ndarray,
        score: np.ndarray | None,
        changed: np.ndarray,
        resting: np.ndarray,
    ) -> np.ndarray | None:
        """The cells whose plate is wrong: ghosts, and lasting patches of light."""
        grid, checks = self.grid, self._stillness.checks
        resting = resting & changed & grid.inside
        if not resting.any():
            return None
        regions = Regions(resting.reshape(grid.shape))
        gone = ghosts(grid, x, background, changed, regions, checks, self.low_rank.settled)
        lit = only_light(*regions.totals(self._detector.agreement, regions.on))
        if not (gone.any() or lit.any()):
            return None
        stale = regions.paint(gone)
        fringe = ~changed | (checks > 0) & ~resting
        stale |= grid.widen(stale, 2) & fringe
        stale |= regions.paint(lit) & (True if score is None else ~grid.widen(score > 0))
        return grid.pad(grid.crop(stale)) if stale.any() else None

    def _learn(
        self,
        x: np.ndarray,
        mixed: np.ndarray,
        fit: Fit,
        evidence: Evidence,
        free: np.ndarray,
        frames: int,
    ) -> None:
        """Learn from the `free` cells, as much as from so many `frames`."""
        restless = self._stillness.restless
        if restless.any():
            restless = self.grid.widen(restless)
            self._noise.doubt(restless)
            free = free | restless
        weights = free.astype(np.float32)
        self.low_rank.learn(fit, self._noise.bounded(x, mixed, weights), weights, frames)
        self._noise.learn(evidence, weights, frames)
