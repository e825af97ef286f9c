"""Tells shadows and patches of light from objects, by what they do to the background's texture.

Light leaves the slopes of log luma as they were, and an object replaces them. So among changed
cells of one darkening and one tint, the mean agreement of those slopes with the background's
estimates the share that are only shadow. The table of these shares is learned from the footage,
and then speaks for cells that have no texture of their own. On plain ground a soft shadow is known
instead by having no outline.
"""

import numpy as np

from ranksplit.support.jit import jit
from ranksplit.video.evidence import Evidence
from ranksplit.video.grid import Grid
from ranksplit.video.regions import Regions

_DEPTHS = 20  # Steps of darkening, from twice as bright to a sixth as bright.
_TINTS = (np.float32(3), np.float32(7))  # Grey levels of chroma that part three kinds of tint.
_MEMORY = 0.995  # Votes last for about 200 frames with objects in them.
# In colour footage, an untinted darkening of up to a third starts as a shadow.
_PRIOR, _PRIOR_VOTES = 0.4 * np.isin(np.arange(3 * _DEPTHS), range(5, 9)), 20.0
_COLOURFUL = 2  # Footage whose U and V never stray further than this is grey.
# The agreement at which shadow and object are as likely, for each kind of tint. Noise keeps that of
# a deep shadow far below one, whereas tinted light is rare enough to need better proof.
_SHADOW = np.repeat([0.15, 0.22, 0.5], _DEPTHS)
_STEEPNESS, _LEAST = 4.0, -0.5  # A shadow's score stays mild, so that an object can enclose it.
_FLAT, _ROUGH = np.float32(0.05), np.float32(35)  # Shadow is smooth, to this share of the luma.
_FAINT, _CLEAR = np.float32(0.015), np.float32(0.05)  # Slopes of log luma, for each cell.
_KEPT, _KEPT_VOTES = 0.55, 5.0  # The share of texture that light keeps, and the margin of proof.
_SMOOTH, _ROUGHEST = np.float32(3), np.float32(2)  # Of soft shade: in noise, and in grey levels.
_CONTACT = 1.5  # Of a region's width. An object may merge with the background at a few cells.
_DEEPEST = 13  # The kind that is untinted and a little under half as bright.
_LIFT = np.float32(4)  # Added to luma before dividing by it.


def only_light(agreed: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Whether regions, by the sums of their agreement, keep the background's texture."""
    return agreed > _KEPT * votes + _KEPT_VOTES


class Shadows:
    """What shadows look like in one scene."""

    def __init__(self, grid: Grid, grey: bool) -> None:
        self.grid, self._grey, self._colour = grid, grey, False
        self._votes = np.zeros((2, 3 * _DEPTHS))

    def agreement(self, x: np.ndarray, background: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` with each cell's weighted agreement, and the weight: how textured it is."""
        _agreement(x[0], background[0], self.grid.width, out[0], out[1])

    def discount(
        self,
        x: np.ndarray,
        background: np.ndarray,
        agreement: np.ndarray,
        seen: Evidence,
        changed: np.ndarray,
        resting: np.ndarray,
        score: np.ndarray,
    ) -> None:
        """Learn from the inside of `changed`, and lower the `score` of cells like shadow.

        `resting` cells have no vote, or one chance likeness would be counted frame after frame.
        """
        grid = self.grid
        kinds = np.empty(grid.cells, np.uint8)
        _kinds(x, background, kinds)
        inner = np.flatnonzero(~grid.widen(~changed, 2) & ~resting)
        self._votes *= _MEMORY
        for votes, plane in zip(self._votes, agreement, strict=True):
            votes += np.bincount(kinds[inner], plane[inner], len(votes))
        self._colour = self._colour or (not self._grey and bool(np.abs(x[1:]).max() > _COLOURFUL))
        prior = self._colour * _PRIOR * _PRIOR_VOTES
        shares = (self._votes[0] + prior) / (self._votes[1] + _PRIOR_VOTES)
        limits = np.maximum(_STEEPNESS * (1 - shares / _SHADOW), _LEAST).astype(np.float32)
        _limit(limits, kinds, seen.measures[4], x[0], score)
        if self._colour:  # Without colour, a faint object would pass for shade.
            smooth = seen.measures[4] < np.minimum(_SMOOTH * seen.noise[4], _ROUGHEST)
            score[self._fading(changed & smooth & (kinds < _DEEPEST), changed)] = _LEAST

    def _fading(self, shade: np.ndarray, changed: np.ndarray) -> np.ndarray:
        """The parts of `shade` that run into the background along much of their border."""
        regions = Regions(shade.reshape(self.grid.shape))
        fringe = np.flatnonzero(shade & self.grid.widen(~changed))
        contact = np.bincount(regions.at(fringe), minlength=len(regions.on))
        return regions.paint(contact > _CONTACT * np.sqrt(regions.area))


@jit
def _agreement(
    x: np.ndarray, b: np.ndarray, width: int, agreed: np.ndarray, weights: np.ndarray
) -> None:
    a, d = np.uint64(1), np.uint64(width)
    for n in range(len(x) - 2 * width):
        i = np.uint64(n) + d
        x_level = abs(x[i - a] + x[i + a] + x[i - d] + x[i + d]) / np.float32(2) + _LIFT + _LIFT
        b_level = abs(b[i - a] + b[i + a] + b[i - d] + b[i + d]) / np.float32(2) + _LIFT + _LIFT
        x_across, x_down = (x[i + a] - x[i - a]) / x_level, (x[i + d] - x[i - d]) / x_level
        b_across, b_down = (b[i + a] - b[i - a]) / b_level, (b[i + d] - b[i - d]) / b_level
        known = b_across * b_across + b_down * b_down
        weight = known / (known + _CLEAR * _CLEAR) * np.float32(known > _FAINT * _FAINT)
        both = known + x_across * x_across + x_down * x_down + np.float32(1e-9)
        agreed[i] = np.float32(2) * weight * (x_across * b_across + x_down * b_down) / both
        weights[i] = weight


@jit
def _kinds(x: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    zero = np.float32(0)
    for i in range(len(out)):
        seen, known = max(x[0, i], zero) + _LIFT, max(b[0, i], zero) + _LIFT
        depth = np.float32(5) + np.float32(_DEPTHS) * (known - seen) / (known + seen)
        gain = min(seen / known, np.float32(1))
        u, v = x[1, i] - gain * b[1, i], x[2, i] - gain * b[2, i]
        tint = np.sqrt(u * u + v * v)
        tints = np.float32(tint > _TINTS[0]) + np.float32(tint > _TINTS[1])
        out[i] = min(max(depth, zero), np.float32(_DEPTHS - 1)) + np.float32(_DEPTHS) * tints


@jit
def _limit(
    limits: np.ndarray, kinds: np.ndarray, texture: np.ndarray, luma: np.ndarray, score: np.ndarray
) -> None:
    for i in range(len(score)):
        if score[i] > _LEAST:
            rough = max(texture[i] / (abs(luma[i]) + np.float32(10)) - _FLAT, np.float32(0))
            score[i] = min(score[i], limits[kinds[i]] + _ROUGH * rough)
