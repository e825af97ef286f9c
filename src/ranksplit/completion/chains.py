"""Three ways to predict a cell of a time series, and chains in which each corrects the last.

"S" uses the same phase of other cycles, "T" the neighbours in time, and "C" the other columns.
No step predicts a cell from itself, so what it leaves over is as large on the observed cells as
it will be in the gaps, and the next step can learn from that.
"""

from collections.abc import Iterable

import numpy as np

from ranksplit.completion.factors import FactorModel, learning_rows
from ranksplit.completion.kriging import fit_covariances, krige
from ranksplit.completion.scale import without
from ranksplit.completion.tuning import Search
from ranksplit.support.quantiles import column_quantiles

_CYCLE_RANK = 10  # Kinds of cycle, such as weekdays, weekends and holidays, and slow change.
_LEAST_UNIT = 1e-3  # Of a column's deviation; smaller leftovers are not worth explaining.
_FIRST_SWEEPS, _LATER_SWEEPS = 8, 2


class Chains:
    """Named chains of steps, such as "SCT". Chains that begin alike share their steps."""

    def __init__(self, period: int | None, search: Search) -> None:
        self.period, self.search = period, search
        self.factors: dict[str, tuple[FactorModel, np.ndarray]] = {}
        self.covariances: dict[str, np.ndarray] = {}

    def run(
        self, series: np.ndarray, names: Iterable[str], *, learn: bool = True
    ) -> dict[str, np.ndarray]:
        """The predictions of the named chains and of their beginnings.

        Each step is fitted on its first run. With `learn`, later runs refine the factor models.
        """
        predictions = {"": np.zeros_like(series)}
        beginnings = {name[: end + 1] for name in names for end in range(len(name))}
        for name in sorted(beginnings):
            so_far = predictions[name[:-1]]
            step = {"S": self._by_season, "T": self._by_time, "C": self._by_factors}[name[-1]]
            predictions[name] = so_far + step(name, series - so_far, learn)
        return predictions

    def isolation(self, series: np.ndarray) -> np.ndarray:
        """How many times less certain than usual its neighbours in time leave each cell."""
        variance = krige(series, self.covariances["T"], self.search.workers)[1].clip(1e-12)
        usual = column_quantiles(without(variance, np.isnan(series)), 0.75).clip(1e-12)
        return np.sqrt(np.maximum(variance / usual, 1))

    def _by_time(self, name: str, rest: np.ndarray, learn: bool) -> np.ndarray:
        if name not in self.covariances:
            self.covariances[name] = fit_covariances(rest)
        return krige(rest, self.covariances[name], self.search.workers)[0]

    def _by_season(self, name: str, rest: np.ndarray, learn: bool) -> np.ndarray:
        """Fold the series so that each cycle is a column, and treat that as a table."""
        assert self.period
        length, width = rest.shape
        padded = np.pad(rest, ((0, -length % self.period), (0, 0)), constant_values=np.nan)
        folded = np.ascontiguousarray(padded.reshape(-1, self.period * width).T)
        return self._by_factors(name, folded, learn).T.reshape(-1, width)[:length]

    def _by_factors(self, name: str, rest: np.ndarray, learn: bool) -> np.ndarray:
        search, fresh = self.search, name not in self.factors
        rows = learning_rows(rest, search.seed)
        if not len(rows):
            return np.zeros_like(rest)
        if fresh:
            seasonal = name.endswith("S")
            rank = min(_CYCLE_RANK if seasonal else search.first_rank(), rest.shape[1] - 1)
            # Cycles share their units, and the columns' leftovers do not.
            axis = None if seasonal else 0
            counts = (~np.isnan(rest)).sum(axis=axis).clip(1)
            unit = np.sqrt(np.nansum(rest**2, axis=axis) / counts) + _LEAST_UNIT
            self.factors[name] = (
                FactorModel(rest[rows] / unit, rank, search.workers, search.seed),
                unit,
            )
        model, unit = self.factors[name]
        table = rest / unit
        if learn:
            sample = table[rows]
            for _ in range(_FIRST_SWEEPS if fresh else _LATER_SWEEPS):
                search.step(model, sample)
        return model.leave_one_out(table)[0] * unit
