"""`complete` and `complete_ratings`: check the input, and choose the model."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ranksplit.api import options
from ranksplit.completion.estimates import Fit, Grid
from ranksplit.completion.ids import Ids
from ranksplit.completion.inputs import as_ratings, as_table, gather_ratings
from ranksplit.completion.ratings import fit_ratings
from ranksplit.completion.result import Completion, stored_entries
from ranksplit.completion.scale import Scale
from ranksplit.completion.tuning import Search
from ranksplit.results.history import Step
from ranksplit.support.errors import ConvergenceWarning, InputError
from ranksplit.support.frames import unwrap
from ranksplit.support.threads import Workers

_MOSTLY_EMPTY = 0.3  # A table with less than this share observed, in whole steps, holds ratings.
_FEWEST_AMOUNTS = 30  # So many values without a negative one show that there are none.
_FEWEST_ALIKE, _ALIKE = 5, 10  # Columns within this factor in size are taken to share units.
_FEWEST_STEPS = 8  # A shorter series shows nothing about time.


def complete(
    X: Any,
    ordered: bool = False,
    *,
    period: int | None = None,
    rank: int | None = None,
    max_rank: int | None = None,
    tol: float = 0.02,
    max_iter: int = 200,
    random_state: Any = 0,
    callback: Callable[[Step], object] | None = None,
    n_jobs: int | None = None,
) -> Completion:
    """Fill a matrix's missing entries, ignoring the corrupt ones.

    Parameters
    ----------
    X
        An array, masked array or data frame with NaN for gaps; or a SciPy sparse matrix of
        ratings, users by items, whose stored entries are the observed ones.
    ordered
        Whether the rows are equal steps in time. Smoothness and cycles then help.
    period
        The rows in one cycle, which implies `ordered`. By default it is found.
    rank, max_rank
        The number of factors, or a bound on it. By default it is chosen on held-out entries.
    tol
        A fit stops when a sweep moves its predictions by less than this share of their error.
    max_iter
        The most sweeps for each model that is tried.
    random_state
        The seed.
    callback
        Called after each sweep with its `iteration`, `rank` and standardised `residual`. If it
        returns True, the fit is wound up in as few sweeps as it can be.
    n_jobs
        Threads to use. By default one a core.

    Returns
    -------
    Completion
        With `filled`, `outliers`, `predict`, `top_items`, `suspects` and `fake_groups`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.outer(np.arange(1.0, 41), np.arange(1.0, 21))
    >>> X[2, 3], X[5, 5] = np.nan, 9999
    >>> c = complete(X)
    >>> round(c.filled[2, 3]), np.argwhere(c.outliers).tolist()
    (12, [[5, 5]])
    """
    options.number("tol", tol)
    options.whole("max_iter", max_iter, 1)
    for name, count in {"period": period, "rank": rank, "max_rank": max_rank}.items():
        if count is not None:
            options.whole(name, count, 1)
    if rank and max_rank and rank > max_rank:
        raise InputError(f"rank {rank} is above max_rank {max_rank}; give only one of them.")
    ordered = bool(ordered or period)
    X, labels = unwrap(X)
    observed = as_ratings(X) if sp.issparse(X) else as_table(X)
    height, width = observed.shape
    if ordered and sp.issparse(observed):
        raise InputError("A time series must be dense, with NaN for its gaps.")
    if period and not 2 <= period <= height / 2:
        raise InputError(f"period must be from 2 to half of the {height:,} rows, not {period}.")

    seed = int(options.generator(random_state).integers(2**31))
    with Workers(n_jobs) as workers:
        search = Search(workers, seed, rank, max_rank, tol, max_iter, callback)
        if sp.issparse(observed):
            fit = fit_ratings(observed, search)
        else:
            fit = _fit_dense(observed.astype(float, copy=False), search, ordered, period)
    fit.choices.update(converged=search.converged, n_iter=search.n_iter)
    if not search.converged and not search.stopped:
        message = f"The fit was still moving after {max_iter} sweeps; raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Completion(observed, fit, Ids("row", height), Ids("column", width), labels)


def complete_ratings(
    users: ArrayLike, items: ArrayLike, ratings: ArrayLike, **keywords: Any
) -> Completion:
    """`complete` for (user, item, rating) triples, whose ids may be any numbers or text.

    The result takes and gives those ids. A pair that is rated twice counts once, at its mean.

    Examples
    --------
    >>> c = complete_ratings(["ann", "ann", "bo", "bo"], [1, 2, 1, 3], [5, 3, 4, 2])
    >>> c.top_items("ann").items.tolist()
    [3]
    """
    (user_ids, rows), (item_ids, cols) = Ids.collect("user", users), Ids.collect("item", items)
    observed = gather_ratings(rows, cols, ratings, (user_ids.count, item_ids.count))
    return replace(complete(observed, **keywords), users=user_ids, items=item_ids)


def _fit_dense(table: np.ndarray, search: Search, ordered: bool, period: int | None) -> Fit:
    # Imported here, so that ratings do not wait for SciPy's optimisers or the solvers.
    from ranksplit.completion.series import fit_series
    from ranksplit.completion.tables import fit_table

    seen, ordered = ~np.isnan(table), ordered and len(table) >= _FEWEST_STEPS
    if not ordered and seen.mean() < _MOSTLY_EMPTY and Scale.of(table[seen]).levels:
        return fit_ratings(stored_entries(table), search)
    alive = seen.any(axis=0)
    table = table if alive.all() else table[:, alive]
    fit = fit_series(table, search, period) if ordered else fit_table(table, search)
    assert isinstance(fit.estimate, Grid)
    cells = _within_reason(fit.estimate.cells, table, fit)
    return replace(fit, estimate=Grid(cells if alive.all() else _widen(cells, alive)))


def _within_reason(cells: np.ndarray, table: np.ndarray, fit: Fit) -> np.ndarray:
    """Keep constant columns constant, and columns of amounts from going negative."""
    trusted = table.copy()
    trusted[~np.isnan(table)] += np.where(fit.scores > fit.threshold, np.nan, 0)
    low, high = np.fmin.reduce(trusted), np.fmax.reduce(trusted)
    amounts = (~np.isnan(trusted)).sum(axis=0) >= _FEWEST_AMOUNTS
    cells = np.where(amounts & (low >= 0), cells.clip(0), cells)
    return np.where(low == high, low, cells)


def _widen(cells: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """Put back the empty columns: at each row's mean if all columns are alike, else as NaN."""
    wide = np.full((len(cells), len(alive)), np.nan)
    wide[:, alive] = cells
    small, large = np.quantile(np.abs(cells).mean(axis=0), [0.1, 0.9])
    if cells.shape[1] >= _FEWEST_ALIKE and large <= _ALIKE * small:
        wide[:, ~alive] = cells.mean(axis=1, keepdims=True)
    else:
        warnings.warn(
            f"Columns {np.flatnonzero(~alive)[:10].tolist()} have no observed entry, and the "
            "others do not suggest their units, so they stay NaN.",
            stacklevel=4,
        )
    return wide
