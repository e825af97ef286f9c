"""`complete` and `complete_ratings`: check the input, and choose the model."""

import numbers
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ranksplit.api.frames import unwrap
from ranksplit.completion.estimates import Fit
from ranksplit.completion.ids import Ids
from ranksplit.completion.inputs import as_ratings, as_table, gather_ratings
from ranksplit.completion.ratings import fit_ratings
from ranksplit.completion.result import Completion, stored_entries
from ranksplit.completion.scale import Scale
from ranksplit.completion.tuning import Search
from ranksplit.support.errors import ConvergenceWarning, InputError
from ranksplit.support.threads import Workers

_MOSTLY_EMPTY = 0.3  # A table with less than this share observed, in whole steps, holds ratings.
_FEWEST_STEPS = 8  # A shorter series shows nothing about time.


def complete(
    X: Any,
    ordered: bool = False,
    *,
    period: int | None = None,
    rank: int | None = None,
    max_rank: int | None = None,
    tol: float = 0.01,
    max_iter: int = 200,
    random_state: Any = 0,
    callback: Callable[[int], Any] | None = None,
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
        Called after each sweep with the number of sweeps so far.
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
    _check_options(tol, period=period, rank=rank, max_rank=max_rank, max_iter=max_iter)
    ordered = bool(ordered or period)
    X, labels = unwrap(X)
    observed = as_ratings(X) if sp.issparse(X) else as_table(X)
    height, width = observed.shape
    if ordered and sp.issparse(observed):
        raise InputError("A time series must be dense, with NaN for its gaps.")
    if period and not 2 <= period <= height / 2:
        raise InputError(f"period must be from 2 to half of the {height:,} rows, not {period}.")

    seed = int(np.random.default_rng(random_state).integers(2**31))
    with Workers(n_jobs) as workers:
        search = Search(workers, seed, rank, max_rank, tol, max_iter, callback)
        if sp.issparse(observed):
            fit = fit_ratings(observed, search)
        else:
            fit = _fit_dense(observed.astype(float, copy=False), search, ordered, period)
    fit.choices.update(converged=search.converged, n_iter=search.n_iter)
    if not search.converged:
        message = f"The fit was still moving after {max_iter} sweeps; raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Completion(observed, fit, Ids("row", height), Ids("column", width), labels)


def complete_ratings(
    users: ArrayLike, items: ArrayLike, ratings: ArrayLike, **options: Any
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
    return replace(complete(observed, **options), users=user_ids, items=item_ids)


def _fit_dense(table: np.ndarray, search: Search, ordered: bool, period: int | None) -> Fit:
    # Imported here, so that ratings do not wait for SciPy's optimisers or the solvers.
    from ranksplit.completion.series import fit_series
    from ranksplit.completion.tables import fit_table

    seen = ~np.isnan(table)
    if ordered and len(table) >= _FEWEST_STEPS:
        return fit_series(table, search, period)
    if seen.mean() < _MOSTLY_EMPTY and Scale.of(table[seen]).levels:
        return fit_ratings(stored_entries(table), search)
    return fit_table(table, search)


def _check_options(tol: float, **counts: int | None) -> None:
    if not (isinstance(tol, numbers.Real) and tol > 0):
        raise InputError(f"tol must be a positive number, not {tol!r}.")
    for name, value in counts.items():
        optional = value is None and name != "max_iter"
        if not optional and not (isinstance(value, numbers.Integral) and value >= 1):
            raise InputError(f"{name} must be a whole number from 1, not {value!r}.")
    if (counts["rank"] or 0) > (counts["max_rank"] or np.inf):
        raise InputError("rank is above max_rank; give only one of them.")
