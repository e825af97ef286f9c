"""Resampling a picture under a small rigid motion."""

import math

import numpy as np

from ranksplit.imaging.geometry import Box, Motion, mapped_box, moved, whole
from ranksplit.imaging.pixels import cast, compiled_type
from ranksplit.support.jit import jit

_TAPS = 4  # Of cubic interpolation: one sample before a point's own, and two after.
# The least and the most that a result may be, and what rounds it.
_LIMITS = {"u": np.array([0, 255, 0.5], "f"), "f": np.array([-np.inf, np.inf, 0], "f")}


def warp(image: np.ndarray, motion: Motion, *, cubic: bool = False) -> np.ndarray:
    """Undo `motion`: resample an (h, w) or (h, w, c) picture into its reference's frame.

    Interpolation is linear, or with `cubic` Catmull-Rom. Beyond the border the edge repeats.
    With no motion the result is `image` itself.
    """
    if not motion:
        return image
    source = np.atleast_3d(image)
    out = np.empty(source.shape, compiled_type(image.dtype))
    resample(source, motion, image.shape, whole(image.shape), cubic=cubic, out=out)
    return (out if out.dtype == image.dtype else cast(out, image.dtype)).reshape(image.shape)


def resample(
    source: np.ndarray,
    motion: Motion,
    shape: tuple[int, ...],
    box: Box,
    *,
    corner: tuple[int, int] = (0, 0),
    cubic: bool = True,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """`warp(picture, motion)[box]`, touching only the part of it that is needed.

    `source` is the part that starts at `corner` of an (h, w, c) picture of this `shape`.
    The result is float32, unless `out` is uint8.
    """
    (height, width), channels = (side.stop - side.start for side in box), source.shape[2]
    out = np.empty((height, width, channels), np.float32) if out is None else out
    rows, columns = (
        slice(min(max(side.start - at - 1, 0), size - 1), max(side.stop - at + 1, 1))
        for side, at, size in zip(
            mapped_box(motion, shape, box), corner, source.shape, strict=False
        )
    )
    # A plain copy fetches short rows from memory faster than the kernel can.
    window = source[rows, columns].astype(out.dtype, order="C")
    y, x = moved(motion, shape, box[0].start, box[1].start)
    y, x = y - corner[0] - rows.start, x - corner[1] - columns.start
    if out.size:
        line = np.empty((width + _TAPS + 1) * channels, np.float32)
        pose = float(y), float(x), math.cos(motion.angle), math.sin(motion.angle)
        flat = window.reshape(len(window), -1), out.reshape(height, -1)
        _resample(*flat, line, channels, pose, _LIMITS[out.dtype.kind], cubic)
    return out


@jit
def _taps(f: np.float32, cubic: bool) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """The weights of the samples at -1, 0, 1 and 2 for a point at `f`."""
    g = np.float32(1) - f
    bend = np.float32(-0.5 * cubic) * f * g
    before, after = bend * g, bend * f
    return before, g - before - before + after, f - after - after + before, after


@jit
def _resample(
    image: np.ndarray,
    out: np.ndarray,
    line: np.ndarray,
    channels: int,
    pose: tuple[float, float, float, float],
    limits: np.ndarray,
    cubic: bool,
) -> None:
    """Rows hold interleaved channels, and `pose` is where out[0, 0] lies, a cosine and a sine.

    A row of `out` is a slanted line in the image. Interpolating down each column puts that line
    into `line`, and interpolating along it gives the row: 8 taps in place of 16. Both passes go in
    runs that share one whole-pixel offset, within which loads are contiguous and vectorise.
    """
    height, width, count = image.shape[0], image.shape[1] // channels, out.shape[1] // channels
    cos, sin, step = pose[2], pose[3], np.uint64(channels)
    low, high, half = limits[0], limits[1], limits[2]
    slope, middle = -sin / cos, (channels - 1) / 2
    for i in range(out.shape[0]):
        y, x = pose[0] + cos * i, pose[1] + sin * i
        first = column = math.floor(x) - 1
        while column < first + count + _TAPS:
            at = y + slope * (column - x)
            top = math.floor(at)
            room = (at - top if sin > 0 else top + 1 - at) / (abs(slope) + 1e-12)
            run = min(int(room) + 1, first + count + _TAPS - column, width - column)
            run = run if 0 <= column < width else 1
            start = np.uint64(min(max(column, 0), width - 1) * channels)
            r0, r1 = min(max(top - 1, 0), height - 1), min(max(top, 0), height - 1)
            r2, r3 = min(max(top + 1, 0), height - 1), min(max(top + 2, 0), height - 1)
            drift, to = np.float32(slope / channels), np.uint64((column - first) * channels)
            share = np.float32(at - top - drift * middle)
            for n in range(run * channels):
                k = start + np.uint64(n)
                a, b, c, d = _taps(share + np.float32(np.int32(n)) * drift, cubic)
                value = a * image[r0, k] + b * image[r1, k] + c * image[r2, k] + d * image[r3, k]
                line[to + np.uint64(n)] = value
            column += run

        j = 0
        while j < count:
            at = x + cos * j
            left = math.floor(at)
            run = min(int((at - left) / (1 - cos + 1e-12)) + 1, count - j)
            start, to = np.uint64((left - 1 - first) * channels), np.uint64(j * channels)
            drift = np.float32((cos - 1) / channels)
            share = np.float32(at - left - drift * middle)
            for n in range(run * channels):
                k = start + np.uint64(n)
                a, b, c, d = _taps(share + np.float32(np.int32(n)) * drift, cubic)
                value = a * line[k] + b * line[k + step] + c * line[k + step + step]
                value += d * line[k + step + step + step] + half
                value = low if value < low else value
                out[i, to + np.uint64(n)] = high if value > high else value
            j += run
