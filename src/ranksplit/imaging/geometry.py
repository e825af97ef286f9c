"""Rigid motions, and boxes of pixels under them. Motions are measured from the common frame."""

import math
from typing import Any, NamedTuple

import numpy as np

Box = tuple[slice, slice]


class Motion(NamedTuple):
    """Where a picture lies against its reference. It is false when there is no motion.

    The reference's point p = (row, column) is found at R (p - c) + c + (dy, dx), where c is the
    picture's centre and R turns anticlockwise by `angle` radians.
    """

    dy: float = 0.0
    dx: float = 0.0
    angle: float = 0.0

    def __bool__(self) -> bool:
        return any(self)

    def inverse(self) -> Motion:
        """The motion that `warp` needs to carry the reference's frame back to the picture's."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return Motion(-cos * self.dy - sin * self.dx, sin * self.dy - cos * self.dx, -self.angle)

    def scaled(self, factor: float) -> Motion:
        """The same motion for pictures `factor` times the size."""
        return Motion(self.dy * factor, self.dx * factor, self.angle)

    def largest(self, shape: tuple[int, ...]) -> float:
        """A bound on how many pixels any point of a picture of this shape moves."""
        return math.hypot(self.dy, self.dx) + abs(self.angle) * math.hypot(*shape[:2]) / 2


def whole(shape: tuple[int, ...]) -> Box:
    """The box of all of a picture of this shape."""
    return slice(0, shape[0]), slice(0, shape[1])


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
    # A place is a row's term plus a column's, so comparing the two needs no array of places.
    by_row, by_column = moved(motion, shape, rows, 0), moved(motion, shape, 0, columns)
    inside = np.ones((len(rows), len(columns)), bool)
    for down, across, origin, side in zip(
        by_row, by_column, moved(motion, shape, 0, 0), target, strict=True
    ):
        inside &= across >= (side.start - 0.5 + origin - down)[:, None]
        inside &= across < (side.stop - 0.5 + origin - down)[:, None]
    return inside


def outside(shape: tuple[int, ...], motion: Motion) -> np.ndarray:
    """True where `warp` has nothing to show, because the picture ends."""
    return ~lands_in(motion, shape, whole(shape), whole(shape))
