"""Which of Z's components belong in L."""

import math

import numpy as np

from ranksplit.kernels.rules import GARROTE
from ranksplit.solvers import noise
from ranksplit.solvers.descent import Descent
from ranksplit.sweeps.iteration import Probe, look_at_kept
from ranksplit.sweeps.repair import fourth_powers

_MARGIN = 1.05  # Over the noise edge, to join L: its own fluctuation at small sizes.
_FINAL_MARGIN = 1.15  # To stay in L. Under this, a component adds more noise than signal.
_TOGETHER = 0.6  # Newcomers join with the largest of them only if they are this close to it.
_GOOD_FIT = 0.25  # Noise under this share of the signal makes the rule cautious.
_STRONG = 2.0  # In noise norms of one long line, which no line of clipped outliers reaches.
_VISIBLE = 0.015  # Of L's largest singular value.
_FEW = 6  # A component on fewer lines than this is those lines' error.
_GRAM_BUDGET = 5e10  # Operations that a look at the whole residual spectrum may cost.


class RankRule:
    """Components join when they clear the noise edge and the rest of L has settled.

    Once L explains the data well the rule turns cautious: on real scenes the residual never
    becomes white, and its weak patterns are shadows and slow objects. A weak component then
    joins only if the residual's whole spectrum shows a step, or white noise, just after it.
    """

    def __init__(self, descent: Descent, given: bool) -> None:
        self.descent, self.given, self.shape = descent, given, descent.engine.shape
        self.limit, self.vouched, self.white = descent.cap, 0, True
        self._guard, self._growing = math.inf, False
        self._pruned_at: float | None = None

    def edge(self, floor: float) -> float:
        """The singular value that noise alone can reach in Z."""
        d = self.descent
        # While the threshold lags behind sigma, lines that lag too have residuals of its size.
        lagging = d.threshold.level / 3 if d.threshold.rule == GARROTE else 0.0
        unit_edge = noise.edge(self.shape, min(d.rank, self.shape[1] - 1)) * d.facts.unevenness
        rounding = 20 * d.eps * d.top_value
        return max(_MARGIN * max(d.target_noise, lagging, floor) * unit_edge, rounding)

    def choose(self, floor: float, *, settled: bool) -> None:
        """Set L's rank and shrinkage for the next iteration."""
        d, edge = self.descent, self.edge(floor)
        values, rank, level = d.spectrum.values, d.rank, edge
        if not settled:
            # While L is still moving, a component may be nothing but the trace of its error.
            self._guard = min(self._guard, d.change / 2 / math.sqrt(max(rank, 1)))
            level = max(edge, self._guard)
        joining = _count_over(values, max(level, _TOGETHER * d.next_value))
        if self._cautious():
            joining = min(joining, max(self.vouched, _count_over(values, self._strong())))
        in_a_run = self._growing and rank > 0 and d.next_value > 0.8 * values[rank - 1]
        dominant = d.next_value > 4 * max(edge, d.change / 2)
        if not (settled or in_a_run or dominant or rank >= len(values) - 1):
            joining = 0
        d.take(min(self.limit, max(rank, joining)), level)
        self._growing = d.rank > rank

    def textured(self, floor: float) -> bool:
        """Whether the residual is full of weak patterns, as a real scene's is."""
        d = self.descent
        spare = d.spectrum.values[d.rank :]
        return self._cautious() and len(spare) > 3 and spare[3] > self.edge(floor)

    def weak_newcomer(self, floor: float) -> bool:
        """Whether one noisy variable could be all there is to the next component."""
        return not self._cautious() and self.edge(floor) < self.descent.next_value < self._strong()

    def too_weak(self, floor: float) -> int:
        """How many of L's components do not earn their place in the final fit."""
        values = self.descent.spectrum.values[: self.descent.rank]
        return int((values <= self.edge(floor) * _FINAL_MARGIN / _MARGIN).sum())

    def prune(self, floor: float) -> bool:
        """Drop trailing components that sit on a few lines, or undo that if the fit suffered."""
        d = self.descent
        if self._pruned_at is not None and d.sigma > 3 * self._pruned_at:
            self.limit, self._pruned_at = d.cap, math.inf
            return True
        if self.given or d.rank < 2 or self._pruned_at == math.inf:
            return False
        down = d.engine.run(fourth_powers, d.spectrum.mix[:, : d.rank])["sums"]
        across = (np.abs(d.spectrum.right[: d.rank]) ** 4).sum(axis=1)
        few = [min(_FEW, length / 20) for length in self.shape]
        broad = int(np.flatnonzero((down * few[0] < 1) & (across * few[1] < 1)).max(initial=0)) + 1
        if broad == d.rank:
            return False
        self.limit, self._pruned_at = broad, max(d.sigma, floor)
        # The threshold goes back up to the size of what is dropped, so that L can absorb it.
        level = max(d.threshold.level, float(d.values[broad]) / math.sqrt(self.shape[0]))
        d.take(broad, self.edge(floor))
        d.restart(d.factors, level / 2, d.threshold._replace(level=level), broad)
        return True

    def look_ahead(self, floor: float) -> bool:
        """If caution is holding components back, vouch for those that stand clear."""
        d, (m, n), edge = self.descent, self.shape, self.edge(floor)
        if not self._cautious() or d.next_value <= edge or d.rank >= self.limit:
            return False
        if (m + 20 * n) * n * n <= _GRAM_BUDGET:
            gram = d.engine.run(look_at_kept, d.threshold, Probe())["gram"]
            values = np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))
            margin = (_MARGIN + 0.03) * d.facts.unevenness
            clear = noise.standing_clear(values, self.shape, d.rank, margin)
        else:
            above = d.spectrum.values[d.rank :] > edge
            clear = 0 if above.all() else int(above.sum())
        more, self.white = d.rank + clear > max(self.vouched, d.rank), clear > 0
        self.vouched = d.rank + clear
        return more

    def _cautious(self) -> bool:
        return not self.given and self.descent.sigma < _GOOD_FIT * self.descent.signal

    def _strong(self) -> float:
        """The least for a newcomer under caution: lower if it is a visible part of L."""
        d = self.descent
        line, visible = d.target_noise * math.sqrt(self.shape[0]), _VISIBLE * d.values[:1].sum()
        return min(max(float(visible), _STRONG * line), 2 * _STRONG * line)


def _count_over(values: np.ndarray, level: float) -> int:
    return int(np.count_nonzero(values > level))
