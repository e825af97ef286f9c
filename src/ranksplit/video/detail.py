"""Everything at full size: the background's fine detail, and the objects' outlines.

The full-size background is the reduced one, interpolated, times a picture of ratios. The ratios do
not depend on the light, so they are learned from a frame now and then, and the reduced model does
the rest.
"""

import numpy as np

from ranksplit.imaging.registration import warp
from ranksplit.support.jit import jit
from ranksplit.video.frames import BLACK, NO_COLOUR, Frame, frozen
from ranksplit.video.grid import MARGIN, ZERO, Grid
from ranksplit.video.scene import View

_UNIT = np.float32(2048)  # Ratios are uint16, in these parts of one.
_LIFT = np.float32(8)  # Added to both sides of a ratio, to keep it near one in the dark.
_MEMORY = 8  # Frames that the ratios are averaged over.
_WORTH_FILLING = 0.002  # Of the picture.
_SHARPNESS = np.float32(
    2
)  # Score for a pixel that differs by the full contrast more than its cell.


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

    def outline(self, frame: Frame, view: View, score: np.ndarray, mask: np.ndarray) -> slice:
        """Mark the objects in a blank full-size `mask`. Returns the rows that may hold any."""
        grid = self.grid
        cells = np.array(
            [score, view.background[0], np.abs(view.x[0] - view.background[0]), view.contrast]
        ).reshape(4, *grid.shape)
        back = view.motion.inverse()
        if view.motion:
            for plane in cells:
                plane[:] = warp(plane, back)
        near = np.flatnonzero(grid.widen(cells[0].reshape(-1) > 0))
        pose = np.array(back.scaled(grid.factor))
        _outline(frozen(frame.y), self.ratios[0], cells, near, grid.factor, pose, mask)
        top, low = (near[[0, -1]] if len(near) else np.zeros(2, int)) // grid.width - MARGIN
        start = min(max(top * grid.factor, 0), grid.size[0] - 1)
        return slice(start, max((low + 2) * grid.factor, start + 1))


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
    """Interpolate each row of cells to one value a pixel."""
    out = np.empty((grid.height, (grid.width - MARGIN - 1) * side), np.float32)
    place = (np.arange(out.shape[1], dtype=np.float32) + 0.5) / side + (MARGIN - 0.5)
    left = place.astype(np.uint32)
    _stretch(plane.reshape(grid.shape), left, (place - left).astype(np.float32), out)
    return out


@jit
def _stretch(cells: np.ndarray, left: np.ndarray, share: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for x in range(out.shape[1]):
            a, b = cells[i, left[x]], cells[i, np.uint64(left[x]) + np.uint64(1)]
            out[i, x] = max(a + share[x] * (b - a), np.float32(0)) + _LIFT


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
    for y in range(plane.shape[0]):
        place = (y + 0.5) / side + (MARGIN - 0.5)
        top, cell = int(place), y // side + MARGIN
        share = np.float32(place - top)
        for x in range(plane.shape[1]):
            smooth = rows[top, x] + share * (rows[top + 1, x] - rows[top, x])
            ratio = _UNIT * max(np.float32(plane[y, x]) - black + _LIFT, np.float32(0)) / smooth
            was = np.float32(old[y, x])
            new[y, x] = was + rates[cell, x] * (ratio - was) + np.float32(0.5)


@jit
def _render(
    rows: np.ndarray, ratios: np.ndarray, black: np.float32, side: int, out: np.ndarray
) -> None:
    for y in range(out.shape[0]):
        place = (y + 0.5) / side + (MARGIN - 0.5)
        top = int(place)
        share = np.float32(place - top)
        for x in range(out.shape[1]):
            smooth = rows[top, x] + share * (rows[top + 1, x] - rows[top, x])
            value = smooth * np.float32(ratios[y, x]) / _UNIT + (black - _LIFT + np.float32(0.5))
            out[y, x] = min(max(value, np.float32(0)), np.float32(255))


@jit
def _outline(
    luma: np.ndarray,
    ratios: np.ndarray,
    cells: np.ndarray,
    near: np.ndarray,
    side: int,
    pose: np.ndarray,
    mask: np.ndarray,
) -> None:
    """Decide the pixels of each square between four cell centres that is `near` an object.

    `cells` holds the score, the background, the distance from it and the contrast. Where the four
    scores disagree, a pixel gains as it differs more from the background than its cells do.
    """
    height, width = luma.shape
    for place in near:
        i = place // cells.shape[2]
        j = place - i * cells.shape[2]
        top, left = (i - MARGIN) * side + side // 2, (j - MARGIN) * side + side // 2
        if top >= height or left >= width or i + 1 == cells.shape[1]:
            continue
        a, b, c, d = cells[0, i, j], cells[0, i, j + 1], cells[0, i + 1, j], cells[0, i + 1, j + 1]
        if max(max(a, b), max(c, d)) <= 0:
            continue
        whole = min(min(a, b), min(c, d)) > 0
        gain = _SHARPNESS / (cells[3, i, j] + 10)
        down = int(pose[0] - pose[2] * (left - width / 2) + height + 0.5) - height
        across = int(pose[1] + pose[2] * (top - height / 2) + width + 0.5) - width
        for y in range(max(top, 0), min(top + side, height)):
            v = (y - top + 0.5 * (side > 1)) / side
            for x in range(max(left, 0), min(left + side, width)):
                if whole:
                    mask[y, x] = True
                    continue
                u = (x - left + 0.5 * (side > 1)) / side
                p, q, r, s = (1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u
                smooth = p * cells[1, i, j] + q * cells[1, i, j + 1] + _LIFT
                smooth += r * cells[1, i + 1, j] + s * cells[1, i + 1, j + 1]
                usual = p * cells[2, i, j] + q * cells[2, i, j + 1]
                usual += r * cells[2, i + 1, j] + s * cells[2, i + 1, j + 1]
                ratio = ratios[
                    min(max(y + down, 0), height - 1), min(max(x + across, 0), width - 1)
                ]
                distance = abs(luma[y, x] - BLACK + _LIFT - smooth * ratio / _UNIT)
                mask[y, x] = p * a + q * b + r * c + s * d + gain * (distance - usual) > 0
