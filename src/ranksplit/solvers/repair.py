"""Finding the rows and columns that a solve has left behind, and refitting them."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from ranksplit.kernels.rules import Tally
from ranksplit.solvers.survey import Survey, sampled_rows
from ranksplit.sweeps import repair as sweeps
from ranksplit.sweeps.block import Engine, Factors

_SHORT = 40  # In rows up to this long, a few unlucky outliers can outvote the rest.
_MOST_FITS = 80
_HARMLESS = 0.01  # The share of the rows that may lag while the search goes on.
_ALIKE = 0.12  # A smaller change in the number of doubted rows is no change.


class Repairs(NamedTuple):
    """How many lines were in doubt, and how many of them now fit better."""

    doubted: int = 0
    repaired: int = 0


class Repairer:
    """Refits the lines with far more outliers, or far fewer inliers, than most."""

    def __init__(self, engine: Engine, facts: Survey, rng: np.random.Generator) -> None:
        self.engine, self.facts, self.rng = engine, facts, rng
        self._tried = (0, 0.0, 0)  # The rank, level and doubted rows at the last standstill.

    def run(
        self, factors: Factors, scales: sweeps.Scales, outliers: float, *, still: bool
    ) -> Repairs:
        """A few such rows do the others no harm, so they wait until the solve stands `still`."""
        engine, facts, (m, n) = self.engine, self.facts, self.engine.shape
        share, inliers = outliers / facts.observed, (facts.observed - outliers) / (m * n)

        def doubt(length: int) -> sweeps.Doubt:
            room = max(1 - share - factors.rank / length, 0.2)
            excess = (0.2 if length <= _SHORT else 0.3) * room
            return sweeps.Doubt(scales.level, share + excess, 0.4 * inliers)

        marked, repaired = engine.run(sweeps.mark_rows, doubt(n)), 0
        rows = marked["doubted"]
        if self._worth_a_try(factors.rank, scales.level, rows) if still else rows > _HARMLESS * m:
            exact_fits = _exact_fits(factors.right, self.rng)
            repaired = engine.run(sweeps.refit_rows, factors, scales, exact_fits)["repaired"]
        chosen = doubt(m).falls_on(Tally(facts.observed_by_column, marked["inliers"]), m)
        doubted = rows + int(chosen.sum())
        if chosen.any():
            repaired += self._refit_columns(factors, scales, chosen)
        return Repairs(doubted, repaired)

    def _worth_a_try(self, rank: int, level: float, rows: int) -> bool:
        """Rows that stay in doubt after a refit do have that many outliers."""
        (old_rank, old_level, old_rows), self._tried = self._tried, (rank, level, rows)
        slight = min(_ALIKE * rows, _HARMLESS / 2 * self.engine.shape[0])
        alike = rank == old_rank and level > old_level / 2 and abs(rows - old_rows) < slight
        return rows > 0 and not alike

    def _refit_columns(self, factors: Factors, scales: sweeps.Scales, chosen: np.ndarray) -> int:
        rows, columns = sampled_rows(self.engine, self.facts), np.flatnonzero(chosen)
        then = functools.partial(sweeps.refit_columns, scales=scales)
        refit = self.engine.run(sweeps.sample_columns, factors, rows, columns, then=then)
        chosen[columns] = refit["better"]
        if chosen.any():
            self.engine.run(sweeps.reset_columns, factors, chosen, refit["fit"][refit["better"]])
        return int(chosen.sum())


def _exact_fits(basis: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Maps from a short row to the coordinates that match some of its entries exactly."""
    rank, n = basis.shape
    if n > _SHORT or rank > 6:
        return None
    if math.comb(n, rank) <= _MOST_FITS:
        subsets = np.array(list(itertools.combinations(range(n), rank)))
    else:
        subsets = rng.permuted(np.tile(np.arange(n), (_MOST_FITS, 1)), axis=1)[:, :rank]
    fits = np.zeros((len(subsets), n, rank), basis.dtype)
    fits[np.arange(len(subsets))[:, None], subsets] = np.linalg.pinv(basis.T[subsets].mT)
    return fits
