"""Every solver on many shapes, beside its peer and the machine's floor; and start-up times."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ranksplit as rs
from benchmarks.harness import Row, best_time, compile_row, floor, machine
from benchmarks.solvers import ours, plain_godec
from ranksplit.engines.threads import ThreadEngine
from ranksplit.kernels.rules import SOFT, Blend, Threshold
from ranksplit.solvers.subspace import Subspace
from ranksplit.sweeps import iteration

SHAPES = {
    "small": (60, 40, 2, {}),
    "tall": (30_000, 60, 4, {}),
    "wide": (80, 12_000, 4, {}),
    "square": (600, 600, 6, {}),
    "high rank": (600, 500, 70, {}),
    "noisy": (2000, 300, 8, {"noise": 0.05}),
    "float32": (2000, 300, 8, {}),
    "Fortran order": (2000, 300, 8, {}),
    "30% gaps": (2000, 300, 8, {"missing": 0.3}),
}


def shapes(data: Path) -> Iterator[Row]:
    from pyrpca import rpca_pcp_ialm
    from rpca import RobustPCA

    for name, (rows, columns, rank, options) in SHAPES.items():
        X = rs.datasets.planted(rows, columns, rank, random_state=11, **options).X
        X = X.astype(
            np.float32 if name == "float32" else float, order="F" if "Fortran" in name else "C"
        )
        whole, count = np.nan_to_num(X), round(0.05 * np.isfinite(X).sum())  # No peer takes gaps.
        fixed = {"rank": rank, "sparsity": count, "tol": 0, "max_iter": 20, "warn": False}
        pairs = (
            (
                ours(rs.decompose, X),
                functools.partial(RobustPCA(rank, max_iter=50, verbose=False).fit, whole),
            ),
            (
                ours(rs.pcp, X),
                functools.partial(rpca_pcp_ialm, whole, max(X.shape) ** -0.5, 60, verbose=False),
            ),
            (ours(rs.godec, X, **fixed), functools.partial(plain_godec, whole, rank, count, 20)),
        )
        cells = [
            f"{mine * 1e3:,.1f} ms, {best_time(peer, budget=0.3) / mine:.1f}x"
            for mine, peer in pairs
        ]
        yield Row(f"{name}, {rows} x {columns}, rank {rank}", "; ".join(cells))


def floors(data: Path) -> Iterator[Row]:
    bandwidth, rate = machine()
    yield Row("the machine", f"{bandwidth / 1e9:.0f} GB/s, {rate / 1e9:.0f} GFLOP/s")
    for rows, columns, rank in ((200_000, 100, 4), (100_000, 200, 20), (4000, 4000, 50)):
        X, size = rs.datasets.planted(rows, columns, rank).X, rank + 10
        threshold = Threshold(1.0, SOFT, 2.0)
        with ThreadEngine(X, None, X.dtype, None, pack=True) as engine:
            subspace = Subspace(engine, np.random.default_rng(0))
            engine.run(iteration.begin, None)
            spectrum = subspace.update(engine.run(iteration.look, threshold, subspace.probe(size)))
            factors, probe = (
                spectrum.factors(spectrum.values[:rank]),
                subspace.probe(size)._replace(keep=False),
            )
            sweeps = {
                "`pcp`, `decompose`": (
                    3,
                    iteration.advance,
                    factors,
                    threshold,
                    threshold,
                    Blend(1.0, 1.0),
                    probe,
                ),
                "`godec`": (1, iteration.alternate, factors, 1.0, False, probe),
            }
            for name, (passes, *sweep) in sweeps.items():
                seconds = best_time(functools.partial(engine.run, *sweep), budget=0.7)
                least = floor(passes * X.nbytes, X.size * (2 * rank + 4 * size))
                times = f"{seconds * 1e3:.0f} ms against {least * 1e3:.0f}"
                measured = f"{seconds / least:.1f}x the floor ({times})"
                yield Row(
                    f"sweep of {name}, {rows} x {columns}, rank {rank}",
                    measured,
                    "2x",
                    seconds <= 2 * least,
                )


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
