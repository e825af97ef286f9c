"""The location, spread and bounds of values among which some are corrupt."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ranksplit.support.quantiles import column_quantiles

_SAMPLE = 200_000
_WILD = 8.0  # Spreads from its column's median, beyond which a cell starts out as suspect.
_FARTHEST = 1e8  # Spreads; squares of anything nearer are safe to add.
_PLAUSIBLE = 6.0  # Spreads from the median, beyond which a value is no part of the scale.
_MOST_LEVELS = 101  # A scale of 0 to 100 is the finest that people rate on.
_RARE = 1e-3  # A level with less than this share of the ratings is a slip, not a level.


def centres_and_spreads(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and a positive deviation that wild values do not inflate."""
    low, centre, high = column_quantiles(table, 0.15, 0.5, 0.85)
    away = np.abs(table - centre)
    # A column that is mostly one value takes its scale from the other values.
    reach = np.where(
        high > low, high - low, column_quantiles(np.where(away > 0, away, np.nan), 0.5)[0]
    )
    reach = np.where(reach > 0, reach, np.abs(centre) + (centre == 0))
    near = away <= 3 * reach
    spread = reach * np.sqrt(
        ((np.where(near, away, 0) / reach) ** 2).sum(axis=0) / near.sum(axis=0).clip(1)
    )
    return centre, np.where(spread > 0, spread, reach)


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The same for one list of values, which may be empty."""
    centre, spread = centres_and_spreads(np.r_[values, np.nan][:, None])
    return float(centre[0]), float(spread[0])


def without(table: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A copy with gaps at `cells`."""
    return np.where(cells, np.nan, table)


def root_mean_square(errors: np.ndarray) -> float:
    """NaN if there are none. No square is formed, so none overflows."""
    return (
        float(np.hypot.reduce(errors, dtype=float) / len(errors) ** 0.5) if len(errors) else np.nan
    )


class Units:
    """Takes a table to columns of about unit spread, and back."""

    def __init__(self, table: np.ndarray) -> None:
        self.centre, self.spread = centres_and_spreads(table)
        reach = _FARTHEST * self.spread
        self.table = (table - self.centre).clip(-reach, reach) / self.spread
        self.wild = np.abs(self.table) > _WILD

    def restore(self, standard: np.ndarray) -> np.ndarray:
        return standard * self.spread + self.centre


@dataclass(frozen=True)
class Scale:
    """A rating scale. `levels` is 0 when the values are not drawn from a few steps."""

    centre: float
    spread: float
    low: float
    high: float
    levels: int

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        if len(values) > _SAMPLE:
            values = np.random.default_rng(0).choice(values, _SAMPLE)
        centre, spread = centre_and_spread(values)
        # Where nearly all ratings are equal, the spread is less than one step of the scale.
        away = np.abs(values - centre)
        step = away[away > 0].min() if away.any() else 0
        values = values[away <= _PLAUSIBLE * max(spread, step)]
        levels, counts = np.unique(values, return_counts=True)
        if len(levels) > min(_MOST_LEVELS, max(10, len(values) // 5)):
            low, high = np.quantile(values, [_RARE, 1 - _RARE]).tolist()
            return cls(centre, spread, low, high, 0)
        levels = levels[counts >= _RARE * len(values)]
        return cls(centre, spread, float(levels[0]), float(levels[-1]), len(levels))
