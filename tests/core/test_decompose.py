import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranksplit as rs
from ranksplit.datasets import planted
from ranksplit.metrics import relative_error, support_precision, support_recall


@pytest.mark.parametrize("noise", [0.001, 0.03, 0.3])
@pytest.mark.parametrize("hardship", [{}, {"outliers": 0.25}, {"missing": 0.4}, {"condition": 100}])
def test_near_the_oracle(noise, hardship):
    # The weakest of ill-conditioned components has to stand above the noise to be found at all.
    noise = min(noise, 0.04) if "condition" in hardship else noise
    problem = planted(400, 300, 5, noise=noise, **hardship)
    d = rs.decompose(problem.X)
    assert d.rank == 5
    assert relative_error(d.low_rank, problem.low_rank) < 1.1 * problem.oracle_error
    assert d.noise_level == pytest.approx(noise, rel=0.06)
    assert support_precision(d.sparse, problem.sparse) > 0.99
    assert support_recall(d.sparse, np.abs(problem.sparse) > 8 * noise) > 0.999


@pytest.mark.parametrize(
    ("rank", "outliers", "signs"),
    [(5, 0.5, "both"), (15, 0.4, "both"), (35, 0.15, "both"), (10, 0.35, "positive")],
)
def test_far_beyond_what_pcp_recovers(rank, outliers, signs):
    problem = planted(100, 100, rank, outliers=outliers, signs=signs)
    for given_rank in (None, rank):
        d = rs.decompose(problem.X, rank=given_rank)
        assert relative_error(d.low_rank, problem.low_rank) < (1e-3 if given_rank else 1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(40, 250),
    st.integers(40, 250),
    st.integers(1, 4),
    st.floats(0, 0.15),
    st.sampled_from([1, 10, 100]),
)
def test_exact_recovery(rows, columns, rank, outliers, condition):
    problem = planted(
        rows, columns, rank, outliers=outliers, condition=condition, random_state=rows
    )
    d = rs.decompose(problem.X)
    assert d.rank == rank
    assert relative_error(d.low_rank, problem.low_rank) < 1e-6
    assert not d.sparse[problem.sparse == 0].any()
    assert d.sparse[np.abs(problem.sparse) > 1e-5].all()


@pytest.mark.parametrize("shape", [(4000, 12), (3000, 10), (12, 4000)])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_narrow_tables(shape, noise):
    problem = planted(*shape, 2, noise=noise)
    d = rs.decompose(problem.X)
    assert d.rank == 2
    assert relative_error(d.low_rank, problem.low_rank) < 0.01


@pytest.mark.parametrize("seed", [1, 3, 9])
def test_rows_that_cannot_be_recovered_get_no_wild_fit(seed):
    problem = planted(4000, 10, 2, outliers=0.2, noise=0.02, missing=0.3, random_state=seed)
    d = rs.decompose(problem.X)
    assert d.rank == 2
    assert relative_error(np.nan_to_num(d.low_rank), problem.low_rank) < 0.3


@pytest.mark.parametrize("seed", range(100, 105))
def test_rows_with_many_outliers_do_not_hide_a_weak_component(seed):
    options = {"outliers": 0.1, "noise": 0.01, "missing": 0.1, "condition": 60}
    assert rs.decompose(planted(2500, 24, 4, random_state=seed, **options).X).rank == 4


def test_a_giant_row_of_a_narrow_table_is_still_low_rank():
    problem = planted(3000, 12, 2, noise=0.01)
    L = problem.low_rank * np.where(np.arange(3000) % 300, 1, 10)[:, None]
    d = rs.decompose(problem.X - problem.low_rank + L)
    assert relative_error(d.low_rank[::300], L[::300]) < 0.01


@pytest.fixture(params=[(300, 100), (100, 300)], ids=["tall", "wide"])
def problem(request):
    return planted(*request.param, 3, noise=0.01)


def test_mixed_units(problem):
    units = np.logspace(-3, 4, problem.X.shape[1])
    d = rs.decompose(problem.X * units)
    assert d.rank == 3
    assert relative_error(d.low_rank / units, problem.low_rank) < 1.15 * problem.oracle_error
    assert support_precision(d.sparse, problem.sparse) > 0.99


def test_noise_that_differs_by_column(problem):
    levels = np.logspace(-2, -0.3, problem.X.shape[1])
    d = rs.decompose(problem.X + np.random.default_rng(1).normal(size=problem.X.shape) * levels)
    assert d.rank == 3
    assert support_precision(d.sparse, problem.sparse) > 0.98
    assert relative_error(d.low_rank[:, :20], problem.low_rank[:, :20]) < 0.01


def test_outliers_in_blocks(problem):
    X = problem.X.copy()
    X[20:50, 30:50] += 6
    X[60:80, 5:25] -= 4
    assert relative_error(rs.decompose(X).low_rank, problem.low_rank) < 1.15 * problem.oracle_error


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_sensor_that_starts_late(problem, share):
    X = problem.X + 50
    X[: int(share * len(X)), :3] = np.nan
    assert np.abs(rs.decompose(X).low_rank - 50 - problem.low_rank).max() < 0.08


def test_a_high_rank_under_an_offset():
    problem = planted(300, 100, 20, noise=0.01)
    assert rs.decompose(problem.X + 100).rank == 21


@pytest.mark.parametrize("scales", [1, np.logspace(0, 0.7, 40)])
def test_pure_noise_has_rank_zero(scales):
    d = rs.decompose(np.random.default_rng(0).normal(size=(1000, 40)) * scales)
    assert (d.rank, d.n_outliers, d.low_rank.any()) == (0, 0, False)
    assert d.components.shape == (0, 40)
    assert "L is zero" in d.summary()


def test_columns_that_hardly_vary_do_not_make_the_rest_outliers():
    problem = planted(500, 12, 2, noise=0.1, outliers=0.02)
    rare = np.random.default_rng(1).random((500, 6)) < 0.03
    d = rs.decompose(np.hstack([problem.X, rare]))
    assert support_precision(d.sparse[:, :12], problem.sparse) > 0.9
    assert d.noise_level == pytest.approx(0.1, rel=0.25)


def test_a_scene_keeps_its_foreground():
    frames, masks = map(np.array, zip(*rs.datasets.street_scene(60, 72, 96), strict=True))
    X, moving = frames.mean(axis=3).reshape(60, -1), masks.reshape(60, -1) > 0
    d = rs.decompose(X)
    assert d.rank <= 6
    assert rs.metrics.f_measure(np.abs(d.sparse) > 15, moving) > 0.65


def test_rank_and_max_rank_are_obeyed():
    X = planted(120, 90, 4, noise=0.05).X
    assert [rs.decompose(X, rank=rank).rank for rank in (0, 2, 4, 7)] == [0, 2, 4, 7]
    capped = rs.decompose(X, max_rank=2)
    assert capped.rank == 2
    assert "Raise max_rank" in capped.summary()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    ("shape", "rank", "hole"),
    [((300, 100), 3, (150, 50)), ((100, 300), 6, (60, 175)), ((1000, 40), 4, (450, 20))],
)
def test_a_large_hole_is_filled_at_the_true_rank(shape, rank, hole, noise):
    problem = planted(*shape, rank, noise=noise, random_state=13)
    X = problem.X + 50
    X[: hole[0], : hole[1]] = np.nan
    d = rs.decompose(X)
    assert d.rank == rank + 1
    assert relative_error(d.low_rank - 50, problem.low_rank) < max(1e-6, 2.5 * problem.oracle_error)
