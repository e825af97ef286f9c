"""Boxes of pixels under a motion. The common frame is the one that motions are measured from."""

import math
from typing import Any

import numpy as np

from ranksplit.imaging.registration import Motion, warp

Box = tuple[slice, slice]


def moved(motion: Motion, shape: tuple[int, ...], y: Any, x: Any) -> tuple[Any, Any]:
    """Where the point (y, x) of the common frame lies in a picture of this shape."""
    cy, cx = (shape[0] - 1) / 2, (shape[1] - 1) / 2
    cos, sin = math.cos(motion.angle), math.sin(motion.angle)
    return (
        (cos * (y - cy) + cy + motion.dy) - sin * (x - cx),
        (sin * (y - cy) + cx + motion.dx) + cos * (x - cx),
    )


def after(motion: Motion, first: Motion) -> Motion:
    """`first` and then `motion`, as one."""
    return Motion(*moved(motion, (1, 1), first.dy, first.dx), motion.angle + first.angle)


def enlarged(motion: Motion, factor: int, shape: tuple[int, ...]) -> Motion:
    """A motion found on pictures reduced by `factor`, for the originals of this shape."""
    if not motion:
        return motion
    # Reducing drops the last rows and columns, which moves the centre of rotation.
    offset = Motion(shape[0] % factor / 2, shape[1] % factor / 2)
    return after(offset.inverse(), after(motion.scaled(factor), offset))


def within(inner: Box, outer: Box) -> Box:
    """`inner` as an index into an array that covers `outer`."""
    rows, columns = (
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True)
    )
    return rows, columns


def mapped_box(motion: Motion, shape: tuple[int, ...], box: Box) -> Box:
    """The pixels of a picture that enclose `box` of the common frame."""
    ends = [(side.start - 1, side.stop) for side in box]
    ys, xs = zip(*[moved(motion, shape, y, x) for y in ends[0] for x in ends[1]], strict=True)
    return (
        slice(max(math.floor(min(ys)), 0), max(min(math.ceil(max(ys)) + 1, shape[0]), 0)),
        slice(max(math.floor(min(xs)), 0), max(min(math.ceil(max(xs)) + 1, shape[1]), 0)),
    )


def lands_in(motion: Motion, shape: tuple[int, ...], box: Box, target: Box) -> np.ndarray:
    """Which pixels of `box` the motion carries into `target`."""
    rows, columns = (np.arange(side.start, side.stop, dtype=np.float32) for side in box)
    y, x = moved(motion, shape, rows[:, None], columns)
    inside = (y >= target[0].start - 0.5) & (y < target[0].stop - 0.5)
    return inside & (x >= target[1].start - 0.5) & (x < target[1].stop - 0.5)


def resample(
    source: np.ndarray,
    motion: Motion,
    shape: tuple[int, ...],
    box: Box,
    *,
    corner: tuple[int, int] = (0, 0),
    cubic: bool = True,
) -> np.ndarray:
    """`warp(picture, motion)[box]` in float32, touching only the part of it that is needed.

    `source` is the part that starts at `corner` of an (h, w, c) picture of this `shape`.
    """
    height, width = box[0].stop - box[0].start, box[1].stop - box[1].start
    margin = math.ceil(abs(motion.angle) * max(height, width) / 2) + 3
    y, x = moved(motion, shape, box[0].start + (height - 1) / 2, box[1].start + (width - 1) / 2)
    y, x = y - (height - 1) / 2 - corner[0], x - (width - 1) / 2 - corner[1]
    crops, pads = [], []
    for start, size, end in zip((round(y), round(x)), (height, width), source.shape, strict=False):
        first = min(max(start - margin, 0), end - 1)
        last = max(min(start + size + margin, end), first + 1)
        spare = size + 2 * margin - (last - first)
        before = min(max(margin - start, 0), spare)
        crops.append(slice(first, last))
        pads.append((before, spare - before))
    window = source[crops[0], crops[1]].astype(np.float32, order="C")
    if any(pads[0] + pads[1]):
        window = np.pad(window, [*pads, (0, 0)], "edge")
    inner = slice(margin, -margin)
    return warp(
        window, Motion(y - round(y), x - round(x), motion.angle), cubic=cubic, box=(inner, inner)
    )
