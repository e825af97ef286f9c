"""`decompose`, `pcp` and `godec`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksplit.api import options
from ranksplit.api.assembly import assemble
from ranksplit.api.inputs import Absent, Matrix, as_matrix
from ranksplit.api.placement import Resources, engine_for
from ranksplit.results.decomposition import Decomposition
from ranksplit.results.diagnosis import convergence_advice
from ranksplit.results.history import Status
from ranksplit.solvers import auto
from ranksplit.solvers import godec as go
from ranksplit.solvers import pcp as pursuit
from ranksplit.solvers.driver import Callback, drive
from ranksplit.support import linalg
from ranksplit.support.arrays import to_host
from ranksplit.support.errors import ConvergenceWarning, InputError
from ranksplit.support.files import PathLike

_INIT_RANK = 20  # How much of a whole starting matrix is kept when no rank is given.


def decompose(
    X: Any,
    *,
    rank: int | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int = 1000,
    mask: Any = None,
    absent: Absent = None,
    random_state: Any = 0,
    callback: Callback | None = None,
    n_jobs: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    warn: bool = True,
) -> Decomposition:
    """Split X into L + S + noise, finding the rank, the noise level and the outliers.

    Parameters
    ----------
    X : matrix
        Rows are samples. A NumPy, masked, memory-mapped, Zarr, Dask, torch or CuPy array, or a
        pandas or Polars frame. NaN means not observed. X is never changed.
    rank : int, optional
        The rank of L, if you know it. An offset shared by all rows counts as one.
    max_rank : int, optional
        A cap on the rank that is found.
    tol : float, optional
        The relative accuracy of L to aim for when there is no noise. With noise, the solve ends
        once L moves by far less than its statistical error.
    max_iter : int
        Iterations after which to give up, with a `ConvergenceWarning`.
    mask : array of bool, optional
        True where an entry is not observed, as in `numpy.ma`.
    absent : {"zero", "unknown"}, optional
        For scipy.sparse input, what the entries that are not stored mean.
    random_state : int, Generator or None
        Seeds the starting subspace. The default makes runs repeat.
    callback : callable, optional
        Called with each iteration's `Step`. Returning True stops the solve.
    n_jobs : int, optional
        Threads; by default one a core. The result does not depend on it.
    memory : int or str, optional
        A budget such as "2GB". If the solve would need more, its state is kept on disk.
    scratch : path, optional
        The folder for that state; by default the system's temporary one.
    warn : bool
        Whether to warn when the solve does not converge.

    Returns
    -------
    Decomposition

    Examples
    --------
    >>> import ranksplit as rs
    >>> problem = rs.datasets.planted(200, 100, rank=3, noise=0.01)
    >>> d = rs.decompose(problem.X)
    >>> d.rank, round(d.noise_level, 3)
    (3, 0.01)
    """
    matrix = as_matrix(X, mask, absent)
    settings = auto.Settings(
        rank=options.rank(rank, matrix.shape),
        max_rank=options.max_rank(max_rank, matrix.shape),
        tol=options.tolerance(tol, 1e-8),
        variables=matrix.variables,
        precision=matrix.precision,
    )
    if (settings.rank or 0) > settings.max_rank:
        raise InputError(f"rank {rank} is above max_rank {max_rank}; give only one of them.")
    run = _Run(max_iter, random_state, callback, Resources(n_jobs, memory, scratch), warn)
    return run.solve("auto", matrix, auto.Decomposer, settings)


def pcp(
    X: Any,
    lam: float | None = None,
    *,
    mu: float | None = None,
    rho: float | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int = 1000,
    mask: Any = None,
    absent: Absent = None,
    random_state: Any = 0,
    callback: Callback | None = None,
    n_jobs: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    warn: bool = True,
) -> Decomposition:
    """Principal Component Pursuit: minimise ||L||_* + lam ||S||_1 subject to L + S = X.

    By default it reaches the convex optimum, and reports `duality_gap`. The model has no noise,
    so on noisy data that optimum has a high rank and a dense S; `decompose` suits such data.

    Parameters
    ----------
    lam : float, optional
        The price of outliers: higher gives a sparser S. By default 1 / sqrt(max(X.shape)).
    mu : float, optional
        The first penalty, in units of 1 / X. By default it follows from the data.
    rho : float, optional
        Selects the classic schedule: mu grows by this factor every iteration, and the solve ends
        when the residual is under `tol`. That can freeze short of the optimum.
    tol : float, optional
        The relative residual to reach. By default 1e-7 where L is recovered exactly, and
        otherwise what puts L within 1e-3 of the optimum.
    X, max_rank, max_iter, mask, absent, random_state, callback, n_jobs, memory, scratch, warn
        As in `decompose`.

    Examples
    --------
    >>> import ranksplit as rs
    >>> problem = rs.datasets.planted(200, 100, rank=3)
    >>> L, S = rs.pcp(problem.X)
    >>> rs.metrics.relative_error(L, problem.low_rank) < 1e-5
    True
    """
    matrix = as_matrix(X, mask, absent).symmetric()
    settings = pursuit.Settings(
        lam=options.number("lam", lam),
        mu=options.number("mu", mu),
        rho=options.number("rho", rho, above=1, or_equal=True),
        tol=options.number("tol", tol, or_equal=True),
        max_rank=options.max_rank(max_rank, matrix.shape),
    )
    run = _Run(max_iter, random_state, callback, Resources(n_jobs, memory, scratch), warn)
    return run.solve("pcp", matrix, pursuit.PrincipalComponentPursuit, settings)


def godec(
    X: Any,
    rank: int | None = None,
    sparsity: int | float | None = None,
    *,
    lam: float | None = None,
    power: int = 0,
    init: Any = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int = 1000,
    mask: Any = None,
    absent: Absent = None,
    random_state: Any = 0,
    callback: Callback | None = None,
    n_jobs: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    warn: bool = True,
) -> Decomposition:
    """GoDec: the best fit L + S with L of a given rank and S of a given number of entries.

    Parameters
    ----------
    rank : int, optional
        The rank of L. By default the one that `decompose` finds, up to `max_rank`.
    sparsity : int or float, optional
        The number of entries in S (an int), or their share of the observed ones (a float). By
        default the number that `decompose` finds.
    lam : float, optional
        Selects the soft-threshold variant, in place of `sparsity`: S is X - L shrunk by `lam`,
        which is in the units of X.
    power : int
        Extra power steps for each projection. Each starts from the last, so 0 is usually enough.
    init : array, optional
        A first L: one row, such as an empty background, or a matrix of X's shape. By default
        `decompose`'s L if that was asked for the rank or the count, and otherwise zero.
    tol : float, optional
        Stop when an iteration improves the objective by less than this share; by default 1e-4.
        With 0, all `max_iter` iterations run.
    X, max_rank, max_iter, mask, absent, random_state, callback, n_jobs, memory, scratch, warn
        As in `decompose`.

    Examples
    --------
    >>> import ranksplit as rs
    >>> problem = rs.datasets.planted(200, 100, rank=3, outliers=0.05, noise=0.01)
    >>> rs.godec(problem.X, rank=3, sparsity=0.05).n_outliers
    1000
    """
    matrix = as_matrix(X, mask, absent)
    rank, sparsity = options.rank(rank, matrix.shape), options.sparsity(sparsity, matrix.shape)
    lam, tol = options.number("lam", lam), options.tolerance(tol, 1e-4)
    power = options.whole("power", power, 0)
    if lam is not None and sparsity is not None:
        raise InputError(
            "Give sparsity (the k largest entries) or lam (a soft threshold), not both."
        )
    run = _Run(max_iter, random_state, callback, Resources(n_jobs, memory, scratch), warn)
    first = None if init is None else _starting_factors(init, matrix.shape, rank)
    if rank is None or (sparsity is None and lam is None):
        cap = options.max_rank(max_rank, matrix.shape)
        guide = auto.Settings(rank, cap, 1e-8, matrix.variables, matrix.precision)
        quietly = _Run(1000, random_state, None, run.resources, False)
        found = quietly.solve("auto", matrix, auto.Decomposer, guide)
        rank = found.rank if rank is None else rank
        sparsity = found.n_outliers if sparsity is None and lam is None else sparsity
        first = first or (to_host(found.parts.left), to_host(found.parts.right))
        del found
    matrix = matrix.symmetric()
    start = (first[1].T, first[0].T) if first and matrix.flipped else first
    settings = go.Settings(rank, sparsity, lam, power, tol, start, matrix.variables)
    return run.solve("godec", matrix, go.GoDec, settings)


METHODS: dict[str, Callable[..., Decomposition]] = {"auto": decompose, "pcp": pcp, "godec": godec}


@dataclass(frozen=True)
class _Run:
    """The keywords that mean the same to every method."""

    max_iter: int
    random_state: Any
    callback: Callback | None
    resources: Resources
    warn: bool

    def solve(self, method: str, matrix: Matrix, solver_class: Any, settings: Any) -> Decomposition:
        max_iter, rng = (
            options.whole("max_iter", self.max_iter, 1),
            options.generator(self.random_state),
        )
        # `decompose` promises to stay within 1.5 copies of X, so it makes no packed one.
        with engine_for(matrix, self.resources, pack=method != "auto") as engine:
            solver = solver_class(engine, settings, rng)
            history, status = drive(solver, max_iter, self.callback)
            outcome = solver.finish()
            result = assemble(method, matrix, engine, self.resources, outcome, history, status)
        if status == Status.MAX_ITER and self.warn:
            warnings.warn(convergence_advice(result), ConvergenceWarning, stacklevel=3)
        return result


def _starting_factors(
    init: Any, shape: tuple[int, int], rank: int | None
) -> tuple[np.ndarray, np.ndarray]:
    (m, n), first = shape, to_host(init)
    if first.dtype.kind not in "biufc" or not np.isfinite(first).all():
        raise InputError("init must hold finite numbers only.")
    first = first.astype(np.result_type(first, float))
    if first.shape == shape:
        return linalg.leading_factors(first, rank or min(_INIT_RANK, m, n))
    if first.size != n:
        raise InputError(f"init must be one row of {n} values or {m} x {n}, not {first.shape}.")
    return np.ones((m, 1)), first.reshape(1, n)
