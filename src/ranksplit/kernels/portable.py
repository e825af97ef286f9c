"""The kernels in the array API, for devices and for complex numbers.

Complex entries shrink in modulus and keep their phase. A kernel may overwrite `low` or `out`.
"""

import numpy as np

from ranksplit.kernels.rules import SOFT, Blend, Tally, Threshold
from ranksplit.support.arrays import Array, count_true, namespace


def takes_thin(x: Array, rank: int, size: int) -> bool:
    """These kernels leave all products to the library."""
    return False


def loads(raw: Array) -> bool:
    """These kernels leave all copying to the engine."""
    return False


def advance(
    x: Array, e: Array, low: Array, old: Threshold, new: Threshold, blend: Blend
) -> tuple[Array, Array]:
    """Blend a new L into E, in place. Returns the next target Z, and the rule's sums."""
    xp = namespace(x)
    c = kept(residual(x, e), old.level, old.rule)
    e_new = low + (1 - blend.relax) * (e + c - low) - blend.carry * c
    a = residual(x, e_new)
    size = xp.abs(a)
    weight, outlier = _weight(size, new.level, new.rule), size > new.level
    c_new, step = a * weight, e_new - e
    if new.rule == SOFT:
        own = (xp.abs(e_new + c_new - low) ** 2, xp.abs(step + c_new - c) ** 2, size * (1 - weight))
    else:
        own = (xp.abs(step) ** 2, xp.where(outlier, 0.0, size) ** 2, xp.where(outlier, weight, 0.0))
    sums = _totals((size * weight) ** 2, xp.astype(outlier, size.dtype), *own)
    e[...] = e_new
    return e_new + new.gain * c_new, sums


def target(x: Array, e: Array, out: Array, threshold: Threshold, base: float) -> Array:
    """base E + g C. With `base` 1 it is the target Z that the last `advance` returned."""
    return base * e + threshold.gain * kept(residual(x, e), threshold.level, threshold.rule)


def clean(x: Array, low: Array, level: float, soft: bool) -> tuple[Array, Array]:
    """X - S, where S is X - L thresholded at `level`; and S's count, |X - L - S|^2 and |S|."""
    xp = namespace(x)
    a = residual(x, low)
    size = xp.abs(a)
    outlier = size > level
    c = kept(a, level, SOFT) if soft else xp.where(outlier, 0.0, a)
    return low + c, _totals(xp.astype(outlier, size.dtype), xp.abs(c) ** 2, xp.abs(a - c))


def split(x: Array, e: Array, low: Array, level: float, rest: float) -> None:
    """Overwrite E with S: X - L, shrunk by `rest`, where |X - E| exceeds `level`, else 0."""
    xp = namespace(x)
    shrunk = x - low - kept(residual(x, low), rest, SOFT)
    e[...] = xp.where(xp.abs(x - e) > level, shrunk, 0.0)


def tally(x: Array, e: Array, level: float, base: float) -> tuple[Tally, Tally]:
    """The rows' and the columns' counts, where an entry fits if |base X - E| is within `level`."""
    xp = namespace(x)
    seen, fits = xp.isfinite(x), xp.abs(base * x - e) <= level
    by_row, by_column = (Tally(count_true(seen, axis), count_true(fits, axis)) for axis in (1, 0))
    return by_row, by_column


def residual(x: Array, estimate: Array) -> Array:
    """X minus an estimate, and 0 where X is unobserved."""
    xp = namespace(x)
    return xp.where(xp.isfinite(x), x - estimate, 0.0)


def kept(a: Array, level: float, rule: int) -> Array:
    """C: what the rule leaves of the residual a."""
    return a * _weight(namespace(a).abs(a), level, rule)


def _weight(size: Array, level: float, rule: int) -> Array:
    xp = namespace(size)
    weight = xp.where(size > level, level / size, 1.0)
    for _ in range(rule // 2):  # A general power is many times slower than squaring.
        weight = weight * weight
    return weight


def _totals(*terms: Array) -> Array:
    xp = namespace(terms[0])
    if isinstance(terms[0], np.ndarray):  # On a tiny matrix, the calls cost more than the sums.
        return np.array([term.sum(dtype=float) for term in terms])
    return xp.stack([xp.sum(xp.sum(term, axis=1), dtype=xp.float64) for term in terms])
