"""Threads, processes, interruption and memory."""

import multiprocessing
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import ranksplit as rs
from ranksplit.support.threads import Workers

X = rs.datasets.planted(3000, 120, 4, noise=0.01).X
METHODS = pytest.mark.parametrize(
    "method", [rs.decompose, rs.pcp, rs.godec], ids=lambda m: m.__name__
)


@METHODS
def test_the_same_bits_for_any_n_jobs_and_from_any_thread(method):
    def solve(n_jobs):
        return method(X, n_jobs=n_jobs, max_iter=8, warn=False).sparse

    expected, blas = solve(1), [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(3) as callers:
        assert all(np.array_equal(S, expected) for S in callers.map(solve, (2, 3, -1)))
    assert [pool["num_threads"] for pool in threadpool_info()] == blas


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    expected = rs.decompose(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        d = pool.apply_async(rs.decompose, (X,)).get(timeout=60)
    assert np.array_equal(d.sparse, expected.sparse)


def test_an_interrupt_stops_after_the_items_in_hand():
    started = []

    def work(item):
        started.append(item)
        if item == 3:
            raise KeyboardInterrupt
        np.ones(100_000).sum()

    with pytest.raises(KeyboardInterrupt), Workers(2) as workers:
        workers.map(work, range(100_000))
    assert len(started) < 10_000


@METHODS
def test_callbacks_and_the_warning(method):
    steps = []
    d = method(X, callback=lambda step: steps.append(step) or np.bool_(step.iteration == 2))
    assert (d.status, d.converged, list(d.history)) == ("stopped", False, steps)
    with pytest.warns(rs.ConvergenceWarning, match="Raise max_iter") as caught:
        assert method(X, max_iter=1).status == "max_iter"
    assert caught[0].filename == __file__


@pytest.mark.parametrize("wide", [False, True])
def test_decompose_takes_under_one_and_a_half_copies(wide):
    big = rs.datasets.planted(*(20_000, 100)[:: -1 if wide else 1], 5, noise=0.01).X
    rs.decompose(X)
    tracemalloc.start()
    rs.decompose(big, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * big.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
def test_a_matrix_three_times_the_memory_cap(tmp_path):
    big = rs.datasets.planted(150_000, 100, 3, noise=0.01).X
    np.save(tmp_path / "x.npy", big)
    (tmp_path / "scratch").mkdir()
    # The cap is what the process may add once its libraries are loaded and have their buffers.
    script = f"""
        import resource, numpy, psutil
        from ranksplit.cli import run
        numpy.save("small.npy", numpy.load("x.npy", mmap_mode="r")[:3000])
        run(["matrix", "small.npy", "-o", "small", "--memory", "1MB", "--n-jobs", "1"])
        cap = psutil.Process().memory_info().data + {big.nbytes // 3}
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        options = ["--memory", "{big.nbytes // 3}", "--scratch", "scratch", "--n-jobs", "1"]
        raise SystemExit(run(["matrix", "x.npy", "-o", "out", *options]))
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, check=True)
    for name, expected in zip(("low_rank", "sparse"), rs.decompose(big), strict=True):
        assert np.abs(np.load(tmp_path / f"out/{name}.npy") - expected).max() < 1e-8
    assert list((tmp_path / "scratch").iterdir()) == []
