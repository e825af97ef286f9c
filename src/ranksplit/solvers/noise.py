"""What pure noise looks like: in the entries of a residual, and in its singular values."""

import math
from statistics import NormalDist

import numpy as np

_STEP = 1.25  # The ratio of neighbouring singular values that counts as a step.
_FALSE_SHARE = 0.002  # Of the entries reported as outliers, the share that may be noise.


def sigma_inside(mean_square: float, width: float) -> float:
    """A Gaussian's deviation, from the mean square of its values within `width` deviations."""
    inside = math.erf(width / math.sqrt(2))
    return math.sqrt(mean_square / (1 - 2 * width * NormalDist().pdf(width) / inside))


def tail_share(width: float) -> float:
    """The share of Gaussian values beyond `width` deviations."""
    return math.erfc(width / math.sqrt(2))


def flagging_width(observed: int, outliers: float) -> float:
    """Deviations beyond which noise alone would add next to nothing to the real outliers."""
    false_alarms = max(0.02, _FALSE_SHARE * outliers)
    return max(3.0, -NormalDist().inv_cdf(false_alarms / observed / 2))


def edge(shape: tuple[int, int], rank: int) -> float:
    """The largest singular value that unit noise has outside `rank` fitted components."""
    return math.sqrt(shape[0] - rank) + math.sqrt(shape[1] - rank)


def unevenness(shape: tuple[int, int], observed: int, fullest: list[int]) -> float:
    """How far gaps that gather in holes raise the edge over gaps that fall at random.

    The edge follows the counts in the `fullest` column and row, less what chance would add.
    """
    share, reach = observed / math.prod(shape), 0.0
    for length, count in zip(shape, fullest, strict=True):
        chance = 4 * math.sqrt(length * share * (1 - share))
        reach += math.sqrt(max(length, (count - chance) / share))
    return reach / edge(shape, 0)


def standing_clear(values: np.ndarray, shape: tuple[int, int], rank: int, margin: float) -> int:
    """How many of a residual's singular values stand clear: before a step, or before white noise.

    For real scenes that is none. Their spectrum slopes down smoothly, through shadows, slow
    objects and coding errors, none of which belong in L.
    """
    values = values[: shape[1] - rank]
    energy = np.cumsum(values[::-1] ** 2)[::-1]
    clear = 0
    for count in range(1, min(len(values), len(values) * 2 // 3 + 1)):
        left = (shape[0] - rank - count) * (shape[1] - rank - count)
        # Among the few values of a narrow table, every neighbour is a step away.
        if values[count - 1] > _STEP * values[count] and len(values) - count >= 12:
            clear = count
        if values[count] <= margin * math.sqrt(energy[count] / left) * edge(shape, rank + count):
            return count if count <= max(4, rank // 2) else clear
    return clear
