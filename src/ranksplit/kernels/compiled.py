"""The kernels for real NumPy tiles: one fused, vectorised pass each. See `portable` for the maths.

Tiles are C-contiguous, so each loop sees flat arrays. Settings arrive
in an array of the tile's dtype, which keeps float32 arithmetic from being widened.
"""

from typing import Any

import numpy as np

from ranksplit.kernels import loading
from ranksplit.kernels.rules import SHARP, SMALL_PRODUCT, SOFT, Blend, Tally, Thin, Threshold
from ranksplit.support.jit import jit

_RUN = 4096  # Entries summed at the tile's precision before the sum moves to float64.
_SLAB_BYTES = 160 << 10  # Slabs of X, E and Z fit in a core's own cache together.
_THIN_FROM = 80_000  # Smaller tiles stay in cache anyway, and are spared the compilation.
_SOFT_STEP, _ROBUST_STEP, _CLEAN = range(3)

loads, load = loading.loads, loading.load


def takes_thin(x: np.ndarray, rank: int, size: int) -> bool:
    """Whether to give a kernel `Thin` in place of L. It then returns (P, P'Z) in place of Z.

    Thin products cost less than moving the tile, so this saves most of a sweep's time.
    """
    return (
        x.size >= _THIN_FROM and min(rank, size) > 0 and _slab_rows(x, max(rank, size)) >= 2 * size
    )


def advance(
    x: np.ndarray, e: np.ndarray, low: Any, old: Threshold, new: Threshold, blend: Blend
) -> tuple[Any, np.ndarray]:
    sharp = (old.rule == SHARP, new.rule == SHARP)
    settings = _settings(x, old.level, new.level, new.gain, *blend, *sharp)
    return _apply(_SOFT_STEP if new.rule == SOFT else _ROBUST_STEP, x, e.ravel(), low, settings)


def clean(x: np.ndarray, low: Any, level: float, soft: bool) -> tuple[Any, np.ndarray]:
    z, sums = _apply(
        _CLEAN, x, np.empty(0, x.dtype), low, _settings(x, level, level if soft else 0)
    )
    return z, sums[:3]


def target(
    x: np.ndarray, e: np.ndarray, out: np.ndarray, threshold: Threshold, base: float
) -> np.ndarray:
    settings = _settings(x, threshold.level, threshold.gain, base, threshold.rule)
    _target(_readable(x), e.ravel(), out.ravel(), settings)
    return out


def split(x: np.ndarray, e: np.ndarray, low: np.ndarray, level: float, rest: float) -> None:
    _split(_readable(x), e.ravel(), low.ravel(), _settings(x, level, rest))


def tally(x: np.ndarray, e: np.ndarray, level: float, base: float) -> tuple[Tally, Tally]:
    rows, columns = (np.zeros((2, length), np.intp) for length in x.shape)
    _tally(_readable(x), _readable(e), rows, columns, _settings(x, level, base))
    return Tally(*rows), Tally(*columns)


def _apply(
    which: int, x: np.ndarray, es: np.ndarray, low: Any, settings: np.ndarray
) -> tuple[Any, np.ndarray]:
    sums = np.zeros(5)
    if not isinstance(low, Thin):
        (_advance_soft, _advance_robust, _clean)[which](
            _readable(x), es, low.ravel(), settings, sums
        )
        return low, sums
    left, right, basis, slab, p = map(np.ascontiguousarray, low)
    width, size = basis.shape
    images = np.zeros((2, size, width), x.dtype)
    slab = slab.ravel()[: _slab_rows(x, max(size, len(right))) * width]
    _by_slabs(which, _readable(x), es, left, right, basis, slab, p, images, settings, sums)
    return (p, images[0]), sums


def _slab_rows(x: np.ndarray, thickness: int) -> int:
    return min(_SLAB_BYTES // x.itemsize, SMALL_PRODUCT // thickness) // x.shape[1]


def _settings(x: np.ndarray, *values: float) -> np.ndarray:
    return np.array((0, 1, np.inf, *values), x.dtype)


def _readable(x: np.ndarray) -> np.ndarray:
    """A read-only view, so that writable and read-only inputs share one compiled signature."""
    flat = x.ravel()
    flat.flags.writeable = False
    return flat


@jit
def _clip(a: float, level: float) -> float:
    c = level if a > level else a
    return -level if c < -level else c


@jit
def _weight(a: float, level: float, sharp: bool, one: float) -> float:
    """C/a under the garrote, or under the sharp rule."""
    weight = level / abs(a) if abs(a) > level else one
    weight *= weight
    return weight * weight if sharp else weight


@jit
def _advance_soft(
    xs: np.ndarray, es: np.ndarray, lows: np.ndarray, settings: np.ndarray, sums: np.ndarray
) -> None:
    zero, one, infinity, old_level = settings[0], settings[1], settings[2], settings[3]
    level, gain, relax, carry = settings[4], settings[5], settings[6], settings[7]
    for start in range(0, len(xs), _RUN):
        infeasibility = sparse_change = kept = mass = count = zero
        for i in range(np.uint64(start), np.uint64(min(start + _RUN, len(xs)))):
            x, e, low = xs[i], es[i], lows[i]
            seen = abs(x) < infinity
            c = _clip(x - e if seen else zero, old_level)
            e_new = low + (one - relax) * (e + c - low) - carry * c
            a = x - e_new if seen else zero
            c_new = _clip(a, level)
            es[i], lows[i] = e_new, e_new + gain * c_new
            miss, step = e_new + c_new - low, e_new + c_new - (e + c)
            infeasibility += miss * miss
            sparse_change += step * step
            kept += c_new * c_new
            mass += abs(a - c_new)
            count += one if abs(a) > level else zero
        sums[0] += kept
        sums[1] += count
        sums[2] += infeasibility
        sums[3] += sparse_change
        sums[4] += mass


@jit
def _advance_robust(
    xs: np.ndarray, es: np.ndarray, lows: np.ndarray, settings: np.ndarray, sums: np.ndarray
) -> None:
    zero, one, infinity, old_level = settings[0], settings[1], settings[2], settings[3]
    level, gain, relax, carry = settings[4], settings[5], settings[6], settings[7]
    was_sharp, sharp = settings[8] > zero, settings[9] > zero
    for start in range(0, len(xs), _RUN):
        change = kept = count = squares = weights = zero
        for i in range(np.uint64(start), np.uint64(min(start + _RUN, len(xs)))):
            x, e, low = xs[i], es[i], lows[i]
            seen = abs(x) < infinity
            a = x - e if seen else zero
            c = a * _weight(a, old_level, was_sharp, one)
            e_new = low + (one - relax) * (e + c - low) - carry * c
            a = x - e_new if seen else zero
            weight, outlier = _weight(a, level, sharp, one), abs(a) > level
            c = a * weight
            es[i], lows[i] = e_new, e_new + gain * c
            change += (e_new - e) * (e_new - e)
            kept += c * c
            count += one if outlier else zero
            squares += zero if outlier else c * c
            weights += weight if outlier else zero
        sums[0] += kept
        sums[1] += count
        sums[2] += change
        sums[3] += squares
        sums[4] += weights


@jit
def _target(xs: np.ndarray, es: np.ndarray, out: np.ndarray, settings: np.ndarray) -> None:
    zero, one, infinity = settings[0], settings[1], settings[2]
    level, gain, base, rule = settings[3], settings[4], settings[5], settings[6]
    if rule == SOFT:
        for i in range(len(xs)):
            a = xs[i] - es[i] if abs(xs[i]) < infinity else zero
            out[i] = base * es[i] + gain * _clip(a, level)
    else:
        for i in range(len(xs)):
            a = xs[i] - es[i] if abs(xs[i]) < infinity else zero
            out[i] = base * es[i] + gain * a * _weight(a, level, rule == SHARP, one)


@jit
def _clean(
    xs: np.ndarray, es: np.ndarray, lows: np.ndarray, settings: np.ndarray, sums: np.ndarray
) -> None:
    zero, one, infinity = settings[0], settings[1], settings[2]
    level, rest = settings[3], settings[4]
    for start in range(0, len(xs), _RUN):
        count = squares = mass = zero
        for i in range(np.uint64(start), np.uint64(min(start + _RUN, len(xs)))):
            x, low = xs[i], lows[i]
            a = x - low if abs(x) < infinity else zero
            outlier = abs(a) > level
            c = _clip(a, rest) if outlier else a
            lows[i] = low + c
            count += one if outlier else zero
            squares += c * c
            mass += abs(a - c)
        sums[0] += count
        sums[1] += squares
        sums[2] += mass


@jit
def _split(xs: np.ndarray, es: np.ndarray, lows: np.ndarray, settings: np.ndarray) -> None:
    zero, level, rest = settings[0], settings[3], settings[4]
    for i in range(len(xs)):
        a = xs[i] - lows[i]
        es[i] = a - _clip(a, rest) if abs(xs[i] - es[i]) > level else zero


@jit
def _tally(
    xs: np.ndarray, es: np.ndarray, rows: np.ndarray, columns: np.ndarray, settings: np.ndarray
) -> None:
    infinity, level, base = settings[2], settings[3], settings[4]
    width = np.uint64(columns.shape[1])
    for i in range(rows.shape[1]):
        first, observed, fitting = np.uint64(i) * width, 0, 0
        for j in range(width):
            x = xs[first + j]
            seen, fits = abs(x) < infinity, abs(base * x - es[first + j]) <= level
            observed, fitting = observed + seen, fitting + fits
            columns[0, j] += seen
            columns[1, j] += fits
        rows[0, i], rows[1, i] = observed, fitting


@jit
def _by_slabs(
    which: int,
    xs: np.ndarray,
    es: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    basis: np.ndarray,
    slab: np.ndarray,
    p: np.ndarray,
    images: np.ndarray,
    settings: np.ndarray,
    sums: np.ndarray,
) -> None:
    width = right.shape[1]
    height = len(slab) // width
    for top in range(0, len(left), height):
        bottom = min(top + height, len(left))
        x, e = xs[top * width : bottom * width], es[top * width : bottom * width]
        flat = slab[: len(x)]
        z = flat.reshape((bottom - top, width))
        np.dot(left[top:bottom], right, z)
        if which == _SOFT_STEP:
            _advance_soft(x, e, flat, settings, sums)
        elif which == _ROBUST_STEP:
            _advance_robust(x, e, flat, settings, sums)
        else:
            _clean(x, e, flat, settings, sums)
        np.dot(z, basis, p[top:bottom])
        np.dot(p[top:bottom].T, z, images[1])
        for i in range(images.shape[1]):
            for j in range(width):
                images[0, i, j] += images[1, i, j]
