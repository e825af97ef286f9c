"""The disk and cluster engines beside the in-memory one."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ranksplit as rs
from benchmarks.harness import Row, best_time, peak_memory


def gigabytes(count: float) -> np.ndarray:
    return rs.datasets.planted(int(625_000 * count), 200, 5, noise=0.01).X


def spill(data: Path) -> Iterator[Row]:
    X, cap = gigabytes(1.5), 500_000_000
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", X)
        start = time.perf_counter()
        # The kernel refuses this process more data memory than the cap, libraries included.
        peak = peak_memory(
            f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({cap}, {cap}))\n"
            "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
            "from ranksplit.cli import run\n"
            f"assert not run(['matrix', '{folder}/x.npy', '-o', '{folder}/out', '--quiet', "
            "'--memory', '100MB'])"
        )
        seconds = time.perf_counter() - start
        stored = np.load(f"{folder}/out/low_rank.npy", mmap_mode="r")
        error = np.abs(stored - rs.decompose(X).low_rank).max()
    measured = f"peak {peak / 1e6:.0f} MB, {seconds:.0f} s, {error:.0e} from the in-memory result"
    yield Row(
        "`ranksplit matrix`, 1.5 GB under a cap of 500 MB", measured, "the same", error < 1e-8
    )


def cluster(data: Path) -> Iterator[Row]:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    X, calls = gigabytes(1), {"budget": 30, "most": 5}
    rs.decompose(X[:5000])
    local = best_time(lambda: tuple(rs.decompose(X)), **calls)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address=None) as workers, Client(workers) as client:
        pieces = client.scatter(np.split(X, 8))
        spread = da.concatenate([da.from_delayed(p, (len(X) // 8, 200), float) for p in pieces])
        rs.decompose(spread[:5000])
        remote = best_time(lambda: wait(client.persist(list(rs.decompose(spread)))), **calls)
        error = np.abs(rs.decompose(spread).low_rank.compute() - rs.decompose(X).low_rank).max()
    measured = f"{remote / local:.2f}x the local time ({remote:.1f} s against {local:.1f} s)"
    yield Row("`decompose`, 1 GB on two Dask workers", measured, "1.5x", remote <= 1.5 * local)
    yield Row("its largest difference from the local result", f"{error:.0e}", "1e-8", error < 1e-8)


SUITES = {"spill": spill, "cluster": cluster}
