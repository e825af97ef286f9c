"""Plain operations on planar pictures, (channels, h, w) in float32."""

import functools

import numpy as np

from ranksplit.support.quantiles import quantiles

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples fall as evenly as can be, and never repeat.
_BAND = 2**18  # Samples reduced at a time, so that they stay in the processor's cache.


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
    height, width = values.shape[-2:]
    padded = np.pad(values, [(0, 0)] * (values.ndim - 2) + [(side // 2, side // 2)] * 2, "edge")
    rows = padded[..., :height, :] + padded[..., 1 : height + 1, :]
    for at in range(2, side):
        rows += padded[..., at : height + at, :]
    total = rows[..., :width] + rows[..., 1 : width + 1]
    for at in range(2, side):
        total += rows[..., at : width + at]
    return total * np.float32(1 / side**2)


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
    out = np.empty((channels, height * width), np.float32)
    gather = np.tile(np.eye(channels, dtype=np.float32), factor) / factor**2
    adder = np.uint16 if picture.dtype in (np.uint8, bool) and factor <= 256 else np.float32
    step = max(1, _BAND // (width * factor * channels))
    for top in range(0, height, step):
        band = picture[top * factor : min(top + step, height) * factor, : width * factor]
        sums = band.reshape(-1, factor, width * factor * channels).sum(axis=1, dtype=adder)
        blocks = sums.reshape(-1, factor * channels).astype(np.float32, copy=False)
        out[:, top * width : (top + step) * width] = gather @ blocks.T
    return out.reshape(channels, height, width)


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
