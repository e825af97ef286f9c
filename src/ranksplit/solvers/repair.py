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


class Repairs(NamedTuple):
    """How many lines were in doubt, and how many of them now fit better."""

    doubted: int = 0
    repaired: int = 0


def repair(
    engine: Engine,
    facts: Survey,
    factors: Factors,
    level: float,
    outliers: float,
    rng: np.random.Generator,
    *,
    last: bool,
) -> Repairs:
    """Refit the lines with far more outliers, or far fewer inliers, than most.

    A few such rows do the others no harm, so they wait for the `last` call.
    """
    m, n = engine.shape
    share, inliers = outliers / facts.observed, (facts.observed - outliers) / (m * n)

    def doubt(length: int) -> sweeps.Doubt:
        room = max(1 - share - factors.rank / length, 0.2)
        return sweeps.Doubt(level, share + (0.2 if length <= _SHORT else 0.3) * room, 0.4 * inliers)

    marked, repaired = engine.run(sweeps.mark_rows, doubt(n)), 0
    if marked["doubted"] > (0 if last else _HARMLESS * m):
        exact_fits = _exact_fits(factors.right, rng)
        repaired = engine.run(sweeps.refit_rows, factors, level, exact_fits)["repaired"]
    chosen = doubt(m).falls_on(Tally(facts.observed_by_column, marked["inliers"]), m)
    doubted = marked["doubted"] + int(chosen.sum())
    if not chosen.any():
        return Repairs(doubted, repaired)
    rows, columns = sampled_rows(engine, facts), np.flatnonzero(chosen)
    then = functools.partial(sweeps.refit_columns, level=level)
    refit = engine.run(sweeps.sample_columns, factors, rows, columns, then=then)
    chosen[columns] = refit["better"]
    if chosen.any():
        engine.run(sweeps.reset_columns, factors, chosen, refit["fit"][refit["better"]])
    return Repairs(doubted, repaired + int(chosen.sum()))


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
