"""The default solver: X = L + S + noise, with the rank, noise level and outliers found.

1. Search. Entries are thresholded a few robust sigmas out and singular values at the noise edge,
   both by the garrote. As components join L the residual shrinks, and both thresholds follow it.
2. Break through. A search can stall where many outliers hide a high rank. Both thresholds are
   then forced down slowly, and the result is kept only if a clear gap opens in the spectrum.
3. Refit. At the rank found, L is fitted to the inliers with no shrinkage.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ranksplit.kernels.rules import GARROTE, SHARP, Threshold
from ranksplit.results.history import Step
from ranksplit.solvers import noise
from ranksplit.solvers.descent import Descent
from ranksplit.solvers.outcome import Outcome, conclude
from ranksplit.solvers.ranks import RankRule
from ranksplit.solvers.repair import Repairer, Repairs
from ranksplit.solvers.survey import constant_lines, survey
from ranksplit.solvers.whitening import Whitening
from ranksplit.support import linalg
from ranksplit.support.quantiles import median
from ranksplit.sweeps.block import Engine
from ranksplit.sweeps.finish import Cut
from ranksplit.sweeps.repair import Scales

# Entry thresholds, in sigmas. The first is low so that a block of outliers cannot lead Z.
_FIRST_WIDTH, _SEARCH_WIDTH, _FINAL_WIDTH = 1.6, 2.2, 2.5
# Moves of E, in units of L's statistical error: to admit components, to review, to stop.
_QUIET, _STILL, _DONE = 0.6, 0.08, 0.02
_PATIENCE = 25  # Iterations at one rank and threshold after which a slow creep counts as still.
_MOST_REVIEWS = 8
# The threshold stays over this many of the slowest column's steps. L fills a hole far more slowly.
_LAG, _LAG_IN_HOLES = 3, 20
_DECAY = 1 / 1.06
_RATIOS = (1.0, 0.8)  # Singular value threshold over PCP's: for low ranks, then for high ones.

Steps = Iterator[tuple[Step, bool]]


@dataclass(frozen=True)
class Settings:
    """`variables` is the axis of the user's columns, and `precision` that of the input's dtype."""

    rank: int | None
    max_rank: int
    tol: float
    variables: int
    precision: float


class Decomposer:
    def __init__(self, engine: Engine, settings: Settings, rng: np.random.Generator) -> None:
        if engine.shape[1] == 1 and settings.rank is None:
            settings = replace(settings, rank=1)  # A lone row has nothing to disagree with.
        self.engine, self.settings = engine, settings
        self.facts = survey(engine)
        self.whitening = Whitening(engine, self.facts, settings.variables, settings.precision)
        self.descent = Descent(engine, self.facts, self._rank_cap(), self.whitening.flat_share, rng)
        self.repairer = Repairer(engine, self.facts, rng)

    def steps(self) -> Steps:
        self._restart(_FIRST_WIDTH)
        yield from self._search()
        if self._stalled():
            for ratio in _RATIOS:
                if (yield from self._break_through(ratio)):
                    break
            else:
                self._restart(_FIRST_WIDTH)
            yield from self._search()
        yield from self._refit()

    def finish(self) -> Outcome:
        d, weights = self.descent, self.whitening.weights
        excess = d.sums.outliers - self.facts.observed * noise.tail_share(_FINAL_WIDTH)
        level = max(
            noise.flagging_width(self.facts.observed, excess) * d.sigma, self._exact_level()
        )
        # The leave-one-out residual carries L's own error, on top of the noise.
        sigma = d.sigma * math.sqrt(max(1 - d.freedom * d.threshold.gain, 0.05))
        typical = median(weights)
        details = {
            "threshold": level / typical / self.facts.unit,
            "columns_scaled": bool(np.ptp(weights) > 0),
            "white_residual": self.ranks.white,
            "rank_capped": self.settings.rank is None and d.rank == d.cap < self.engine.shape[1],
        }
        by_column = weights if self.settings.variables == 1 else 1.0
        cut = Cut(level, by_state=True)
        return conclude(
            self.engine, self.facts, d.factors, cut, sigma / typical, details, by_column
        )

    def _search(self) -> Steps:
        d, calm, reviews = self.descent, 0, 0
        self.ranks = RankRule(d, given=self.settings.rank is not None)
        lag = _LAG_IN_HOLES if self.facts.unevenness > 1.01 else _LAG
        self.reviewed_at, checkpoint, checks = d.sigma, d.sigma / 10, 2
        if self.ranks.weak_newcomer(self._floor()):
            self._reweigh()
        self.ranks.choose(self._floor(), settled=True)
        while True:
            rank, waiting, floor = d.rank, d.next_value, self._floor()
            # The threshold waits for the slowest column, which it would otherwise leave behind.
            wanted = _SEARCH_WIDTH * max(d.sigma, floor)
            level = max(wanted, min(0.95 * d.threshold.level, lag * d.drift))
            d.follow(level, GARROTE, _SEARCH_WIDTH)
            moved, lowest = self._moved(), level < 1.3 * _SEARCH_WIDTH * max(d.sigma, floor)
            if floor < d.sigma < checkpoint:
                checks = 2 if self._repair(still=False).repaired else checks - 1
                checkpoint = d.sigma / 10 if checks else 0.0
            if d.sigma < 0.8 * self.reviewed_at and self.ranks.weak_newcomer(floor):
                self._reweigh()
            self.ranks.choose(floor, settled=lowest and moved < _QUIET)
            yield self._step(), False
            calm = calm + 1 if d.rank == rank and lowest else 0
            unseen = d.next_value > max(1.03 * waiting, 0.7 * self.ranks.edge(floor))
            exact = self._exact() and level < 30 * floor and d.rank == rank
            if not unseen and (
                exact or calm > _PATIENCE or (calm and moved < self._enough(_STILL))
            ):
                vouched = max(self.ranks.vouched, d.rank)
                if reviews >= _MOST_REVIEWS or not self._review():
                    return
                # A real scene always offers another reweighing, and gains nothing after the second.
                reviews += _MOST_REVIEWS // 2 if self.ranks.textured(floor) else 1
                if self.ranks.vouched > vouched:  # What looked like texture was structure.
                    reviews = 0
                calm, checkpoint, checks = 0, d.sigma / 10, 2
                self.ranks.choose(floor, settled=not exact)

    def _review(self) -> bool:
        """At a standstill, act on any reason to go on."""
        if self.ranks.prune(self._floor()):
            return True
        doubted, repaired = self._repair(still=True)
        # Once most entries fit exactly, only a line that does not can call for other weights.
        reweighed = (doubted > repaired or not self._exact()) and self._reweigh()
        return repaired > 0 or reweighed or self.ranks.look_ahead(self._floor())

    def _stalled(self) -> bool:
        d = self.descent
        excess = d.sums.outliers / self.facts.observed - noise.tail_share(_SEARCH_WIDTH)
        poor = d.sigma > 0.4 * d.signal or (d.freedom + excess > 0.5 and d.sigma > self._floor())
        room = d.rank < self.settings.max_rank and self.engine.shape[1] >= 20
        # Without outliers the noise edge is the best test there is, and nothing is hidden.
        return poor and room and excess > 0.025

    def _break_through(self, ratio: float) -> Generator[tuple[Step, bool], None, bool]:
        d, (m, n) = self.descent, self.engine.shape
        self._restart(_FINAL_WIDTH, gain=2.0)
        lowest, reach = d.threshold.level / 300, ratio * math.sqrt(m)
        d.take(d.cap, reach * d.threshold.level)
        while True:
            d.force(_DECAY)
            level = d.threshold.level
            d.take(d.cap, reach * level)
            yield self._step(), False
            filled = (d.sums.outliers + d.rank * (m + n - d.rank)) / self.facts.observed
            if d.rank and d.values[-1] > 12 * reach * level and filled < 1:
                d.restart(d.factors, level / _SEARCH_WIDTH, Threshold(level, GARROTE, 1.5), d.rank)
                return True
            too_high = self.settings.rank is None and d.rank == d.cap < self.settings.max_rank
            if too_high or filled > 1.15 or level < lowest:
                return False

    def _refit(self) -> Steps:
        d, given, moves = self.descent, self.settings.rank, []
        d.take(d.rank - self.ranks.too_weak(self._floor()) if given is None else given, 0.0)
        if len(d.spectrum.values) < (given or 0):
            d.look(2)
        while True:
            floor = self._floor()
            d.follow(_FINAL_WIDTH * max(d.sigma, floor), SHARP, _FINAL_WIDTH)
            moves.append(self._moved())
            creeping = len(moves) > 12 and moves[-1] > 0.5 * moves[-12]
            done = moves[-1] < (3 if self._exact() else self._enough(_DONE)) or creeping
            if given is None and self.ranks.too_weak(floor):
                d.take(d.rank - 1, 0.0)
                done = False
            yield self._step(), done and self.settings.tol > 0

    def _restart(self, width: float, gain: float | None = None) -> None:
        """Start from each variable's median."""
        w, d = self.whitening, self.descent
        start = constant_lines(self.engine, w.centre * w.weights, self.settings.variables)
        sigma = w.spread * median(w.weights / w.first_weights)
        gain = gain or min(2.0, 1.15 * d.entries / self.facts.observed)
        d.restart(start, sigma, Threshold(width * sigma, GARROTE, gain))

    def _reweigh(self) -> bool:
        d, across = self.descent, self.settings.variables == 1
        leverage = (np.abs(d.factors.right) ** 2).sum(axis=0) if across else np.zeros(1)
        ratio, self.reviewed_at = self.whitening.review(d.rank, leverage, self._floor()), d.sigma
        if ratio is not None:
            if across:
                d.subspace.basis = linalg.orthonormal_rows(d.subspace.basis * ratio)
            d.look(1)
        return ratio is not None

    def _repair(self, *, still: bool) -> Repairs:
        d = self.descent
        # A line that merely lags, within the threshold, catches up by itself.
        level = max(3 * d.sigma, d.threshold.level, self._exact_level())
        # In a real scene a line of outliers is an object, which a refit would pull into L.
        if d.rank == 0 or self.ranks.textured(self._floor()):
            return Repairs()
        done = self.repairer.run(d.factors, Scales(level, d.signal), d.sums.outliers, still=still)
        if done.repaired:
            d.look(1)
        return done

    def _moved(self) -> float:
        """How far E has just moved, in units of L's statistical error."""
        d = self.descent
        parameters = max(d.freedom * d.entries, self.engine.shape[0])
        return d.change / max(d.sigma, self._floor()) / math.sqrt(parameters)

    def _enough(self, move: float) -> float:
        """In a real scene L creeps for ever, by far less than the model's own error."""
        return _QUIET * 0.7 if self.ranks.textured(self._floor()) else move

    def _exact(self) -> bool:
        return self.descent.sigma < self._floor(rounding=0)

    def _floor(
        self, tolerance: float = 1.0, arithmetic: float = 1.0, rounding: float = 1.0
    ) -> float:
        """The residual that counts as exact: the largest of its three causes, each scaled."""
        eps = 6 * self.descent.eps
        return max(
            tolerance * max(self.settings.tol, 3 * eps) * self.whitening.spread,
            arithmetic * max(eps, self.settings.precision) * self.descent.signal,
            # A fit far finer than the data's step shows that the data was not rounded after all.
            rounding * self.whitening.rounding * (self.descent.sigma > self.whitening.rounding / 4),
        )

    def _exact_level(self) -> float:
        """The least that an outlier can be. One step of rounded data, sqrt(12) sigmas, passes."""
        return self._floor(tolerance=100, arithmetic=8, rounding=3)

    def _rank_cap(self) -> int:
        """The user's rank or cap, or the rank whose parameters use 85% of the observations."""
        if self.settings.rank is not None:
            return self.settings.rank
        sides = sum(self.engine.shape)
        most = (sides - math.sqrt(sides**2 - 4 * 0.85 * self.facts.observed)) / 2
        return min(self.settings.max_rank, max(1, int(most)))

    def _step(self) -> Step:
        d, unit = self.descent, self.facts.unit
        objective = d.sums.inlier_squares + d.sums.outliers * d.threshold.level**2
        residual = math.sqrt(d.sums.kept / self.facts.observed) / (
            d.signal or self.whitening.spread
        )
        return Step(
            residual, d.rank, d.sums.outliers / self.facts.observed, objective / unit / unit
        )
