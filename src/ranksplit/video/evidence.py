"""How far each cell is from the background, measured against that cell's own noise.

Five measures are taken: luma and chroma at the cell, the same averaged over its neighbourhood
(where ripples cancel and objects do not), and the change of texture. Each cell learns the usual
size of each measure.
"""

from typing import NamedTuple

import numpy as np

from ranksplit.support.jit import jit
from ranksplit.video.grid import Grid

THRESHOLD = 5.0
# Grey levels that each measure is allowed in the quietest footage, for the sake of compression.
_FLOORS = np.array([1.5, 1.0, 0.7, 0.6, 1.5], np.float32)
_FIRST_NOISE = np.array([1.8, 0.9, 0.9, 0.55, 1.8], np.float32)  # That of an ordinary camera.
_NOISE_SHARE = np.float32(0.7)  # Of a measure's mean size, which is its unit.
_LIGHT_SHARE = np.float32(0.02)  # Of the luma: flicker that the background does not follow.
_EDGE_SHARE = np.float32(0.05)  # Of the slope: edges tremble.
# Noise units beyond which a residual teaches no more, in case it is an object that was missed.
_PLATE_CLIP, _NOISE_CLIP = np.float32(3), np.float32(2.5)
_PLATE_FLOOR = np.float32(2.5)  # Grey levels added to the noise for the first of those.
_NOISE_RATE = np.float32(0.01)
_LEAST_NOISE = np.float32(1e-3)  # None at all would decay into denormal numbers, which are slow.
_DOUBTED = 8  # The frames that a cell's noise counts for once it has proved wrong.
_SAMPLES = 512
_CLEAR_RANGE, _DULLEST = 150.0, 0.35  # A clear day's range of luma, and the least share of it.
_RANGE_MEMORY = 0.99  # So that the range of one object holds until the next comes.
_RESTLESS = 1.2  # Grey levels of wide noise at which a dull scene is no longer a quiet one.
_HALO = np.float32(0.15)  # Under this share of the contrast nearby, a change is a blurred edge.
_OUTLINE = np.float32(0.22)  # The same for the outline that is reported,
_SPARE = np.float32(1.5)  # which must also clear this much of the cell's noise.
_MOST, _LEAST = np.float32(1.5), np.float32(-1)  # A match proves less, as it may be camouflage.
_STRONG = np.float32(0.7)  # The score, as a share of the most, at 2.4 times the threshold.
_LINK, _EDGE = np.float32(0.9), np.float32(12)  # A full link, and the step that halves it.
CHROMA = np.float32(2)  # A step in U or V is as plain to see as twice that step in Y.


class Evidence(NamedTuple):
    """Flat planes. Scores are positive for an object and negative for the background."""

    change: np.ndarray  # A score that includes faint fringes.
    outline: np.ndarray  # A score that leaves them out.
    strength: np.ndarray  # Zero unless the cell is well beyond the threshold.
    distance: np.ndarray  # In colour, averaged over the nearest cells.
    contrast: np.ndarray  # The largest such distance nearby.
    links: np.ndarray  # For `Grid.spread`.
    measures: np.ndarray  # The five measures, in grey levels.
    noise: np.ndarray  # Their usual sizes.


class Noise:
    """The usual size of each measure at each cell.

    `vividness` scales every fixed allowance, so that faint objects are found in quiet fog.
    """

    def __init__(self, grid: Grid, threshold: float) -> None:
        self.grid, self.threshold = grid, np.float32(threshold)
        self.vividness = np.float32(1)
        self.own = grid.planes(5) + _FIRST_NOISE[:, None]
        self.pooled = self.own.copy()
        self._sample, self._range = grid.sample(_SAMPLES), 0.0
        self._seen = grid.planes(1)[0]

    def refresh(self, x: np.ndarray) -> None:
        """Derive the noise that each cell is allowed, and the vividness of a recent frame."""
        # A cell is allowed its neighbours' noise as well, since waves and leaves move about.
        np.maximum(self.own, self.grid.blur(self.grid.blur(self.own), 3), out=self.pooled)
        luma, wide = np.sort([x[0, self._sample], self.own[2, self._sample]])
        spare = len(luma) // 50
        self._range = max(float(luma[-1 - spare] - luma[spare]), _RANGE_MEMORY * self._range)
        shares = self._range / _CLEAR_RANGE, wide[len(wide) // 2] / _RESTLESS, _DULLEST
        self.vividness = np.float32(min(max(shares), 1))

    def weigh(self, x: np.ndarray, background: np.ndarray, slopes: np.ndarray) -> Evidence:
        """Compare a frame with its background, whose slopes across and down are given."""
        grid = self.grid
        fine, measures = np.empty((2, 5, grid.cells), np.float32)
        links, (change, outline, strength) = grid.planes(2), np.empty_like(x)
        _differences(x, background, grid.blur(x[0]), grid.blur(background[0]), fine)
        for offset, out in zip((1, grid.width), links, strict=True):
            _links(x, background, offset, self.vividness, out)
        near = grid.blur(fine)
        contrast, measures[4] = grid.widen(near[4], 2), near[3]
        _sizes(fine, measures[:2])
        _sizes(grid.blur(near[:3], 2), measures[2:4])
        change[:] = 0
        _scores(
            measures, self.pooled, background[0], slopes, self.threshold, self.vividness, change
        )
        _bound(fine[4], self.pooled[0], contrast, change, outline, strength)
        return Evidence(change, outline, strength, near[4], contrast, links, measures, self.pooled)

    def learn(self, evidence: Evidence, free: np.ndarray, frames: int) -> None:
        """Learn from the cells where `free` is one: a plain mean at first, then a running one."""
        self._seen += free
        rate = np.maximum(1 / (self._seen + 1), frames * _NOISE_RATE) * free
        step = _NOISE_CLIP * _NOISE_SHARE * self.pooled
        step += _NOISE_CLIP * self.vividness * _FLOORS[:, None]
        np.minimum(step, evidence.measures, out=step)
        step += _LEAST_NOISE
        step -= self.own
        step *= rate
        self.own += step

    def doubt(self, where: np.ndarray) -> None:
        """Learn quickly again at these cells."""
        self._seen[where] = np.minimum(self._seen[where], _DOUBTED)

    def bounded(self, x: np.ndarray, expected: np.ndarray, free: np.ndarray) -> np.ndarray:
        """The residual, clipped to a few noise units, and zero where a cell is not free."""
        most = (_PLATE_CLIP * _NOISE_SHARE * self.pooled[0] + _PLATE_CLIP * _PLATE_FLOOR) * free
        out = x - expected
        return np.maximum(np.minimum(out, most, out=out), -most, out=out)


@jit
def _differences(
    x: np.ndarray, b: np.ndarray, x_near: np.ndarray, b_near: np.ndarray, out: np.ndarray
) -> None:
    """Rows of `out`: luma, two chroma, texture, and the distance in colour."""
    lift, zero, half, one = np.float32(4), np.float32(0), np.float32(0.5), np.float32(1)
    for i in range(len(x_near)):
        gain = (x_near[i] + lift) / (max(b_near[i], zero) + lift)
        gain = min(max(gain, np.float32(0.3)), np.float32(2))
        # Shade drains colour, but not in proportion.
        drained = half + half * min(max(gain, half), one)
        y, u, v = x[0, i] - b[0, i], x[1, i] - b[1, i], x[2, i] - b[2, i]
        texture = abs(x[0, i] + lift - gain * (b[0, i] + lift))
        out[1, i], out[2, i] = x[1, i] - drained * b[1, i], x[2, i] - drained * b[2, i]
        out[0, i], out[3, i] = y, texture
        out[4, i] = np.sqrt(y * y + CHROMA * CHROMA * (u * u + v * v))


@jit
def _links(
    x: np.ndarray, b: np.ndarray, offset: int, vividness: np.float32, out: np.ndarray
) -> None:
    """An object's outline is an edge both in the frame and in its residual."""
    for n in range(len(out) - offset):
        i, j = np.uint64(n), np.uint64(n) + np.uint64(offset)
        y, u, v = x[0, j] - x[0, i], x[1, j] - x[1, i], x[2, j] - x[2, i]
        seen = abs(y) + CHROMA * (abs(u) + abs(v))
        y, u, v = y - b[0, j] + b[0, i], u - b[1, j] + b[1, i], v - b[2, j] + b[2, i]
        edge = min(seen, abs(y) + CHROMA * (abs(u) + abs(v))) / (_EDGE * vividness)
        out[i] = _LINK / (np.float32(1) + edge * edge)


@jit
def _sizes(differences: np.ndarray, out: np.ndarray) -> None:
    """The size of a difference in luma, and of one in chroma."""
    for i in range(out.shape[1]):
        u, v = differences[1, i], differences[2, i]
        out[0, i], out[1, i] = abs(differences[0, i]), np.sqrt(u * u + v * v)


@jit
def _scores(
    measures: np.ndarray,
    noise: np.ndarray,
    luma: np.ndarray,
    slopes: np.ndarray,
    threshold: np.float32,
    vividness: np.float32,
    out: np.ndarray,
) -> None:
    """Add the squared measures in noise units, over the squared threshold."""
    for k in range(5):
        lit = _LIGHT_SHARE * _LIGHT_SHARE * vividness * vividness * np.float32(k == 0 or k == 2)
        edged = _EDGE_SHARE * _EDGE_SHARE * np.float32(k == 0 or k == 4)
        floor = _FLOORS[k] * _FLOORS[k] * vividness * vividness
        # An average cannot count for much more than the cell itself, or objects would grow.
        own = k - 2 if k == 2 or k == 3 else k
        for i in range(len(out)):
            size, usual = min(measures[k, i], np.float32(1.5) * measures[own, i]), noise[k, i]
            variance = _NOISE_SHARE * _NOISE_SHARE * usual * usual + lit * luma[i] * luma[i]
            variance += floor + edged * (slopes[0, i] * slopes[0, i] + slopes[1, i] * slopes[1, i])
            out[i] += size * size / (variance * threshold * threshold)


@jit
def _bound(
    distance: np.ndarray,
    noise: np.ndarray,
    contrast: np.ndarray,
    change: np.ndarray,
    outline: np.ndarray,
    strength: np.ndarray,
) -> None:
    """Turn each squared ratio q into the bounded score (q - 1) / (q + 1)."""
    one = np.float32(1)
    for i in range(len(change)):
        peak = contrast[i] + np.float32(0.1)
        loose = (distance[i] + np.float32(0.5)) / (_HALO * peak)
        tight = max(distance[i] - _SPARE * noise[i], np.float32(0)) / (_OUTLINE * peak)
        loose, tight = loose * loose, tight * tight
        loose, tight = min(change[i], loose * loose), min(change[i], tight * tight)
        loose, tight = (loose - one) / (loose + one), (tight - one) / (tight + one)
        change[i], outline[i] = max(_MOST * loose, _LEAST), max(_MOST * tight, _LEAST)
        strength[i] = max(loose - _STRONG, np.float32(0)) / (one - _STRONG)
