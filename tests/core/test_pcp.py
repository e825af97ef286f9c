import naive_solvers as naive
import numpy as np
import pytest

import ranksplit as rs
from ranksplit.metrics import relative_error


@pytest.mark.parametrize("outliers", [0.05, 0.1])
def test_candes_table(outliers):
    problem = rs.datasets.candes(500, outliers=outliers)
    d = rs.pcp(problem.X)
    assert d.rank == 25
    assert np.array_equal(d.sparse != 0, problem.sparse != 0)
    assert relative_error(d.low_rank, problem.low_rank) < 1e-5
    assert d.duality_gap < 1e-4


def blocks():
    X = rs.datasets.planted(90, 70, 3, outliers=0).X
    X[10:30, 5:20] += 6
    X[50:65, 40:60] -= 4
    return X


def slow_blocks():
    """Sparse and low rank, yet slow to converge: a penalty raised too soon freezes it."""
    rng = np.random.default_rng(1)
    m, n = rng.integers(90, 220, 2)
    X, side = rs.datasets.planted(m, n, 4, outliers=0.02, random_state=1).X, rng.integers(8, 28)
    for _ in range(rng.integers(3, 10)):
        top, left = rng.integers(m - side), rng.integers(n - side)
        X[top : top + side, left : left + side] += rng.uniform(-9, 9)
    return X


def digits():
    from sklearn.datasets import load_digits

    return load_digits().data[:300]


def photo():
    return pytest.importorskip("skimage.data").camera()[::6, ::8].astype(float)


HARD = {
    "noisy": lambda: rs.datasets.planted(90, 60, 3, noise=0.05).X,
    "gaps": lambda: rs.datasets.planted(60, 90, 3, noise=0.1, missing=0.2).X,
    "complex": lambda: rs.datasets.planted(60, 40, 2, noise=0.1).X * np.exp(1j * np.arange(40)),
    "blocks": blocks,
    "slow blocks": slow_blocks,
    "digits": digits,
    "photo": photo,
}


@pytest.mark.parametrize("name", HARD)
def test_reaches_the_optimum_and_bounds_its_gap(name):
    X = HARD[name]()
    best, d = naive.pcp_optimum(X), rs.pcp(X)
    assert relative_error(d.low_rank, best) < 1e-3

    def objective(L):
        return np.linalg.norm(L, "nuc") + d.details["lam"] * np.nansum(np.abs(X - L))

    assert 1 - objective(best) / objective(d.low_rank) <= d.duality_gap + 1e-9 < 1e-2
    assert relative_error(np.where(np.isnan(X), 0, d.low_rank + d.sparse), np.nan_to_num(X)) < 1e-6


def test_rho_gives_the_textbook_iterates(monkeypatch):
    X = rs.datasets.planted(300, 24, 2, noise=0.1).X
    # A subspace step is not an exact SVD, so this compares the exact route.
    monkeypatch.setattr("ranksplit.solvers.pcp._GRAM_PREFERENCE", 1e9)
    d = rs.pcp(X, mu=0.01, rho=1.5, max_iter=11, warn=False)
    assert relative_error(d.low_rank, naive.ialm(X, 0.01, 1.5, 12)) < 1e-10


def test_the_gap_shows_that_the_classic_schedule_froze():
    classic = rs.pcp(digits(), rho=1.5)
    assert classic.converged
    assert classic.duality_gap > 5 * rs.pcp(digits()).duality_gap


def test_a_tighter_tolerance_gets_closer():
    X = HARD["noisy"]()
    assert relative_error(rs.pcp(X, tol=1e-8).low_rank, naive.pcp_optimum(X, 1e-9)) < 1e-6


def test_converges_when_l_vanishes_or_units_are_mixed():
    assert rs.pcp(np.random.default_rng(0).normal(size=(90, 1)), lam=0.05).rank == 0
    assert rs.pcp(rs.datasets.planted(70, 60, 3).X * np.logspace(-2, 2, 60)).duality_gap < 1e-2


def test_lam_and_max_rank():
    X = rs.datasets.planted(80, 60, 4).X
    assert rs.pcp(X, lam=1.0).n_outliers == 0
    assert rs.pcp(X, lam=1e-3).rank == 0
    capped = rs.pcp(X, max_rank=2, warn=False)
    assert capped.rank == 2
    assert "Raise max_rank" in capped.summary()


def test_float32_finds_the_rank_of_uncentred_video():
    rng = np.random.default_rng(0)
    light = np.column_stack([np.ones(120), 0.05 * rng.normal(size=(120, 4))])
    X = light @ rng.uniform(80, 200, (5, 4000))
    X[rng.random(X.shape) < 0.03] = 255
    for method in (rs.pcp, rs.decompose):
        d = method(X.astype(np.float32))
        assert (d.rank, d.low_rank.dtype, d.sparse.dtype) == (5, np.float32, np.float32)
