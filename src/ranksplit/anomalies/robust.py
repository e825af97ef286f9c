"""Column statistics that survive outliers, gaps, ties and constant columns."""

from typing import Any, NamedTuple, Self

import numpy as np

from ranksplit.support.quantiles import column_quantiles

# The median, the upper quartile and the mean of |x| for a standard normal x.
HALF, QUARTILE, MEAN_SIZE = 0.6745, 1.1503, 0.7979
# Standardised values stop here, so that an infinity or a 1e300 cannot swamp its row by rounding.
LARGEST = 1e6
# Noise below this share of a column's spread is taken for rounding, such as float32's.
FINEST = 1e-4


def quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """Each column's quantiles. The nearest value, since the lower one biases a short table."""
    return column_quantiles(values, *shares, nearest=True)


def quantiles_between(
    ranked: np.ndarray, low: float, high: np.ndarray | float, *shares: float
) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles of each sorted column's values between two bounds (or 0), and their count."""
    first = np.count_nonzero(ranked <= low, axis=0)
    count = np.count_nonzero(ranked < np.asarray(high, ranked.dtype), axis=0) - first
    places = first + np.rint(np.outer(shares, count - 1)).astype(np.intp)
    return np.where(count > 0, np.take_along_axis(ranked, places * (count > 0), 0), 0), count


def spread(deviations: np.ndarray, floor: np.ndarray | float = FINEST) -> np.ndarray:
    """Each column's root mean square, with long tails cut short and gross outliers left out."""
    size = np.abs(deviations, order="F")
    half, quartile = quantiles(size, 0.5, 0.75).astype(np.float64)
    # The quartile is the steadier guide, but only the median bears a column that is a third wrong.
    rough = np.maximum(np.minimum(quartile / QUARTILE, 1.5 * half / HALF), floor)
    with np.errstate(over="ignore"):
        size /= rough.astype(size.dtype)
    kept = size < 4.5
    np.fmin(size, 3, out=size)
    size *= kept
    variance = np.vecdot(size.T, size.T) / np.maximum(np.count_nonzero(kept, axis=0), 1)
    return np.maximum(rough * np.sqrt(variance), floor)


def pooled(spreads: np.ndarray, floor: np.ndarray, pull: float) -> np.ndarray:
    """Spreads below the median, raised `pull` of the way to it on a log scale.

    A nearly redundant column has tiny residuals with long tails, and would raise most alarms.
    """
    lively = spreads[spreads > floor]
    typical = np.median(lively) if len(lively) else 0.0
    return np.maximum(spreads, spreads ** (1 - pull) * typical**pull)


class Scaling(NamedTuple):
    """Each column's centre and spread, and the least noise it can have, in spreads."""

    centre: np.ndarray
    scale: np.ndarray
    floor: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray, least: np.ndarray | float = 0.0) -> Self:
        """`least` is a known bound on each column's noise, in its own units."""
        ranked = np.array(sample, np.float64, order="F")
        ranked[np.isinf(ranked)] = np.nan
        ranked.sort(axis=0)
        centre = quantiles(ranked, 0.5)[0]
        deviations, floor = ranked - centre, np.zeros(len(centre))
        for j in np.flatnonzero((deviations[1:] == deviations[:-1]).any(axis=0)):
            floor[j] = _resolution(deviations[:, j])
        # A constant column has no unit: any change of a part in a thousand is news.
        constant = ~(np.abs(deviations) > 0).any(axis=0)
        floor[constant] = np.where(centre == 0, 1, np.abs(centre))[constant] * 1e-4
        rounding = 4 * np.finfo(sample.dtype).eps * np.abs(centre)
        floor = np.maximum(np.maximum(floor, least), rounding + np.finfo(np.float64).tiny)
        scale = spread(deviations, floor)
        return cls(centre, scale, np.maximum(floor / scale, FINEST))

    def only(self, columns: Any) -> Self:
        """The scaling of the columns at this index."""
        return type(self)(*(part[columns] for part in self))

    def apply(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            standard = np.subtract(values, self.centre, order="C")
            standard /= self.scale
        return np.clip(standard, -LARGEST, LARGEST, out=standard)


def _resolution(deviations: np.ndarray) -> float:
    """The noise that a column's ties imply: 0 if it is continuous, half a step if quantised."""
    values, counts = np.unique(deviations[~np.isnan(deviations)], return_counts=True)
    total = counts.sum()
    if len(values) < 2 or 2 * np.count_nonzero(counts == 1) > total + 1:
        return 0.0
    others = 1 - counts[values == 0].sum() / total
    if others < 0.5:
        # Mostly one value, so the other values set the unit. The rarer they are, the odder.
        away = np.repeat(np.abs(values), counts)
        return float(np.median(away[away > 0]) * min(0.5, 2 * np.sqrt(others)))
    gaps = np.diff(values)
    nearest = np.minimum(np.r_[gaps, np.inf], np.r_[np.inf, gaps]) * (counts > 1)
    return float(np.median(np.repeat(nearest, counts)) / 2)
