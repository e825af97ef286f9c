"""Everything at full size: the background's fine detail, and the objects' outlines.

The full-size background is the reduced one, interpolated, times a picture of ratios. The ratios do
not depend on the light, so they are learned from a frame now and then, and the reduced model does
the rest.
"""

import math

import numpy as np

from ranksplit.imaging.warping import warp
from ranksplit.support.jit import jit
from ranksplit.video.frames import BLACK, NO_COLOUR, Frame, frozen
from ranksplit.video.grid import MARGIN, ZERO, Grid
from ranksplit.video.scene import View

_UNIT = np.float32(2048)  # Ratios are uint16, in these parts of one.
_LIFT = np.float32(8)  # Added to both sides of a ratio, to keep it near one in the dark.
_MEMORY = 8  # Frames that the ratios are averaged over.
_WORTH_FILLING = 0.002  # Of the picture.
# The score for a pixel that differs by the full contrast more than its cell.
_SHARPNESS = np.float32(2)


class Detail:
    """The ratios for each plane that is finer than the grid. They are replaced, never altered."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        half = tuple((side + 1) // 2 for side in grid.size)
        shapes = [grid.size] + [half] * 2 * (grid.factor > 2)
        self.ratios = tuple(np.full(shape, _UNIT, np.uint16) for shape in shapes)
        self._seen = np.zeros(grid.cells, np.float32)

    def fill(self, frame: Frame, view: View) -> None:
        """Learn only if the frame shows enough of the background that was unknown or wrong."""
        if view.renewed is not None:
            self._seen[view.renewed] = 0
        if np.count_nonzero((self._seen == 0) & ~view.hidden) > _WORTH_FILLING * self.grid.cells:
            self.learn(frame, view)

    def learn(self, frame: Frame, view: View) -> None:
        """Average in the cells of `frame` that show the background."""
        grid, free = self.grid, ~view.hidden
        if view.renewed is not None:
            self._seen[view.renewed] = 0
        self._seen += free
        rate = (free / np.clip(self._seen, 1, _MEMORY)).reshape(grid.shape)
        ratios = tuple(np.empty_like(old) for old in self.ratios)
        for k, new in enumerate(ratios):
            side = grid.factor // (2 if k else 1)
            plane = frame[k]
            if view.motion:  # As floats, so that one compiled warp serves both sizes.
                plane = warp(plane.astype(np.float32), view.motion.scaled(side)).astype(np.uint8)
            rates = rate[:, MARGIN:].repeat(side, axis=1)
            rows = _stretched(grid, view.x[k] + (NO_COLOUR if k else 0), side)
            _learn(
                frozen(plane), np.float32(0 if k else BLACK), rows, rates, side, self.ratios[k], new
            )
        self.ratios = ratios

    def outline(self, frame: Frame, view: View, mask: np.ndarray) -> slice:
        """Mark the objects in a blank full-size `mask`. Returns the rows that may hold any."""
        if view.score is None:
            return slice(0)
        grid, motion = self.grid, view.motion.scaled(self.grid.factor)
        objects = view.score > 0
        pairs = objects[1:] | objects[:-1]
        pairs[grid.width - 1 :: grid.width] = False  # These would join two rows' ends.
        near = np.flatnonzero(pairs[grid.width :] | pairs[: -grid.width])
        if not len(near):
            return slice(0)
        cells = (view.score, view.x[0], view.background[0], view.contrast, near, grid.width)
        pose = (float(motion.dy), float(motion.dx), float(motion.angle))
        _outline(frozen(frame.y), self.ratios[0], *cells, grid.factor, pose, mask)
        top, low = (int(place) // grid.width - MARGIN for place in (near[0], near[-1]))
        spare = math.ceil(motion.largest(grid.size))
        return slice(max(top * grid.factor - spare, 0), (low + 2) * grid.factor + spare)


def render(grid: Grid, ratios: tuple[np.ndarray, ...], background: np.ndarray) -> Frame:
    """The full-size picture of a reduced background."""
    planes = []
    for k in range(3):
        if k < len(ratios):
            side = grid.factor // (2 if k else 1)
            planes.append(np.empty(ratios[k].shape, np.uint8))
            rows = _stretched(grid, background[k] + (NO_COLOUR if k else 0), side)
            _render(rows, ratios[k], np.float32(0 if k else BLACK), side, planes[k])
        else:
            samples = grid.crop(background[k])[:: 2 // grid.factor, :: 2 // grid.factor]
            planes.append((samples + ZERO[k] + 0.5).clip(0, 255).astype(np.uint8))
    return Frame(*planes)


def _stretched(grid: Grid, plane: np.ndarray, side: int) -> np.ndarray:
    """Interpolate each row of cells to one value a pixel, from half a cell left of the picture."""
    cells = np.maximum(plane, 0) + _LIFT
    pairs = np.empty((*grid.shape, 2), np.float32)
    pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:-1, 1] = cells, cells[1:]
    shares = (np.arange(side, dtype=np.float32) + 0.5 * (side % 2 == 0)) / side
    between = pairs[:, 1:-1] @ np.array([1 - shares, shares])
    return between.reshape(grid.height, -1)


@jit
def _learn(
    plane: np.ndarray,
    black: np.float32,
    rows: np.ndarray,
    rates: np.ndarray,
    side: int,
    old: np.ndarray,
    new: np.ndarray,
) -> None:
    start = np.uint64(side - side // 2)
    for y in range(plane.shape[0]):
        place = (y + 0.5) / side + (MARGIN - 0.5)
        top, cell = int(place), y // side + MARGIN
        share = np.float32(place - top)
        for x in range(plane.shape[1]):
            at = start + np.uint64(x)
            smooth = rows[top, at] + share * (rows[top + 1, at] - rows[top, at])
            ratio = _UNIT * max(np.float32(plane[y, x]) - black + _LIFT, np.float32(0)) / smooth
            was = np.float32(old[y, x])
            new[y, x] = was + rates[cell, x] * (ratio - was) + np.float32(0.5)


@jit
def _render(
    rows: np.ndarray, ratios: np.ndarray, black: np.float32, side: int, out: np.ndarray
) -> None:
    start = np.uint64(side - side // 2)
    for y in range(out.shape[0]):
        place = (y + 0.5) / side + (MARGIN - 0.5)
        top = int(place)
        share = np.float32(place - top)
        for x in range(out.shape[1]):
            at = start + np.uint64(x)
            smooth = rows[top, at] + share * (rows[top + 1, at] - rows[top, at])
            value = smooth * np.float32(ratios[y, x]) / _UNIT + (black - _LIFT + np.float32(0.5))
            out[y, x] = min(max(value, np.float32(0)), np.float32(255))


@jit
def _outline(
    luma: np.ndarray,
    ratios: np.ndarray,
    score: np.ndarray,
    seen: np.ndarray,
    known: np.ndarray,
    contrast: np.ndarray,
    near: np.ndarray,
    across: int,
    side: int,
    pose: tuple[float, float, float],
    mask: np.ndarray,
) -> None:
    """Decide the pixels of the squares between four cell centres whose first cell is in `near`.

    Where the four scores disagree, a pixel gains as it differs more from the background than its
    cells do. Pixels move to where the frame shows them by two shears, which leave no cracks.
    The outermost squares reach to the frame's border, however far it has moved.
    """
    height, width = luma.shape
    part, half = 1 / side, 0.5 * (side > 1)
    for n in range(len(near)):
        a = np.uint64(near[n])
        b, c, d = a + np.uint64(1), a + np.uint64(across), a + np.uint64(across + 1)
        whole = min(min(score[a], score[b]), min(score[c], score[d])) > 0
        gain = _SHARPNESS / (contrast[a] + np.float32(10))
        e, f, g, h = known[a], known[b], known[c], known[d]
        p, q = score[a] - gain * abs(seen[a] - e), score[b] - gain * abs(seen[b] - f)
        r, s = score[c] - gain * abs(seen[c] - g), score[d] - gain * abs(seen[d] - h)
        i, j = near[n] // across, near[n] % across
        top, left = (i - MARGIN) * side + side // 2, (j - MARGIN) * side + side // 2
        y0 = top - height * (i == 0)
        y1 = top + side + height * (near[n] + 2 * across >= len(score))
        x0, x1 = left - width * (j == 0), left + side + width * (j + 2 == across)
        right = int(pose[1] + pose[2] * (top - height / 2) + width + 0.5) - width
        for x in range(max(x0, -right), min(x1, width - right)):
            down = int(pose[0] - pose[2] * (x + right - width / 2) + height + 0.5) - height
            u, plain = (x - left + half) * part, whole | (x < 0) | (x >= width)
            for y in range(max(y0, -down), min(y1, height - down)):
                at, v = (np.uint64(y + down), np.uint64(x + right)), (y - top + half) * part
                if plain | (y < 0) | (y >= height):
                    mask[at] = whole
                    continue
                smooth = (1 - v) * (e + u * (f - e)) + v * (g + u * (h - g)) + _LIFT
                distance = abs(luma[at] - BLACK + _LIFT - smooth * ratios[y, x] / _UNIT)
                mask[at] = (1 - v) * (p + u * (q - p)) + v * (r + u * (s - r)) + gain * distance > 0
