"""Every solver on many shapes, beside its peer and the machine's floor; and start-up times."""

import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np

import ranksplit as rs
from benchmarks.harness import Row, beside_peer, best_time, compile_row, floor, machine, peer_time
from benchmarks.solvers import ours, plain_godec, rpca_time
from ranksplit.engines.base import BaseEngine
from ranksplit.sweeps import iteration

SHAPES = {
    "tiny": (60, 40, 2, {}),
    "small": (250, 120, 3, {}),
    "tall": (30_000, 60, 4, {}),
    "wide": (80, 12_000, 4, {}),
    "square": (600, 600, 6, {}),
    "high rank": (600, 500, 70, {}),
    "noisy": (2000, 300, 8, {"noise": 0.05}),
    "float32": (2000, 300, 8, {}),
    "Fortran order": (2000, 300, 8, {}),
    "30% gaps": (2000, 300, 8, {"missing": 0.3}),
    "large": (20_000, 500, 10, {}),
}
_GODEC_STEPS = 20
_PASSES = {"decompose": 3, "pcp": 3, "godec": 1}  # Over memory in a sweep: X, and E in and out.


def shapes(data: Path) -> Iterator[Row]:
    """The floor is for the iterations taken: the bytes or the three products of each sweep."""
    from pyrpca import rpca_pcp_ialm

    for name, (rows, columns, rank, options) in SHAPES.items():
        X = rs.datasets.planted(rows, columns, rank, random_state=23, **options).X
        X = X.astype(
            np.float32 if name == "float32" else float, order="F" if "Fortran" in name else "C"
        )
        whole, count = np.nan_to_num(X), round(0.05 * np.isfinite(X).sum())  # No peer takes gaps.
        fixed = {"rank": rank, "sparsity": count, "tol": 0, "max_iter": _GODEC_STEPS, "warn": False}
        mine = {rs.decompose: {}, rs.pcp: {}, rs.godec: fixed}
        seconds = {method: ours(method, X, **own) for method, own in mine.items()}
        convex = functools.partial(rpca_pcp_ialm, whole, max(X.shape) ** -0.5, 60, verbose=False)
        plain = functools.partial(plain_godec, whole, rank, count, _GODEC_STEPS)
        peers = {
            "rpca": rpca_time(whole, rank, max_iter=50),
            "pyrpca": peer_time(convex),
            "NumPy": peer_time(plain),
        }
        for (method, own), peer in zip(mine.items(), peers, strict=True):
            d = method(X, **own)
            least = d.n_iter * floor(_PASSES[method.__name__] * X.nbytes, 6 * d.rank * X.size)
            what = f"`{method.__name__}`, {name}, {rows} x {columns}, rank {rank}"
            yield beside_peer(what, seconds[method], peer, peers[peer], least)


def floors(data: Path) -> Iterator[Row]:
    """The median sweep of a real solve, over the time that its bytes or its products need."""
    bandwidth, rate = machine()
    yield Row("the machine", f"{bandwidth / 1e9:.0f} GB/s, {rate / 1e9:.0f} GFLOP/s")
    for rows, columns, rank in ((200_000, 100, 4), (100_000, 200, 20), (4000, 4000, 50)):
        X = rs.datasets.planted(rows, columns, rank).X
        short = {"max_iter": 20, "warn": False}
        solves = {
            "decompose": functools.partial(rs.decompose, X, **short),
            "pcp": functools.partial(rs.pcp, X, **short),
            "godec": functools.partial(rs.godec, X, rank, 0.05, **short),
        }
        for name, solve in solves.items():
            ratio = statistics.median(
                seconds / floor(_PASSES[name] * X.nbytes, X.size * operations)
                for seconds, operations in _sweeps_of(solve)
            )
            what = f"a sweep of `{name}`, {rows} x {columns}, rank {rank}"
            yield Row(what, f"{ratio:.1f}x the floor", "2x", ratio <= 2)


def _sweeps_of(solve: functools.partial) -> list[tuple[float, int]]:
    """For each iteration of a solve, its seconds and the operations of its products per entry."""
    found, run = [], BaseEngine.run

    def timed(engine: BaseEngine, sweep: object, *inputs: object, **options: object) -> dict:
        start = time.perf_counter()
        result = run(engine, sweep, *inputs, **options)
        if sweep in (iteration.advance, iteration.alternate) and "image" in result:
            operations = 2 * inputs[0].mix.shape[1] + 4 * len(result["image"])
            found.append((time.perf_counter() - start, operations))
        return result

    with mock.patch.object(BaseEngine, "run", timed):
        solve()
    return found


def start_up(data: Path) -> Iterator[Row]:
    def python(*arguments: str) -> None:
        subprocess.run(
            [sys.executable, *arguments],
            check=True,
            capture_output=True,
        )

    base = best_time(lambda: python("-c", "import scipy.linalg"))
    with tempfile.TemporaryDirectory() as folder:
        commands = {"`--help`": (["--help"], 1.5)}
        for rows, columns in ((50, 50), (300, 60)):
            path = f"{folder}/{rows}.csv"
            np.savetxt(path, rs.datasets.planted(rows, columns, 2).X, delimiter=",")
            command = ["matrix", path, "-o", f"{folder}/out", "--overwrite"]
            commands[f"`matrix`, a {rows} x {columns} CSV"] = (command, 6)
        for name, (command, target) in commands.items():
            ratio = best_time(functools.partial(python, "-m", "ranksplit", *command)) / base
            what = f"{name}, over importing scipy.linalg ({base:.2f} s)"
            yield Row(what, f"{ratio:.1f}x", f"{target}x", ratio <= target)
        for method in ("decompose", "pcp", "godec"):
            code = f"import ranksplit as rs; rs.{method}(rs.datasets.planted(500, 400, 3).X)"
            yield compile_row(f"`{method}`", "-c", code)


SUITES = {"shapes": shapes, "floors": floors, "start-up": start_up}
