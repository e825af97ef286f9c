"""Completion: gaps in metro flows, planted ratings, fake raters, and ten million ratings."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import ranksplit as rs
from benchmarks.harness import Row, best_time, peak_memory
from ranksplit.datasets.ratings import Profile, planted_ratings

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]

GAP_TARGETS = {"cells": 30, "days": 33, "spikes": 36}
_STEPS_A_DAY = 108
KINDS_OF_RATINGS = {
    "film-like": {},
    "rated at random": {"selection": 0.0},
    "rank 5, little noise": {"selection": 0.0, "rank": 5, "taste": 0.8, "noise": 0.5},
}


def gaps(data: Path) -> Iterator[Row]:
    from sklearn.impute import KNNImputer

    for path in sorted((data / "gaps").glob("*.npz")):
        with np.load(path) as file:
            X, truth = file["X"], file["truth"]
        scored = np.isnan(X) & ~np.isnan(truth)
        rs.complete(X[:300, :5], ordered=True)
        results = []
        for fill in (lambda X: rs.complete(X, ordered=True).filled, KNNImputer().fit_transform):
            start = time.perf_counter()
            results.append((_rmse(fill(X)[scored], truth[scored]), time.perf_counter() - start))
        (ours, seconds), (peer, peer_seconds) = results
        target = GAP_TARGETS[path.stem.split("-")[-1]]
        measured = f"{ours:.1f} (KNNImputer {peer:.1f})"
        yield Row(f"{path.stem}: RMSE", measured, f"at most {target}", ours <= target)
        yield Row(
            f"{path.stem}: time", f"{seconds:.2f} s, {seconds / peer_seconds:.2f}x KNNImputer"
        )


def gaps_redrawn(data: Path) -> Iterator[Row]:
    """The flows of "days", with other draws of the two in five station-days that are hidden."""
    from sklearn.impute import KNNImputer

    with np.load(data / "gaps" / "metro-days.npz") as file:
        truth = file["truth"]
    figures = []
    for seed in range(1, 9):
        days = np.random.default_rng(seed).random((len(truth) // _STEPS_A_DAY, truth.shape[1]))
        X = np.where(days.repeat(_STEPS_A_DAY, axis=0) < 0.4, np.nan, truth)
        scored = np.isnan(X) & ~np.isnan(truth)
        fills = rs.complete(X, ordered=True).filled, KNNImputer().fit_transform(X)
        figures.append([_rmse(filled[scored], truth[scored]) for filled in fills])
    ours, peer = np.array(figures).T
    measured = "median {:.1f}, from {:.1f} to {:.1f}".format(*np.quantile(ours, [0.5, 0, 1]))
    yield Row("8 draws: RMSE", measured, "at most 33 in each", ours.max() <= GAP_TARGETS["days"])
    measured = f"{min(ours / peer):.2f}x to {max(ours / peer):.2f}x"
    yield Row("8 draws: RMSE over KNNImputer's", measured, "under 1x", bool((ours < peer).all()))


def ratings(_: Path) -> Iterator[Row]:
    for name, keywords in KINDS_OF_RATINGS.items():
        data = planted_ratings(**keywords, random_state=11)
        pairs, stars = data.test.coords, data.test.data
        ours = _rmse(rs.complete(data.train).predict(*pairs), stars)
        peer = _rmse(_ridge_als(data.train, *_tuned(data.train))(*pairs), stars)
        yield Row(f"{name}: RMSE", f"{ours:.4f}", f"at most tuned ALS's {peer:.4f}", ours <= peer)


def fakes(_: Path) -> Iterator[Row]:
    data = planted_ratings(random_state=11)
    ours, peer = rs.complete(data.train).predict, _ridge_als(data.train, 5, 10)
    profiles: tuple[Profile, ...] = ("random", "average", "bandwagon")
    for profile, targets in itertools.product(profiles, (5, 2, 1)):
        for nuke in (False, True):
            attacked = data.attacked(n_targets=targets, profile=profile, nuke=nuke)
            users = np.arange(data.train.shape[0])
            pairs = users.repeat(targets), np.tile(attacked.targets, len(users))
            c = rs.complete(attacked.train)
            moved = abs(np.mean(c.predict(*pairs) - ours(*pairs)))
            peer_moved = abs(np.mean(_ridge_als(attacked.train, 5, 10)(*pairs) - peer(*pairs)))
            caught = np.isin(c.fake_users, attacked.fake_users)
            yield Row(
                f"3% fake users, {profile} {'nuke' if nuke else 'push'} of {targets}",
                f"{moved:.3f} stars (ALS {peer_moved:.2f}); {caught.sum()} of "
                f"{len(attacked.fake_users)} named, {(~caught).sum()} wrongly",
                "under 0.2, group named",
                bool(moved < 0.2 and np.array_equal(c.fake_users, attacked.fake_users)),
            )
    honest = [planted_ratings(communities=seed % 7, random_state=seed) for seed in range(20, 41)]
    found = sum(len(rs.complete(data.train).fake_groups) for data in honest)
    yield Row("groups in 21 honest sets, 18 with taste communities", str(found), "0", found == 0)


def ratings_scale(_: Path) -> Iterator[Row]:
    """Whole fits of 2.5 and 10 million ratings, each in a new process."""
    code = "import scipy.sparse as sp, ranksplit as rs; rs.complete(sp.load_npz({!r}))"
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 2_500_000, 10_000_000):
            sp.save_npz(path := f"{folder}/{count}.npz", many_ratings(count), compressed=False)
            start = time.perf_counter()
            costs.append((peak_memory(code.format(path)), time.perf_counter() - start))
    empty, small, large = np.array(costs)
    memory, seconds = (large - empty) / (small - empty)
    for what, ratio, cost in (
        ("time", seconds, f"{large[1]:.1f} s"),
        ("memory", memory, f"{large[0] / 1e9:.2f} GB"),
    ):
        measured = f"{cost}; {ratio:.1f}x that of a quarter as many"
        yield Row(
            f"10 million ratings: {what}", measured, "linear (4x, within a quarter)", ratio < 5
        )


def ratings_sweep(_: Path) -> Iterator[Row]:
    from implicit.cpu.als import AlternatingLeastSquares

    from ranksplit.completion.priors import pattern_features
    from ranksplit.completion.tastes import Ratings, TasteModel
    from ranksplit.support.threads import Workers

    stars = sp.csr_array(many_ratings(10_000_000), dtype=np.float32)
    standard = stars.copy()
    standard.data -= standard.data.mean()
    listed, features = Ratings(standard), pattern_features(standard, 0)
    with Workers() as workers:  # This holds BLAS at one thread, as implicit asks.
        for rank in (8, 32, 64, 100):
            model = TasteModel(listed, rank, workers, 0, features)
            # Always the first sweep, before any factor is pruned.
            ours = best_time(lambda model=model: model.copy().step(listed), budget=1.5, most=3)
            sweeps: list[float] = []
            AlternatingLeastSquares(factors=rank, iterations=2).fit(
                sp.csr_matrix(stars),
                show_progress=False,
                callback=lambda _, seconds, __, sweeps=sweeps: sweeps.append(seconds),
            )
            measured = f"{ours:.2f} s, {ours / min(sweeps):.2f}x implicit's ALS"
            yield Row(
                f"a sweep of 10 million, rank {rank}", measured, "at most 1x", ours <= min(sweeps)
            )


def many_ratings(count: int, seed: int = 0) -> sp.coo_array:
    """About `count` whole stars, 140 a user, long-tailed, from ten taste factors."""
    rng = np.random.default_rng(seed)
    shape = count // 140, max(300, count // 1000)
    weights = rng.lognormal(0, 0.9, shape[0]), (np.arange(shape[1]) + 0.03 * shape[1]) ** -1.2
    rows, cols = (
        rng.permutation(
            np.arange(len(w), dtype=np.int32).repeat(
                rng.multinomial(int(1.06 * count), w / w.sum())
            )
        )
        for w in weights
    )
    rows, cols = sp.csr_array((np.ones(len(rows), bool), (rows, cols)), shape).tocoo().coords
    stars = 3.5 + 0.8 * rng.standard_normal(len(rows))
    for strength in 0.4 / np.arange(1, 11) ** 0.6:
        stars += (
            strength * rng.standard_normal(shape[0])[rows] * rng.standard_normal(shape[1])[cols]
        )
    return sp.coo_array((stars.round().clip(1, 5), (rows, cols)), shape)


def _rmse(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.sqrt(np.mean((a - b) ** 2)))


def _tuned(train: sp.coo_array) -> tuple[int, float]:
    held = np.random.default_rng(0).random(train.nnz) < 0.1
    rest = sp.coo_array((train.data[~held], (train.row[~held], train.col[~held])), train.shape)
    return min(
        ((rank, ridge) for rank in (3, 5, 10) for ridge in (2, 3.5, 6, 10, 15)),
        key=lambda pair: _rmse(
            _ridge_als(rest, *pair)(train.row[held], train.col[held]), train.data[held]
        ),
    )


def _ridge_als(train: sp.coo_array, rank: int, ridge: float) -> Predictor:
    """Alternating ridge regressions with user and item biases, which come first in each row."""
    mean, rng = train.data.mean(), np.random.default_rng(0)
    sides = [0.1 * rng.standard_normal((count, rank + 1)) for count in train.shape]
    listings = train.tocsr(), train.T.tocsr()
    for side in [0, 1] * 15:
        listed, other = listings[side], sides[1 - side]
        design = np.c_[np.ones(len(other)), other[:, 1:]]
        rest = listed.copy()
        rest.data -= mean + other[listed.indices, 0]
        grams = listed.sign() @ (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        grams = grams.reshape(-1, rank + 1, rank + 1) + np.diag([3] + [ridge] * rank)
        sides[side] = np.linalg.solve(grams, (rest @ design)[..., None])[..., 0]
    p, q = sides
    return lambda u, i: (mean + p[u, 0] + q[i, 0] + (p[u, 1:] * q[i, 1:]).sum(axis=1)).clip(1, 5)


SUITES = {
    "gaps": gaps,
    "gaps-redrawn": gaps_redrawn,
    "ratings": ratings,
    "fakes": fakes,
    "ratings-scale": ratings_scale,
    "ratings-sweep": ratings_sweep,
}
