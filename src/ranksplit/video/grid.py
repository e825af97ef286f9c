"""The reduced size at which a scene is modelled, and the filters that work at that size.

A plane of cells is a flat float32 array, row after row, with a margin that repeats the picture's
edge. A cell's neighbours are then at fixed offsets, and every filter is one long loop.
"""

import math

import numpy as np

from ranksplit.support.jit import jit
from ranksplit.video.frames import BLACK, NO_COLOUR, Frame, frozen

MARGIN = 2
_MOST_CELLS = 60_000  # 1080p becomes 320 x 180, where a distant person is still several cells.
_FULL_EFFORT_CELLS = 36_000
_UNREDUCED = 20_000  # Pictures of no more pixels are modelled as they are.
_RECYCLED_BYTES = 31 << 20  # Just under the most to which glibc will raise its threshold.
ZERO = np.array([[BLACK], [NO_COLOUR], [NO_COLOUR]], np.float32)


class Grid:
    """Square cells of `factor` pixels a side that cover pictures of shape `size`."""

    def __init__(self, size: tuple[int, ...]) -> None:
        _recycle_freed_memory()
        self.size = size
        pixels = size[0] * size[1]
        # Even, so that a cell holds whole chroma samples.
        even = 2 * math.ceil(math.sqrt(pixels / _MOST_CELLS) / 2)
        self.factor = 1 if pixels <= _UNREDUCED else even
        self.height, self.width = (-(-side // self.factor) + 2 * MARGIN for side in size)
        self.shape, self.cells = (self.height, self.width), self.height * self.width
        # Large grids take this share of the usual number of sample frames, to take no longer.
        self.effort = min(_FULL_EFFORT_CELLS / self.cells, 1)
        self._nearest = [np.pad(np.arange(n - 2 * MARGIN), MARGIN, mode="edge") for n in self.shape]
        self.inside = np.zeros(self.cells, bool)
        self.crop(self.inside)[:] = True

    def planes(self, count: int) -> np.ndarray:
        """`count` planes of zeros."""
        return np.zeros((count, self.cells), np.float32)

    def sample(self, count: int) -> np.ndarray:
        """The positions of so many scattered cells, the same at every call."""
        inside = np.flatnonzero(self.inside)
        return np.sort(np.random.default_rng(0).choice(inside, min(count, len(inside)), False))

    def crop(self, plane: np.ndarray) -> np.ndarray:
        """A two-dimensional view of a plane without its margin."""
        return plane.reshape(self.shape)[MARGIN:-MARGIN, MARGIN:-MARGIN]

    def pad(self, picture: np.ndarray) -> np.ndarray:
        """The flat plane of which `picture` is the crop."""
        rows, columns = self._nearest
        return picture.take(rows, axis=0).take(columns, axis=1).reshape(-1)

    def shrink(self, frame: Frame) -> np.ndarray:
        """The mean Y, U and V of each cell, as (3, cells) of uint8."""
        out = np.empty((3, *self.shape), np.uint8)
        line = np.empty((self.width + 1) * self.factor, np.uint16)
        boxes = np.empty(self.width * self.factor, np.uint32)
        _shrink(frozen(frame.y), self.factor, line, boxes, out[0])
        for plane, cells in zip(frame[1:], out[1:], strict=True):
            if self.factor == 1:
                plane = plane.repeat(2, axis=0).repeat(2, axis=1)[: self.size[0], : self.size[1]]
            side = max(self.factor // 2, 1)
            _shrink(frozen(plane), side, line[: (self.width + 1) * side], boxes, cells)
        return out.reshape(3, -1)

    def blur(self, planes: np.ndarray, step: int = 1) -> np.ndarray:
        """Filter each plane with (1 2 1) / 4 both ways, the taps `step` cells apart."""
        out = np.empty_like(planes)
        _blur(planes.reshape(-1), step, step * self.width, out.reshape(-1))
        return out

    def widen(self, plane: np.ndarray, reach: int = 1) -> np.ndarray:
        """The maximum of a mask, or of sizes, within `reach` (1 or 2) cells of each cell."""
        zeros = np.zeros(reach * (self.width + 1), plane.dtype)
        plane = np.concatenate([zeros, plane, zeros])
        for offset in (1, self.width, 1, self.width, 2, 2 * self.width)[: 2 * reach + 2]:
            plane = np.maximum(plane[offset:], plane[:-offset])
        return plane

    def spread(self, plane: np.ndarray, links: np.ndarray) -> np.ndarray:
        """Average over about 15 x 15 cells, but not across edges.

        `links` (2, cells) holds, from 0 to 1, how well each cell is joined to the one on its right
        and the one below. Passes reach 1, 2 and 4 cells, each by the product of the links between.
        """
        spare, out = np.empty((2, self.cells), np.float32)
        for reach in (1, 2, 4):
            longer = np.empty_like(links)
            _diffuse(plane, links[0], reach, spare, longer[0])
            _diffuse(spare, links[1], reach * self.width, out, longer[1])
            plane, links = out, longer
        return self.blur(plane)


def _recycle_freed_memory() -> None:
    """Spare each frame's temporary planes the page faults that would double its time.

    glibc hands freed memory back to the system once it exceeds twice the largest block freed so
    far (mallopt(3), M_MMAP_THRESHOLD). This block is never touched, so it costs nothing.
    """
    np.empty(_RECYCLED_BYTES, np.uint8)


@jit
def _shrink(
    plane: np.ndarray, factor: int, line: np.ndarray, boxes: np.ndarray, out: np.ndarray
) -> None:
    """`line` sums a cell's rows. Summing it at every pixel is quicker than at every cell."""
    height, width = plane.shape
    start, step = np.uint64(MARGIN * factor), np.uint64(factor)
    share = np.float32(1 / (factor * factor))
    for i in range(out.shape[0]):
        for x in range(len(line)):
            line[x] = 0
        for x in range(out.shape[1] * factor):
            boxes[x] = 0
        for k in range(factor):
            row = min(max((i - MARGIN) * factor + k, 0), height - 1)
            for x in range(width):
                line[start + np.uint64(x)] += plane[row, x]
        for x in range(MARGIN * factor):
            line[x] = line[start]
        for x in range(MARGIN * factor + width, len(line)):
            line[x] = line[MARGIN * factor + width - 1]
        for k in range(factor):
            for x in range(out.shape[1] * factor):
                boxes[x] += line[np.uint64(x + k)]
        for j in range(out.shape[1]):
            out[i, j] = np.float32(boxes[np.uint64(j) * step]) * share + np.float32(0.5)


@jit
def _blur(plane: np.ndarray, across: int, down: int, out: np.ndarray) -> None:
    edge = min(across + down, len(plane))
    for n in range(edge):
        out[n], out[len(plane) - 1 - n] = plane[n], plane[len(plane) - 1 - n]
    a, d, two = np.uint64(across), np.uint64(down), np.float32(2)
    for n in range(len(plane) - 2 * edge):
        top = np.uint64(n) + a
        i = top + d
        low = i + d
        left = plane[top - a] + two * plane[i - a] + plane[low - a]
        middle = plane[top] + two * plane[i] + plane[low]
        right = plane[top + a] + two * plane[i + a] + plane[low + a]
        out[i] = (left + two * middle + right) * np.float32(1 / 16)


@jit
def _diffuse(
    plane: np.ndarray, links: np.ndarray, offset: int, out: np.ndarray, longer: np.ndarray
) -> None:
    """One pass along one axis. `longer` gets the links of a pass that reaches twice as far."""
    d = np.uint64(offset)
    for n in range(offset):
        last = len(plane) - 1 - n
        out[n], out[last], longer[n], longer[last] = plane[n], plane[last], 0, 0
    for n in range(len(plane) - 2 * offset):
        i = np.uint64(n) + d
        back, on = links[i - d], links[i]
        out[i] = (plane[i] + back * plane[i - d] + on * plane[i + d]) / (np.float32(1) + back + on)
        longer[i] = on * links[i + d]
