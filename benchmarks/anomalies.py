"""Anomalies in tables: accuracy on labelled data, false alarms, speed, and scoring new rows."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ranksplit as rs
from benchmarks.harness import Row, best_time, peak_memory

# The best ROC-AUC of IsolationForest, MinCovDet, PCP and a robust z-score on each family.
BEST_PEER = {"odds": 0.742, "process": 0.778, "pumps": 0.732, "servers": 0.720}


def rows(data: Path) -> Iterator[Row]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    means = []
    for family, peer in BEST_PEER.items():
        figures = []
        for path in sorted((data / "rows" / family).glob("*.npz")):
            file = np.load(path)
            found, odd = rs.find_anomalies(file["X"], ordered=family != "odds"), file["y"] > 0
            ranks = [f(odd, found.row_scores) for f in (roc_auc_score, average_precision_score)]
            figures.append([*ranks, found.row_flags[~odd].mean()])
        auc, precision, false = np.mean(figures, axis=0)
        means.append((auc, precision))
        measured = f"{auc:.3f} (AP {precision:.3f}; {false:.1%} of normal rows flagged)"
        yield Row(f"{family}: ROC-AUC", measured, f"{peer - 0.02:.3f}", auc >= peer - 0.02)
    auc, precision = np.mean(means, axis=0)
    yield Row("mean ROC-AUC", f"{auc:.3f}", "0.76", auc >= 0.76)
    yield Row("mean average precision", f"{precision:.3f}", "0.49", precision >= 0.49)


def sensors(data: Path) -> Iterator[Row]:
    from sklearn.metrics import average_precision_score

    figures = []
    for path in sorted((data / "sensors").glob("*.npz")):
        file = np.load(path)
        found, faulty = rs.find_anomalies(file["X"], ordered=True), file["faulty"] > 0
        figures.append(
            (
                average_precision_score(faulty.ravel(), found.cell_scores.ravel()),
                rs.metrics.f_measure(found.flags, faulty),
                faulty.any(axis=0)[np.argsort(-found.column_scores)[:3]].mean(),
            )
        )
    precision, f1, top = np.mean(figures, axis=0)
    yield Row("cell average precision", f"{precision:.3f}", "0.80", precision >= 0.8)
    yield Row("F1 of the default flags", f"{f1:.3f}", "0.60", f1 >= 0.6)
    yield Row("faulty sensors in the top three", f"{top:.0%}", "90%", top >= 0.9)

    shares = [
        rs.find_anomalies(X, ordered=ordered).flags.mean()
        for shape, rank in [((2000, 20), 3), ((500, 8), 2), ((5000, 100), 10), ((200, 500), 5)]
        for noise in (0, 0.1, 1)
        for X in [rs.datasets.planted(*shape, rank, outliers=0, noise=noise).X]
        for ordered in (False, True)
    ]
    what = f"clean planted data: cells flagged, worst of {len(shares)}"
    yield Row(what, f"{max(shares):.3%}", "under 0.1%", max(shares) < 1e-3)


def new_rows(data: Path) -> Iterator[Row]:
    for width, rank, share in [(20, 2, 0.1), (100, 5, 0.1), (200, 20, 0.2), (3000, 5, 0.1)]:
        problem = rs.datasets.planted(800, width, rank, outliers=share)
        model = rs.RobustPCA().fit(problem.X[:400])
        cleaned = model.inverse_transform(model.transform(problem.X[400:]))
        error = rs.metrics.relative_error(cleaned, problem.low_rank[400:])
        what = f"error of L, new rows: {width} columns, rank {rank}, {share:.0%} corrupted"
        yield Row(what, f"{error:.0e}", "1e-3", error < 1e-3)


def sensor_log(n_rows: int, width: int) -> np.ndarray:
    """Readings by the minute, in which column 17 drifts and column 42 sticks."""
    rng, days = np.random.default_rng(0), np.arange(n_rows) / 1440
    cycles = [wave(2 * np.pi * k * days) for k in (1, 2) for wave in (np.sin, np.cos)]
    X = np.column_stack([*cycles, rng.normal(size=n_rows)]) @ rng.normal(size=(5, width))
    for block in np.array_split(X, 1 + n_rows // 10_000):
        block += 0.1 * rng.normal(size=block.shape)
    X[6000:7000, 17] += np.linspace(0, 2, 1000)
    X[2000:2600, 42] = X[2000, 42]
    return X


def week(data: Path) -> Iterator[Row]:
    from pyrpca import rpca_pcp_ialm

    X = sensor_log(10_080, 300)
    first = sorted(np.argsort(-rs.find_anomalies(X, ordered=True).column_scores)[:2].tolist())
    yield Row("300 sensors, a week: ranked first", str(first), "[17, 42]", first == [17, 42])
    ours, start = best_time(lambda: rs.find_anomalies(X, ordered=True)), time.perf_counter()
    rpca_pcp_ialm(X, 1 / np.sqrt(len(X)), verbose=False)
    ratio = (time.perf_counter() - start) / ours
    yield Row("speed against pyrpca", f"{ratio:.0f}x ({ours:.2f} s)", "10x", ratio >= 10)


def million(data: Path) -> Iterator[Row]:
    from sklearn.ensemble import IsolationForest

    X = sensor_log(1_000_000, 50)
    peer = best_time(
        lambda: IsolationForest(random_state=0, n_jobs=-1).fit(X).score_samples(X), budget=6
    )
    for ordered in (False, True):
        small, large = (
            best_time(
                lambda part=part, o=ordered: rs.find_anomalies(part, ordered=o), budget=6, most=4
            )
            for part in (X[:250_000], X)
        )
        what, ratio = f"a million rows by 50, ordered={ordered}", peer / large
        yield Row(
            f"{what}: against IsolationForest", f"{ratio:.1f}x ({large:.2f} s)", "1x", ratio >= 1
        )
        yield Row(
            f"{what}: time over a quarter's", f"{large / small:.1f}", "about 4", large < 5 * small
        )
    code = "from benchmarks.anomalies import *; rs.find_anomalies(sensor_log({}, 50), ordered=True)"
    small, large = (peak_memory(code.format(n_rows)) for n_rows in (250_000, 1_000_000))
    measured = (
        f"{large / 2**20:.0f} MB, {large / X.nbytes:.1f} copies; {large / small:.1f} quarters"
    )
    yield Row("peak memory, with the input and results", measured, "linear", large < 4.4 * small)


SUITES = {
    "anomaly-rows": rows,
    "anomaly-sensors": sensors,
    "anomaly-new-rows": new_rows,
    "anomaly-week": week,
    "anomaly-million": million,
}
