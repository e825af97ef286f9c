"""The kernels for real NumPy tiles: one fused, vectorised pass each. See `portable` for the maths.

Tiles are contiguous, in C or Fortran order alike, so each loop sees flat arrays. Settings arrive
in an array of the tile's dtype, which keeps float32 arithmetic from being widened.
"""

import numpy as np

from ranksplit.kernels.rules import SHARP, SOFT, Blend, Sums, Threshold
from ranksplit.support.jit import jit

_RUN = 4096  # Entries summed at the tile's precision before the sum moves to float64.


def advance(
    x: np.ndarray, e: np.ndarray, low: np.ndarray, old: Threshold, new: Threshold, blend: Blend
) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros(len(Sums._fields))
    settings = _settings(x, old.level, new.level, new.gain, *blend)
    _advance(_readable(x), e.ravel("K"), low.ravel("K"), settings, old.rule, new.rule, sums)
    return low, sums


def target(x: np.ndarray, e: np.ndarray, out: np.ndarray, threshold: Threshold, base: float) -> np.ndarray:
    settings = _settings(x, threshold.level, threshold.gain, base)
    _target(_readable(x), e.ravel("K"), out.ravel("K"), settings, threshold.rule)
    return out


def clean(
    x: np.ndarray, low: np.ndarray, level: float, soft: bool
) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros(3)
    _clean(_readable(x), low.ravel("K"), _settings(x, level, level * soft), sums)
    return low, sums


def split(x: np.ndarray, e: np.ndarray, low: np.ndarray, level: float, rest: float) -> None:
    _split(_readable(x), e.ravel("K"), low.ravel("K"), _settings(x, level, rest))


def _settings(x: np.ndarray, *values: float) -> np.ndarray:
    return np.array((0, 1, np.inf, *values), x.dtype)


def _readable(x: np.ndarray) -> np.ndarray:
    """A read-only view, so that writable and read-only inputs share one compiled signature."""
    flat = x.ravel("K")
    flat.flags.writeable = False
    return flat


@jit
def _kept(a: float, level: float, rule: int, one: float) -> tuple[float, float]:
    """C and C/a for a finite a; the second is not needed for the soft rule."""
    if rule == SOFT:
        c = level if a > level else a
        return (-level if c < -level else c), one
    weight = level / abs(a) if abs(a) > level else one
    weight *= weight
    weight *= weight if rule == SHARP else one
    return a * weight, weight


@jit
def _advance(
    xs: np.ndarray,
    es: np.ndarray,
    lows: np.ndarray,
    settings: np.ndarray,
    old_rule: int,
    rule: int,
    sums: np.ndarray,
) -> None:
    zero, one, infinity, old_level = settings[0], settings[1], settings[2], settings[3]
    level, gain, relax, carry = settings[4], settings[5], settings[6], settings[7]
    for start in range(0, len(xs), _RUN):
        change = infeasibility = sparse_change = kept = mass = count = squares = weights = zero
        for i in range(np.uint64(start), np.uint64(min(start + _RUN, len(xs)))):
            x, e, low = xs[i], es[i], lows[i]
            seen = abs(x) < infinity
            c, _ = _kept(x - e if seen else zero, old_level, old_rule, one)
            e_new = low + (one - relax) * (e + c - low) - carry * c
            a = x - e_new if seen else zero
            c_new, weight = _kept(a, level, rule, one)
            es[i] = e_new
            lows[i] = e_new + gain * c_new
            step, miss, outlier = e_new - e, e_new - low + c_new, abs(a) > level
            change += step * step
            infeasibility += miss * miss
            sparse_change += (step + c_new - c) * (step + c_new - c)
            kept += c_new * c_new
            mass += abs(a - c_new)
            count += one if outlier else zero
            squares += zero if outlier else a * a
            weights += weight if outlier else zero
        sums[0] += change
        sums[1] += infeasibility
        sums[2] += sparse_change
        sums[3] += kept
        sums[4] += mass
        sums[5] += count
        sums[6] += squares
        sums[7] += weights


@jit
def _target(
    xs: np.ndarray, es: np.ndarray, out: np.ndarray, settings: np.ndarray, rule: int
) -> None:
    zero, one, infinity = settings[0], settings[1], settings[2]
    level, gain, base = settings[3], settings[4], settings[5]
    for i in range(len(xs)):
        x, e = xs[i], es[i]
        out[i] = base * e + gain * _kept(x - e if abs(x) < infinity else zero, level, rule, one)[0]


@jit
def _clean(xs: np.ndarray, lows: np.ndarray, settings: np.ndarray, sums: np.ndarray) -> None:
    zero, one, infinity = settings[0], settings[1], settings[2]
    level, rest = settings[3], settings[4]
    for start in range(0, len(xs), _RUN):
        count = squares = mass = zero
        for i in range(np.uint64(start), np.uint64(min(start + _RUN, len(xs)))):
            x, low = xs[i], lows[i]
            a = x - low if abs(x) < infinity else zero
            outlier = abs(a) > level
            c = (rest if a > zero else -rest) if outlier else a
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
        es[i] = a - (rest if a > zero else -rest) if abs(xs[i] - es[i]) > level else zero
