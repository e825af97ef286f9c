"""What only a cluster can get wrong."""

import os
import signal

import numpy as np
import pytest

import ranksplit as rs
from ranksplit.cli import run

da = pytest.importorskip("dask.array")
PROBLEM = rs.datasets.planted(600, 60, 3, noise=0.01)


def test_without_a_client_a_dask_array_is_solved_here():
    L, _ = rs.decompose(da.from_array(PROBLEM.X, chunks=200))
    assert isinstance(L, da.Array)
    np.testing.assert_array_equal(L.compute(), rs.decompose(PROBLEM.X).low_rank)


def test_the_graph_does_not_grow_and_workers_keep_nothing(cluster):
    sizes = []

    def count(step):
        sizes.append(cluster.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))

    rs.pcp(da.from_array(PROBLEM.X, chunks=(150, 20)), callback=count, max_iter=25, warn=False)
    assert len(sizes) == 25
    assert max(sizes[-10:]) <= max(sizes[:3]) + 4

    def held():
        from ranksplit.engines.cluster import _HELD

        return len(_HELD)

    assert set(cluster.run(held).values()) == {0}


def test_the_command_uses_a_scheduler(cluster, tmp_path):
    np.save(tmp_path / "x.npy", PROBLEM.X)
    command = ["matrix", str(tmp_path / "x.npy"), "-o", str(tmp_path / "out")]
    assert run([*command, "--scheduler", cluster.scheduler.address]) == 0
    expected = rs.decompose(PROBLEM.X).low_rank
    np.testing.assert_allclose(np.load(tmp_path / "out/low_rank.npy"), expected, atol=1e-8)


@pytest.mark.parametrize("when", ["during", "after"])
def test_a_killed_worker_changes_nothing(cluster, when):
    cluster.wait_for_workers(2)
    victim = next(iter(cluster.run(os.getpid).values()))

    def kill(step):
        if step.iteration == 3 and when == "during":
            os.kill(victim, signal.SIGKILL)

    d = rs.decompose(da.from_array(PROBLEM.X, chunks=(150, -1)), callback=kill)
    if when == "after":
        os.kill(victim, signal.SIGKILL)
    for found, expected in zip(d, rs.decompose(PROBLEM.X), strict=True):
        np.testing.assert_allclose(found.compute(), expected, atol=1e-8)
