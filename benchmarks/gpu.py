"""On a CUDA GPU: the solvers against inexact ALM on `torch.linalg.svd`, on the same card."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ranksplit as rs
from benchmarks.harness import Row

_PEER_SECONDS = 60  # The peer's iterations all cost the same, so a slow solve is cut short.


def planted(rows: int, columns: int, rank: int) -> tuple[Any, Any]:
    import torch

    torch.manual_seed(0)
    options = {"device": "cuda", "dtype": torch.float64}
    L = torch.randn(rows, rank, **options) @ torch.randn(rank, columns, **options) / rank**0.5
    S = (torch.rand_like(L) < 0.05) * (20 * torch.rand_like(L) - 10)
    return L + S, L


def ialm(X: Any, seconds: float) -> tuple[Any, int, bool]:
    """Lin, Chen and Ma's iteration. Returns L, the iterations run, and whether it converged."""
    import torch

    start, lam = time.perf_counter(), max(X.shape) ** -0.5
    v = torch.ones_like(X[0])
    for _ in range(20):
        v = torch.nn.functional.normalize((X @ v) @ X, dim=0)
    mu, size = 1.25 / float((X @ v).norm()), X.norm()
    L, Y = torch.zeros_like(X), torch.zeros_like(X)
    for iteration in itertools.count(1):
        S = torch.nn.functional.softshrink(X - L + Y / mu, lam / mu)
        U, s, Vt = torch.linalg.svd(X - S + Y / mu, full_matrices=False)
        L = (U * (s - 1 / mu).clamp(min=0)) @ Vt
        R = X - L - S
        Y, mu = Y + mu * R, 1.5 * mu
        done = bool(R.norm() < 1e-7 * size)
        if done or time.perf_counter() - start > seconds:
            return L, iteration, done


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    result = call()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def against_ialm(data: Path) -> Iterator[Row]:
    try:
        import torch
    except ImportError:
        torch = None
    if torch is None or not torch.cuda.is_available():
        yield Row("the GPU engine", "not run: it needs torch and a CUDA GPU")
        return
    yield Row("the card", torch.cuda.get_device_name())
    yield from one_size(2_000_000, 300, 10)
    yield from one_size(10_000, 10_000, 100)


def one_size(rows: int, columns: int, rank: int) -> Iterator[Row]:
    X, truth = planted(rows, columns, rank)
    name, mine = f"{rows:,} x {columns:,}, rank {rank}", {}
    for method in (rs.pcp, rs.decompose):
        first, _ = timed(lambda method=method: method(X).low_rank.shape)
        mine[method], L = timed(lambda method=method: next(iter(tuple(method(X)))))
        error = float((L - truth).norm() / truth.norm())
        measured = f"{mine[method]:.2f} s (first call {first:.1f} s), error {error:.0e}"
        yield Row(f"`{method.__name__}`, {name}", measured)
    del L
    ialm(X[:2000, :300], _PEER_SECONDS)  # Loads its libraries.
    peer, (L, iterations, done) = timed(lambda: ialm(X, _PEER_SECONDS))
    state, error = "converged" if done else "cut short", float((L - truth).norm() / truth.norm())
    yield Row(f"IALM, {name}", f"{peer:.1f} s, {state} at step {iterations}, error {error:.0e}")
    for method, seconds in mine.items():
        measured = f"{'' if done else 'over '}{peer / seconds:.0f}x"
        yield Row(
            f"`{method.__name__}` against IALM, {name}", measured, "20x", peer / seconds >= 20
        )


SUITES = {"gpu": against_ialm}
