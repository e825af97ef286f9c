"""`complete`, its result and `ranksplit ratings` on many shapes, beside a peer and the floor.

For dense gaps the peer is the faster of KNNImputer and IterativeImputer at their defaults. For
ratings it is one fit of `implicit`'s ALS at its defaults (100 factors, 15 sweeps), and at the 16
factors that `complete` starts from; ALS validates nothing and looks for no fake raters. The floor
is the bytes of the input and the output, each moved once.
"""

import contextlib
import functools
import io
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import ranksplit as rs
from benchmarks.completion import many_ratings
from benchmarks.harness import Row, beside_peer, best_time, compile_row, floor, peer_time
from ranksplit.support.threads import single_threaded_blas

# Rows, columns, rank and the share that is missing.
TABLES = {
    "small": (90, 12, 2, 0.1),
    "tall": (20_000, 24, 4, 0.2),
    "wide": (70, 2500, 5, 0.2),
    "square": (450, 400, 8, 0.5),
    "high rank": (900, 150, 30, 0.2),
    "float32, Fortran order": (3000, 60, 6, 0.3),
    "ordered, small": (240, 4, 2, 0.15),
    "ordered, long": (30_000, 8, 3, 0.2),
    "ordered, wide": (1500, 200, 6, 0.3),
}
_RATINGS = (20_000, 400_000, 3_000_000)
_FEW_FACTORS = 16
_MOST_ITERATED = 30  # Columns. IterativeImputer fits each in turn, and is far behind on more.
_MOST_NEIGHBOURS = 5000  # Rows. KNNImputer compares every pair, and is far behind on more.
_FIRST_CALLS = {
    "a series": "t = np.arange(600.0)[:, None]; X = np.sin(t / 4 + [0, 1, 2]); X[::7, 0] = np.nan"
    "; X[5, 1] = 9; rs.complete(X, ordered=True); rs.complete(X)",
    "ratings": "rs.complete(rs.datasets.planted_ratings(300, 300).train).top_items(0)",
}


def _table(
    rows: int, columns: int, rank: int, missing: float, ordered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Low rank plus noise, with gaps and a gross error in one cell of a hundred; and the truth."""
    rng = np.random.default_rng([rows, columns])
    scores = rng.standard_normal((rows, rank))
    if ordered:
        daily = np.sin(np.arange(rows)[:, None] * np.pi / 12 + rng.uniform(0, 6, rank))
        scores = daily + scores.cumsum(axis=0) / rows**0.5
    truth = scores @ rng.standard_normal((rank, columns))
    X = truth + rng.normal(0, 0.2, truth.shape) + 20 * (rng.random(truth.shape) < 0.01)
    return np.where(rng.random(X.shape) < missing, np.nan, X), truth


def _scored(fill: Any, X: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The seconds that filling takes, and its RMSE."""
    filled = []
    with warnings.catch_warnings(action="ignore"):
        seconds = peer_time(lambda: filled.append(fill(X)))
    return seconds, float(np.sqrt(np.mean((filled[0] - truth)[np.isnan(X)] ** 2)))


def tables(_: Path) -> Iterator[Row]:
    from sklearn.impute import IterativeImputer, KNNImputer

    rs.complete(_table(*TABLES["ordered, small"], True)[0], ordered=True)
    for name, sizes in TABLES.items():
        X, truth = _table(*sizes, ordered := "ordered" in name)
        X = X.astype(np.float32, order="F") if "float32" in name else X
        mine, error = _scored(lambda X, ordered=ordered: rs.complete(X, ordered).filled, X, truth)
        imputers = [KNNImputer()] * (len(X) <= _MOST_NEIGHBOURS)
        imputers += [IterativeImputer()] * (X.shape[1] <= _MOST_ITERATED)
        peer, peer_error, peer_name = min(
            (*_scored(imputer.fit_transform, X, truth), type(imputer).__name__)
            for imputer in imputers
        )
        what = "`complete`: {}, {} x {}, rank {}".format(name, *sizes)
        row = beside_peer(what, mine, peer_name, peer, floor(2 * X.nbytes))
        yield replace(row, measured=f"{row.measured}; RMSE {error:.2f} against {peer_error:.2f}")


def _als(ratings: sp.csr_matrix, **options: int) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    with single_threaded_blas():  # As implicit asks.
        model = AlternatingLeastSquares(**options)
        model.fit(ratings, show_progress=False)
    return model


def _pairwise(als: Any, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    return np.einsum("nk,nk->n", als.user_factors[users], als.item_factors[items])


def _timed(*call: Any, **keywords: Any) -> float:
    return best_time(functools.partial(*call, **keywords), budget=0.4)


def _beside_als(what: str, mine: float, moved: float, *call: Any) -> Row:
    usual, few = _timed(*call), _timed(*call, factors=_FEW_FACTORS)
    row = beside_peer(what, mine, "ALS", usual, floor(moved))
    return replace(row, measured=f"{row.measured}; {few / mine:.1f}x ALS at {_FEW_FACTORS} factors")


def ratings(_: Path) -> Iterator[Row]:
    rs.complete(many_ratings(_RATINGS[0])).top_items(0)
    for count in _RATINGS:
        stars = sp.csr_matrix(many_ratings(count, seed=count))
        mine = _timed(rs.complete, stars)
        yield _beside_als(f"`complete`: {count:,} ratings", mine, 20 * stars.nnz, _als, stars)

    c, als = rs.complete(stars), _als(stars, factors=_FEW_FACTORS, iterations=1)
    peer_name = f"ALS at {_FEW_FACTORS} factors"
    for count in (100, 2_000_000):
        pairs = np.random.default_rng(0).integers(0, stars.shape, (count, 2)).T.copy()
        mine, peer = _timed(c.predict, *pairs), _timed(_pairwise, als, *pairs)
        yield beside_peer(f"`predict`: {count:,} pairs", mine, peer_name, peer, floor(24 * count))
    for count in (1, stars.shape[0]):
        users = np.arange(count)
        mine, peer = _timed(c.top_items, users), _timed(als.recommend, users, stars[:count])
        least = floor(0, 2 * count * stars.shape[1] * (c.rank + 2))
        yield beside_peer(f"`top_items`: {count:,} of the users", mine, peer_name, peer, least)


def _script(source: Path, target: Path, **options: int) -> None:
    """What an `implicit` user would write in place of the command."""
    import pandas as pd

    frame = pd.read_csv(source)
    (rows, users), (cols, items) = (pd.factorize(frame[name]) for name in frame.columns[:2])
    stars = sp.csr_matrix((frame["rating"], (rows, cols)))
    best, scores = _als(stars, **options).recommend(np.arange(len(users)), stars)
    columns = {"user": users.repeat(10), "item": items[best.ravel()], "score": scores.ravel()}
    pd.DataFrame(columns).to_csv(target)


def _commands(*counts: int) -> Iterator[Row]:
    import polars as pl

    from ranksplit.cli import run

    rs.complete(many_ratings(_RATINGS[0])).top_items(0)
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            source, stars = Path(scratch, "ratings.csv"), many_ratings(count, seed=count + 1)
            times = np.random.default_rng(0).integers(10**9, 2 * 10**9, stars.nnz)
            columns = {"userId": stars.row + 1, "movieId": 3 * stars.col, "rating": stars.data}
            pl.DataFrame(columns | {"timestamp": times}).write_csv(source)
            words = ["ratings", str(source), "-o", f"{scratch}/out", "--overwrite", "--quiet"]
            with contextlib.redirect_stdout(io.StringIO()):
                mine = _timed(run, words)
            what, moved = f"`ranksplit ratings`: {count:,} rows", source.stat().st_size
            yield _beside_als(what, mine, moved, _script, source, Path(scratch, "top.csv"))


def first_calls(_: Path) -> Iterator[Row]:
    for name, code in _FIRST_CALLS.items():
        yield compile_row(
            f"`complete`, {name}", "-c", f"import numpy as np, ranksplit as rs; {code}"
        )


SUITES = {
    "gaps-survey": tables,
    "ratings-survey": ratings,
    "ratings-command": lambda data: _commands(30_000, 1_000_000),
    "ratings-command-large": lambda data: _commands(10_000_000),
    "completion-first-call": first_calls,
}
