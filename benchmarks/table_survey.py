"""The anomaly finder, both estimators and the table command on many shapes, beside their peers.

The floor is the bytes that a job must read and write once. For `find_anomalies` those are the
table, `expected`, `cleaned`, the cell scores and the flags; for the command, its input and output
files; and for the estimators, their input and their result.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ranksplit as rs
from benchmarks.harness import Row, beside_peer, best_time, compile_row, floor
from benchmarks.table_job import forest_script, log_frame

# Rows, columns, rank, and what differs from float64 in C order with 5% outliers and 10% noise.
SHAPES: dict[str, tuple[int, int, int, dict[str, Any]]] = {
    "small": (150, 9, 2, {}),
    "tall": (120_000, 24, 3, {}),
    "wide": (120, 5000, 4, {}),
    "square": (700, 700, 6, {}),
    "high rank": (3000, 160, 40, {}),
    "no outliers": (9000, 70, 5, {"outliers": 0}),
    "medium": (9000, 70, 5, {}),
    "float32": (9000, 70, 5, {}),
    "Fortran order": (9000, 70, 5, {}),
    "20% gaps": (9000, 70, 5, {"missing": 0.2}),
}


def table(name: str) -> tuple[str, np.ndarray]:
    """A description, and the table."""
    rows, columns, rank, options = SHAPES[name]
    X = rs.datasets.planted(rows, columns, rank, random_state=23, **{"noise": 0.1} | options).X
    X = X.astype(
        np.float32 if name == "float32" else float, order="F" if "Fortran" in name else "C"
    )
    return f"{name}, {rows} x {columns}", X


def warm_time(call: Callable[[], Any]) -> float:
    """The first call may compile, so there are two at least."""
    return min(best_time(call, most=1), best_time(call, budget=0.25))


def forest(X: Any) -> np.ndarray:
    """Fit and score. It looks at a few cells of each row, so its time ignores the width."""
    from sklearn.ensemble import IsolationForest

    return IsolationForest(random_state=0).fit(X).score_samples(X)


def finder(data: Path) -> Iterator[Row]:
    import pandas as pd
    import polars as pl

    tables: list[tuple[str, Any]] = [table(name) for name in SHAPES]
    for name in ("medium", "wide"):
        what, X = table(name)
        tables += [(f"pandas, {what}", pd.DataFrame(X)), (f"Polars, {what}", pl.DataFrame(X))]
    for what, X in tables:
        peer, values = warm_time(partial(forest, X)), np.asarray(X)
        least = floor(3 * values.nbytes + 5 * values.size)
        for ordered in (False, True):
            mine = warm_time(partial(rs.find_anomalies, X, ordered=ordered))
            kind = "series" if ordered else "records"
            yield beside_peer(f"{kind}: {what}", mine, "IsolationForest", peer, least)


def estimators(data: Path) -> Iterator[Row]:
    from rpca import RobustPCA
    from sklearn.decomposition import PCA
    from sklearn.ensemble import IsolationForest

    for name in ("small", "tall", "wide", "high rank", "float32", "20% gaps"):
        what, X = table(name)
        pair = rs.AnomalyDetector(), IsolationForest(random_state=0)
        # A detector's fit scores its rows to place the threshold, as a forest's `fit_predict` does.
        for step, rows in (("fit_predict", X), ("score_samples", X), ("score_samples", X[:1])):
            mine, peer = (warm_time(partial(getattr(model, step), rows)) for model in pair)
            where = what if len(rows) > 1 else f"one row of {X.shape[1]}"
            label = f"AnomalyDetector.{step}: {where}"
            yield beside_peer(label, mine, "IsolationForest", peer, floor(rows.nbytes))

        rank, whole = SHAPES[name][2], np.nan_to_num(X)  # Neither peer takes gaps.
        ours, plain = rs.RobustPCA(), PCA(rank, random_state=0)
        other = RobustPCA(rank, max_iter=50, verbose=False)
        with redirect_stdout(None):  # `rpca` prints even when it is not verbose.
            mine, peer, usual = (
                warm_time(partial(model.fit, rows))
                for model, rows in ((ours, X), (other, whole), (plain, whole))
            )
        label = f"RobustPCA.fit (PCA: {usual * 1e3:.1f} ms): {what}"
        yield beside_peer(label, mine, "rpca", peer, floor(X.nbytes))
        # `rpca` transforms by a plain product, which outliers sway. To be rid of them in new rows,
        # its users must fit those rows.
        mine, usual = (warm_time(partial(m.transform, x)) for m, x in ((ours, X), (plain, whole)))
        label = f"RobustPCA.transform (PCA: {usual * 1e3:.1f} ms): {what}"
        yield beside_peer(label, mine, "rpca's fit", peer, floor(X.nbytes))
        scores = ours.transform(X)
        mine, usual = (
            warm_time(partial(model.inverse_transform, coordinates))
            for model, coordinates in ((ours, scores), (plain, plain.transform(whole)))
        )
        yield beside_peer(
            f"RobustPCA.inverse_transform: {what}", mine, "PCA", usual, floor(X.nbytes)
        )


def command(data: Path) -> Iterator[Row]:
    """Each time is of a new process. The peer is pandas and IsolationForest, writing row scores."""

    def process(*arguments: str) -> float:
        run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        return best_time(run, budget=1.5, most=2)

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        for kind, rows in [
            *((kind, 800) for kind in ("csv", "parquet", "xlsx")),
            *(("csv", 300_000), ("parquet", 300_000), ("xlsx", 15_000)),
        ]:
            path, frame = Path(scratch, f"log.{kind}"), log_frame(rows, 32, seed=5)
            writers = {"csv": frame.write_csv, "parquet": frame.write_parquet}
            writers.get(kind, frame.write_excel)(path)
            ours = "-m", "ranksplit", "table", str(path), "-o", str(out), "--overwrite", "--quiet"
            if (kind, rows) == ("csv", 800):
                yield compile_row("`ranksplit table`", *ours)
            mine, peer = process(*ours), process("-c", forest_script(path, Path(scratch, "peer")))
            moved = sum(file.stat().st_size for file in (path, *out.iterdir()))
            what = f"`ranksplit table`: {kind}, {rows} x 32"
            yield beside_peer(what, mine, "pandas and IsolationForest", peer, floor(moved))


def first_calls(data: Path) -> Iterator[Row]:
    setup = "import ranksplit as rs; X = rs.datasets.planted(900, 30, 3, noise=0.1).X; rs."
    for call in (
        "find_anomalies(X, ordered=True)",
        "AnomalyDetector().fit(X).predict(X)",
        "RobustPCA().fit(X).transform(X)",
    ):
        yield compile_row(f"`{call}`", "-c", setup + call)


SUITES = {
    "anomaly-shapes": finder,
    "estimator-shapes": estimators,
    "table-shapes": command,
    "table-first-calls": first_calls,
}
