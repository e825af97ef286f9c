"""Plain operations on planar pictures, (channels, h, w) in float32."""

import functools
import math

import numpy as np

from ranksplit.support.jit import jit
from ranksplit.support.quantiles import quantiles

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples fall as evenly as can be, and never repeat.
_BAND = 2**18  # Samples reduced at a time, so that they stay in the processor's cache.
_LINE = 16  # Floats in a cache line.


def aligned(*shape: int) -> np.ndarray:
    """An empty array that starts a cache line, so that no vector of a full row straddles two."""
    spare = np.empty(math.prod(shape) + _LINE, np.float32)
    start = -spare.ctypes.data // spare.itemsize % _LINE
    return spare[start : start - _LINE].reshape(shape)


def split_alpha(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Views of a picture's (h, w, c) colour and of its (h, w) alpha, if it has one."""
    if picture.ndim == 3 and picture.shape[2] in (2, 4):
        return picture[..., :-1], picture[..., -1]
    return np.atleast_3d(picture), None


def energy(planes: np.ndarray) -> np.ndarray:
    """The mean square over channels."""
    total = planes[0] * planes[0]
    for plane in planes[1:]:
        total += plane * plane
    return total / len(planes) if len(planes) > 1 else total


def sample(values: np.ndarray, count: int = 2048) -> np.ndarray:
    """At most `count` of the last two axes' entries, evenly spread but on no regular grid."""
    flat = values.reshape(*values.shape[:-2], -1)
    size = flat.shape[-1]
    if size <= count:
        return flat
    return flat.take(_spread(size, count), axis=-1)


@functools.lru_cache(maxsize=32)
def _spread(size: int, count: int) -> np.ndarray:
    index = np.arange(count)
    return ((index + index * _GOLDEN % 1) * (size / count)).astype(np.intp)


def quantile(values: np.ndarray, share: float, axis: int = -1) -> np.ndarray:
    """The lower quantile, ignoring NaN. By default it is over the last axis, as `sample` gives."""
    return quantiles(values, share, axis=axis)[0]


def box_mean(values: np.ndarray, side: int) -> np.ndarray:
    """The mean of each `side` by `side` square of the last two axes; edges repeat."""
    planes = np.require(values, np.float32, ["C", "W"]).reshape(-1, *values.shape[-2:])
    means = np.empty_like(planes)
    _box_mean(planes, side, np.empty(values.shape[-1] + side - 1, np.float32), means)
    return means.reshape(values.shape)


@jit
def _box_mean(planes: np.ndarray, side: int, line: np.ndarray, means: np.ndarray) -> None:
    height, width, half = planes.shape[1], planes.shape[2], side // 2
    inset, share = np.uint64(half), np.float32(1 / (side * side))
    for plane in range(len(planes)):
        for y in range(height):
            for x in range(width):
                line[inset + np.uint64(x)] = means[plane, y, x] = 0
            for step in range(side):
                row = min(max(y + step - half, 0), height - 1)
                for x in range(width):
                    line[inset + np.uint64(x)] += planes[plane, row, x]
            for x in range(half):
                line[x], line[half + width + x] = line[half], line[half + width - 1]
            for step in range(side):
                for x in range(width):
                    means[plane, y, x] += share * line[np.uint64(step) + np.uint64(x)]


def grow(mask: np.ndarray) -> np.ndarray:
    """Dilate the last two axes by one pixel, diagonals included."""
    tall = mask.copy()
    tall[..., 1:, :] |= mask[..., :-1, :]
    tall[..., :-1, :] |= mask[..., 1:, :]
    wide = tall.copy()
    wide[..., 1:] |= tall[..., :-1]
    wide[..., :-1] |= tall[..., 1:]
    return wide


def solid_part(mask: np.ndarray) -> np.ndarray:
    """The mask without what is under three pixels wide."""
    return grow(~grow(~mask))


def reduce(picture: np.ndarray, factor: int) -> np.ndarray:
    """Planar means of an (h, w, c) picture's blocks; rows and columns left over are dropped."""
    if factor == 1:
        return np.moveaxis(picture, 2, 0).astype(np.float32, order="C")
    height, width = picture.shape[0] // factor, picture.shape[1] // factor
    channels = picture.shape[2]
    out, (line, sums) = np.empty((channels, height, width), "f"), aligned(2, picture[0].size)
    dtype = compiled_type(picture.dtype)
    step = height if picture.dtype == dtype else max(1, _BAND // picture[0].size)
    for top in range(0, height, step):
        band = np.require(
            picture[top * factor : min(top + step, height) * factor], dtype, ["C", "W"]
        )
        _block_means(band.reshape(len(band), -1), factor, line, sums, top, out)
    return out


@jit
def _block_means(
    rows: np.ndarray, factor: int, line: np.ndarray, sums: np.ndarray, top: int, out: np.ndarray
) -> None:
    """Summing at every column and keeping one in `factor` vectorises; short sums would not."""
    channels, share = len(out), np.float32(1 / (factor * factor))
    for y in range(len(rows) // factor):
        for x in range(len(line)):
            line[x] = sums[x] = 0
        for row in range(y * factor, (y + 1) * factor):
            for x in range(len(line)):
                line[x] += rows[row, x]
        for shift in range(0, factor * channels, channels):
            for x in range(len(line) - shift):
                sums[x] += line[np.uint64(shift) + np.uint64(x)]
        for k in range(channels):
            for x in range(out.shape[2]):
                out[k, top + y, x] = share * sums[np.uint64(x * factor * channels + k)]


def compiled_type(dtype: np.dtype) -> np.dtype:
    """The type that kernels read such pixels in. Having only two saves compiling."""
    return np.dtype(np.uint8 if dtype in (np.uint8, bool) else np.float32)


def interpolate(planes: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Continue pictures smoothly across `holes`: Laplace's equation, solved coarse to fine."""
    filled = np.where(holes, np.float32(0), planes)
    if holes.all() or not holes.any():
        return filled
    channels, height, width = planes.shape
    even = [(0, 0), (0, height % 2), (0, width % 2)]
    sums = np.pad(np.concatenate([filled, ~holes[None]]), even)
    sums = sums[:, ::2] + sums[:, 1::2]
    sums = sums[:, :, ::2] + sums[:, :, 1::2]
    coarse = interpolate(sums[:-1] / np.maximum(sums[-1], 1), sums[-1] == 0)
    y, x = np.nonzero(holes)
    at, flat = y * width + x, filled.reshape(channels, -1)
    around = np.stack(
        [at - width * (y > 0), at + width * (y < height - 1), at - (x > 0), at + (x < width - 1)]
    )
    flat[:, at] = coarse[:, y // 2, x // 2]
    for _ in range(6):
        flat[:, at] = flat.take(around, axis=1).sum(axis=1) / 4
    return filled


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats as pixels of any dtype, rounded and held within its range."""
    if dtype.kind not in "iu":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    values = np.rint(values if dtype.itemsize < 4 else values.astype(np.float64))
    return values.clip(limits.min, limits.max, out=values).astype(dtype)
