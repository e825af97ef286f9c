import naive_solvers as naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranksplit as rs
from ranksplit.metrics import relative_error

NOISY = rs.datasets.planted(120, 80, 3, noise=0.05)


@pytest.mark.parametrize("power", [0, 2])
def test_matches_exact_alternating_projections(power):
    L, S = naive.godec(NOISY.X, 3, lambda R: naive.largest(R, 400), 40)
    d = rs.godec(NOISY.X, 3, 400, power=power, tol=1e-12)
    assert np.linalg.norm(NOISY.X - sum(d)) < 1.01 * np.linalg.norm(NOISY.X - L - S)
    # The problem has many near-equal optima; this one is a fixed point of the exact iteration.
    L, _ = naive.godec(NOISY.X - d.sparse, 3, lambda R: 0, 1)
    assert relative_error(d.low_rank, L) < 1e-6
    assert np.array_equal(d.sparse != 0, naive.largest(NOISY.X - L, 400) != 0)


def test_the_soft_variant_matches_too():
    L, S = naive.godec(NOISY.X, 3, lambda R: naive.shrink(R, 0.2), 100)
    d = rs.godec(NOISY.X, 3, lam=0.2, tol=1e-13)
    assert relative_error(d.low_rank, L) < 1e-6
    assert relative_error(d.sparse, S) < 1e-6


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(2, 300), st.integers(2, 60), st.floats(0, 0.95), st.integers(0, 2), st.booleans()
)
def test_s_is_exactly_the_k_largest(rows, columns, share, rank, rounded):
    X = np.random.default_rng(rows).normal(size=(rows, columns))
    X, count = np.round(3 * X) if rounded else X, int(share * X.size)
    d = rs.godec(X, rank, count, max_iter=3, warn=False)
    sizes = np.sort(np.abs(X - d.low_rank), axis=None)[::-1][:count]
    found = np.sort(np.abs(d.sparse), axis=None)[::-1]
    np.testing.assert_allclose(found[:count], sizes, atol=1e-9)
    assert not found[count:].any()


def test_a_float_is_a_share_of_the_observed_entries():
    X = rs.datasets.planted(100, 50, 2, noise=0.1, missing=0.2).X
    assert rs.godec(X, 2, 0.1).n_outliers == 400


def test_rank_and_count_come_from_decompose():
    d = rs.godec(NOISY.X)
    assert (d.rank, d.n_outliers) == (3, rs.decompose(NOISY.X).n_outliers)
    assert relative_error(d.low_rank, NOISY.low_rank) < 1.1 * NOISY.oracle_error


@pytest.mark.parametrize("whole", [False, True])
def test_init_keeps_a_lingering_object_out_of_the_background(whole):
    background = np.random.default_rng(0).uniform(50, 150, 400)
    truth = np.tile(background, (60, 1))
    X = truth.copy()
    X[:40, :30] += 80
    d = rs.godec(X, 1, 1200, init=truth if whole else background)
    assert relative_error(d.low_rank, truth) < 1e-9
    assert relative_error(rs.godec(X, 1, 1200).low_rank, truth) > 1e-2


def test_runs_repeat_and_seeds_differ():
    def early(**options):
        return rs.godec(NOISY.X, 10, 0.05, max_iter=2, warn=False, **options).low_rank

    assert np.array_equal(early(), early())
    assert not np.array_equal(early(), early(random_state=1))
