"""Weights that give every variable the same noise level. Weighting keeps the rank."""

import numpy as np

from ranksplit.solvers.survey import MAD_TO_SIGMA, Survey, describe_lines
from ranksplit.support.quantiles import median
from ranksplit.sweeps.block import Engine
from ranksplit.sweeps.survey import reweigh

_MEDIAN_ERROR = 1.17  # The standard error of log(MAD) from one Gaussian sample.
_MIXED_UNITS = 1.2  # A deviation of log spreads that loadings do not reach; rank one gives 0.95.
_SOME = 0.3  # The share of variables that must vary for the others to be told apart.
_GIANT = 2.5  # Times the typical spread.


class Whitening:
    """The variables are the user's columns, which lie along `axis` of the tall matrix.

    Weights follow the data's own spread at first, and the residual's after each `review`.
    """

    def __init__(self, engine: Engine, facts: Survey, axis: int, precision: float) -> None:
        self.engine, self.facts, self.axis = engine, facts, axis
        lines = describe_lines(engine, facts, axis, residual=False)
        self.weights, self.centre = np.ones(len(lines["centre"])), lines["centre"]
        spread, steps = MAD_TO_SIGMA * lines["deviation"], lines["step"] / np.sqrt(12)
        self.varied, self.flat_share = spread > 0, 0.0
        typical = facts.spread
        if self.varied.mean() > _SOME:
            typical = median(spread[self.varied])
            # Variables that mostly hold one value are fitted exactly, and say nothing of noise.
            self.flat_share = float(lines["ties"][~self.varied].sum() / lines["count"].sum())
        else:
            self.varied[:] = True
        spread = np.where(spread > 0, spread, typical)
        # Rounding is noise too: to the data's own step, or to the precision of its dtype.
        self.least = np.maximum(np.minimum(steps, spread), precision * np.abs(self.centre))
        self.rounding = median(self.least)  # The typical variable's, in present units.
        spread = np.maximum(spread, self.least)
        wanted = _equalising(spread, lines["count"])
        if MAD_TO_SIGMA * median(np.abs(np.log(wanted))) < _MIXED_UNITS:
            # Spreads this alike come from the loadings, not from units. Lifting a variable with a
            # small loading would pile the weaker components onto it, so only the giants come down.
            wanted = np.minimum(1, _GIANT * wanted)
        if np.ptp(wanted) > 0:
            self._apply(wanted, state=False)
        self.first_weights = self.weights
        self.spread = median(spread * self.weights)

    def review(self, rank: int, leverage: np.ndarray, floor: float) -> np.ndarray | None:
        """Reweigh by the residual if it calls for that. Returns the factors applied, if any.

        `leverage` is each variable's share in its own fit, which hides that much of its noise.
        `floor` is the level under which a residual counts as exact.
        """
        lines = describe_lines(self.engine, self.facts, self.axis, residual=True)
        hidden = np.sqrt(np.maximum(1 - leverage, 0.05) / max(1 - leverage.mean(), 0.05))
        deviation, usual = lines["deviation"], median(lines["deviation"][self.varied])
        # For Gaussian noise the median is about twice the quartile. The cap takes over in a
        # variable that is half outliers, which would otherwise pass for a noisy one.
        cap = np.where(lines["count"] > 30, np.maximum(3.5 * lines["quartile"], usual), np.inf)
        deviation = np.where(self.varied, np.minimum(deviation, cap), np.maximum(deviation, usual))
        noise = MAD_TO_SIGMA * deviation / hidden / self.weights
        exact = np.maximum(floor / self.first_weights, self.least)
        if median(noise / exact) <= 1:
            wanted = np.where(noise > 1e4 * exact, floor / np.maximum(noise, exact), self.weights)
        else:
            # More weight makes a variable fit itself better, which would earn it more weight.
            now = MAD_TO_SIGMA * usual / self.weights
            least = 0.05 * median(noise * self.first_weights) / self.first_weights
            noise = np.maximum(noise, np.where(leverage > 0.5, now, least))
            wanted = _equalising(
                np.maximum(noise, self.least), np.maximum(lines["count"] - rank, lines["count"] > 0)
            )
        change = np.log(wanted / self.weights)
        change = np.abs(change - median(change))[lines["count"] > 0]
        surprise = (change - 0.08) / _errors(lines["count"])[lines["count"] > 0]
        # Among many variables, a few always stray by two standard errors.
        if np.quantile(surprise, 0.99) < 2 and surprise.max() < 6:
            return None
        ratio = wanted / self.weights
        ratio /= median(ratio)
        self._apply(ratio, state=True)
        return ratio

    def _apply(self, ratio: np.ndarray, *, state: bool) -> None:
        sides = (ratio, None) if self.axis == 0 else (None, ratio)
        self.engine.run(reweigh, *sides, state)
        self.weights = self.weights * ratio
        self.rounding = median(self.least * self.weights)


def _errors(counts: np.ndarray) -> np.ndarray:
    return _MEDIAN_ERROR / np.sqrt(np.maximum(counts, 1))


def _equalising(scales: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Weights that equalise the scales, leaving at 1 those that differ only by chance."""
    logs, errors = np.log(scales), _errors(counts)
    logs = np.where(counts > 0, logs - median(logs[counts > 0]), 0)
    if MAD_TO_SIGMA * median(np.abs(logs / errors)) < 2:
        # A median of few values strays further down than up.
        logs = np.where((logs > 4 * errors) | (logs < -4 * errors - 26 * errors**2), logs, 0)
    return np.exp(-logs)
