"""Plant a problem like the user's, and see whether a method recovers it."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ranksplit import metrics
from ranksplit.api import METHODS, decompose
from ranksplit.datasets.matrices import Planted, planted
from ranksplit.io.matrices import read_matrix
from ranksplit.jobs.common import Progress, Reporter, no_progress, write_summary
from ranksplit.jobs.matrix import describe, solver_options
from ranksplit.results.decomposition import Decomposition
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike, output_folder
from ranksplit.support.quantiles import row_medians

if TYPE_CHECKING:
    from ranksplit.io.tables import ReadOptions

_MOST_ENTRIES = 20_000_000  # A larger file is stood in for by every so many of its long lines.
_SLACK = 1.5  # Times the oracle's error that passes.
_WORST = 0.3  # No error above this passes, however poor the oracle. L = X is far above it.
_PLAIN = 6  # Noise deviations above which an outlier has to be found.


@dataclass(frozen=True)
class Recipe:
    """What to plant. `noise` is relative to L's deviation; the others are counts and shares."""

    rows: int = 500
    columns: int = 200
    rank: int = 5
    outliers: float = 0.05
    noise: float = 0.0


@dataclass(frozen=True)
class Verdict:
    """L's relative error beside the most that passes, and how well S's support was found."""

    error: float
    allowed_error: float
    precision: float
    recall: float

    @property
    def passed(self) -> bool:
        return self.error <= self.allowed_error and min(self.precision, self.recall) >= 0.9


@dataclass(frozen=True)
class SelftestRun:
    """A finished `run_selftest`."""

    recipe: Recipe
    X: np.ndarray
    decomposition: Decomposition
    verdict: Verdict


def run_selftest(
    output: PathLike,
    *,
    like: PathLike | None = None,
    key: str | None = None,
    reading: "ReadOptions | None" = None,
    method: str = "auto",
    random_state: int = 0,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = no_progress,
    report: Reporter[SelftestRun] | None = None,
    **recipe_fields: Any,
) -> SelftestRun:
    """Plant a problem, solve it with no hints, and judge the answer.

    With `like`, the problem takes that file's shape, dtype, gaps and column scales and offsets,
    and the rank, noise and outlier share that `decompose` finds in it. `recipe_fields` (rows,
    columns, rank, outliers, noise) override those.

    Examples
    --------
    >>> run_selftest("checked", rows=100, columns=60, rank=2).verdict.passed
    True
    """
    solver_options(method, {})
    given = {name: value for name, value in recipe_fields.items() if value is not None}
    if like is not None and given.keys() & {"rows", "columns"}:
        raise InputError("--like sets the shape, so leave out --rows and --columns.")
    with output_folder(output, [], overwrite=overwrite, inputs=[like] if like else []) as folder:
        progress("Self-test", 0, 2)
        recipe, centre, spread, gaps, dtype = (
            Recipe(),
            np.zeros(1),
            np.ones(1),
            None,
            np.dtype(float),
        )
        if like is not None:
            sample = _sample(read_matrix(like, key, reading).values)
            recipe, centre, spread, dtype = _imitate(sample, n_jobs)
            gaps = ~np.isfinite(sample)
        recipe = replace(recipe, **given)
        if recipe.rows * recipe.columns > 10 * _MOST_ENTRIES:
            raise InputError(
                f"A self-test plants at most {10 * _MOST_ENTRIES:,} entries; lower --rows."
            )
        problem = planted(**asdict(recipe), random_state=random_state)
        if gaps is not None:
            problem.X[gaps], problem.sparse[gaps] = np.nan, 0
        progress("Self-test", 1, 2)
        X = (problem.X * spread + centre).astype(dtype)
        d = METHODS[method](X, n_jobs=n_jobs)
        verdict = judge(problem, (d.low_rank - centre) / spread, d.sparse / spread)
        progress("Self-test", 2, 2)
        scores = {"passed": verdict.passed, **asdict(verdict), "planted": asdict(recipe)}
        write_summary(folder, "selftest", {"like": like, **scores, **describe(d)})
        run = SelftestRun(recipe, X, d, verdict)
        if report:
            report(run, folder)
    return run


def judge(problem: Planted, low_rank: np.ndarray, sparse: np.ndarray) -> Verdict:
    """Score an answer on the observed entries. Outliers that noise hides need not be found."""
    seen = np.isfinite(problem.X)
    with_offset = replace(problem, rank=min(problem.rank + 1, *problem.X.shape))
    plain = np.abs(problem.sparse) > max(_PLAIN * problem.noise, 1e-3)
    return Verdict(
        error=metrics.relative_error(low_rank[seen], problem.low_rank[seen]),
        allowed_error=float(np.clip(_SLACK * with_offset.oracle_error, 1e-3, _WORST)),
        precision=metrics.support_precision(sparse, problem.sparse),
        recall=metrics.support_recall(sparse, plain),
    )


def _sample(values: Any) -> np.ndarray:
    if hasattr(values, "tocoo"):
        raise InputError("--like needs a dense matrix; for ratings see `ranksplit ratings`.")
    step = max(1, -(-values.shape[0] * values.shape[1] // _MOST_ENTRIES))
    return np.asarray(values[::step] if values.shape[0] > values.shape[1] else values[:, ::step])


def _imitate(X: np.ndarray, n_jobs: int | None) -> tuple[Recipe, np.ndarray, np.ndarray, np.dtype]:
    """The recipe for X, each column's centre and spread, and the dtype to test in."""
    d = decompose(X, n_jobs=n_jobs, warn=False)
    L, S = (np.real(part).astype(float).T for part in d)
    centre = row_medians(L)
    spread = 1.4826 * row_medians(np.abs((L if d.rank > 1 else np.real(X).T) - centre[:, None]))
    spread = np.where(spread > 0, spread, np.median(spread) or 1.0)
    noise = float(np.median(1.4826 * row_medians(np.abs(np.real(X).T - L - S)) / spread))
    rank = int(np.clip(d.rank, 1, max(1, min(X.shape) // 4)))
    recipe = Recipe(
        X.shape[0],
        X.shape[1],
        rank,
        round(float(np.clip(d.outlier_share, 0.02, 0.2)), 3),
        round(min(noise, 0.3), 5),
    )
    return recipe, centre, spread, np.dtype(np.float32 if X.dtype == np.float32 else float)
