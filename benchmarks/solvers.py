"""The solvers' speed against their peers, with dense L and S included on both sides."""

import contextlib
import functools
import io
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.linalg

import ranksplit as rs
from benchmarks.harness import Row, best_time, peer_time
from ranksplit.support.threads import single_threaded_blas


def ours(method: Callable, X: np.ndarray, **options: object) -> float:
    def call() -> tuple:
        return tuple(method(X, **options))

    call()
    return best_time(call, budget=1.5)


def pyrpca_time(X: np.ndarray) -> float:
    from pyrpca import rpca_pcp_ialm

    return best_time(lambda: rpca_pcp_ialm(X, 1 / np.sqrt(max(X.shape)), verbose=False), budget=1)


def rpca_time(X: np.ndarray, rank: int, **options: int) -> float:
    from rpca import RobustPCA

    with contextlib.redirect_stdout(io.StringIO()):  # It prints, even when told not to.
        return peer_time(lambda: RobustPCA(rank, verbose=False, **options).fit(X))


def ratio_row(what: str, mine: float, peer: float, target: float | None) -> Row:
    measured = f"{peer / mine:.1f}x ({mine * 1e3:,.1f} ms against {peer * 1e3:,.0f} ms)"
    if target is None:
        return Row(what, measured)
    return Row(what, measured, f"{target:g}x", peer / mine >= target)


def walkers(data: Path) -> np.ndarray:
    return np.load(data / "matrices" / "walkers.npz")["X"].astype(float)


def against_pyrpca(data: Path) -> Iterator[Row]:
    cases = [
        ("1000 x 1000, rank 50", rs.datasets.candes(1000).X, 40, 20),
        ("walkers", walkers(data), 15, 20),
        ("200 x 150, rank 5", rs.datasets.planted(200, 150, 5).X, 10, None),
    ]
    for name, X, pcp_target, auto_target in cases:
        times = {method: ours(method, X) for method in (rs.pcp, rs.decompose)}
        single = {method: ours(method, X.astype(np.float32)) for method in times}
        with single_threaded_blas():
            alone = pyrpca_time(X)
        peer = pyrpca_time(X)
        for method, target in zip(times, (pcp_target, auto_target), strict=True):
            label = f"`{method.__name__}`, {name}"
            yield ratio_row(f"{label}, against pyrpca", times[method], peer, target)
            yield ratio_row(f"{label}, against it on one BLAS thread", times[method], alone, None)
            if X.size > 1e5:
                yield ratio_row(
                    f"{label}, float32 against float64", single[method], times[method], 1.5
                )


def against_rpca(data: Path) -> Iterator[Row]:
    for shape, rank in (((1000, 1000), 50), ((20_000, 100), 5), ((200, 150), 5)):
        X = rs.datasets.planted(*shape, rank).X
        peer = rpca_time(X, rank)
        what = f"`decompose`, {shape[0]} x {shape[1]}, against rpca told the rank {rank}"
        yield ratio_row(what, ours(rs.decompose, X), peer, 1)


def against_svd(data: Path) -> Iterator[Row]:
    X = rs.datasets.candes(5000, rank=50).X
    mine = ours(rs.pcp, X)
    start = time.perf_counter()
    scipy.linalg.svd(X, full_matrices=False, check_finite=False)
    yield ratio_row("`pcp`, 5000 x 5000, against one SVD", mine, time.perf_counter() - start, 5)


def plain_godec(X: np.ndarray, rank: int, count: int, iterations: int) -> tuple:
    """GoDec as one would write it in NumPy, with the same warm-started projection."""
    Q, S = np.random.default_rng(0).standard_normal((X.shape[1], rank)), np.zeros_like(X)
    for _ in range(iterations):
        A = X - S
        Q = np.linalg.qr(A.T @ (A @ Q))[0]
        L = (A @ Q) @ Q.T
        R = X - L
        largest = np.argpartition(np.abs(R), -count, axis=None)[-count:]
        S = np.zeros_like(X)
        S.flat[largest] = R.flat[largest]
    return L, S


def against_plain_godec(data: Path) -> Iterator[Row]:
    X = np.ascontiguousarray(walkers(data).reshape(200, 144, 192)[:, :112, 40:152]).reshape(200, -1)
    count, iterations = round(0.05 * X.size), 30
    for rank in (3, 20):
        options = {"rank": rank, "sparsity": count, "tol": 0, "max_iter": iterations, "warn": False}
        plain = functools.partial(plain_godec, X, rank, count, iterations)
        what = f"`godec`, 200 frames of 112 x 112, rank {rank}"
        mine = ours(rs.godec, X, **options)
        yield ratio_row(f"{what}, against plain NumPy", mine, peer_time(plain, budget=2), 10)
        fits = [np.linalg.norm(X - L - S) for L, S in (rs.godec(X, **options), plain())]
        yield Row(
            f"{what}, residual over plain NumPy's",
            f"{fits[0] / fits[1]:.3f}",
            "1",
            fits[0] < 1.01 * fits[1],
        )
        single = ours(rs.godec, X.astype(np.float32), **options)
        yield ratio_row(f"{what}, float32 against float64", single, mine, 1.5)


def scaling(data: Path) -> Iterator[Row]:
    found = []
    for rows in (20_000, 200_000):
        X = rs.datasets.planted(rows, 100, 5, noise=0.01).X
        seconds = ours(rs.decompose, X)
        tracemalloc.start()
        rs.decompose(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        found.append((seconds, peak))
        what = f"`decompose`, {rows:,} x 100: peak extra memory over the input"
        yield Row(what, f"{peak / X.nbytes:.2f}x", "1.5x", peak <= 1.5 * X.nbytes)
    times, peaks = (large / small for small, large in zip(*found, strict=True))
    measured = f"{times:.1f}x the time, {peaks:.1f}x the memory"
    yield Row("`decompose`, 10x the rows", measured, "linear", max(times, peaks) < 13)


SUITES = {
    "pyrpca": against_pyrpca,
    "rpca": against_rpca,
    "svd": against_svd,
    "godec": against_plain_godec,
    "scaling": scaling,
}
