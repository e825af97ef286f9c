import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import ranksplit as rs
from ranksplit.completion.factors import FactorModel
from ranksplit.completion.gaussians import packing, solve_gaussians
from ranksplit.support.threads import Workers


def planted(shape=(120, 60), rank=3, missing=0.3, corrupt=0.0, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    gaps = rng.random(shape) < missing
    bad = (rng.random(shape) < corrupt) & ~gaps
    errors = rng.choice([-1, 1], shape) * rng.uniform(5, 15, shape)
    X = truth + noise * rng.standard_normal(shape) + bad * errors
    return np.where(gaps, np.nan, X), truth, bad


def gap_error(filled, X, truth):
    return np.sqrt(np.mean((np.asarray(filled) - truth)[np.isnan(X)] ** 2))


@pytest.mark.parametrize("shape", [(120, 60), (600, 20), (40, 400)])
@pytest.mark.parametrize("corrupt", [0.0, 0.05])
def test_exactly_low_rank_data_is_recovered(shape, corrupt):
    X, truth, bad = planted(shape, missing=0.25, corrupt=corrupt)
    c = rs.complete(X)
    assert gap_error(c.filled, X, truth) < 1e-4
    assert np.array_equal(c.outliers, bad)
    np.testing.assert_allclose(c.cleaned, truth, atol=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_noisy_data_is_near_the_oracle(seed):
    X, truth, bad = planted((200, 80), rank=4, corrupt=0.08, noise=0.2, seed=seed)
    c = rs.complete(X)
    oracle = 0.2 * np.sqrt(4 * (200 + 80 - 4) / (~np.isnan(X) & ~bad).sum())
    assert gap_error(c.filled, X, truth) < 1.3 * oracle
    assert c.rank == 4
    assert c.noise_level == pytest.approx(0.2, rel=0.15)
    assert c.outliers[bad].all() and c.outliers[~bad].mean() < 1e-3


def test_a_high_rank_is_reached():
    X, truth, _ = planted((300, 300), rank=50, missing=0.2, noise=0.01)
    c = rs.complete(X)
    assert c.rank == 50 and gap_error(c.filled, X, truth) < 0.02


def test_units_and_wild_values_do_not_matter():
    X, truth, _ = planted(noise=0.05)
    units, offsets = np.geomspace(1e-6, 1e6, 60), np.geomspace(1e-3, 1e9, 60)
    scaled = X * units + offsets
    scaled[5, 7] = 1e200
    c = rs.complete(scaled)
    assert c.outliers[5, 7]
    assert gap_error((c.filled - offsets) / units, X, truth) < 0.03


def test_only_gaps_change_and_the_input_is_untouched():
    X, _, _ = planted(corrupt=0.05, noise=0.1)
    X = X.astype(np.float32)
    before = X.copy()
    c = rs.complete(X)
    rows, cols = np.nonzero(np.isnan(X))
    np.testing.assert_array_equal(X, before)
    assert c.filled.dtype == np.float32
    np.testing.assert_array_equal(c.filled[~np.isnan(X)], X[~np.isnan(X)])
    np.testing.assert_array_equal(c.predict(rows, cols), c.filled[rows, cols])


def test_frames_and_masked_arrays_give_the_same_numbers():
    X, _, _ = planted((50, 6), rank=2, noise=0.1)
    names, expected = list("abcdef"), rs.complete(X).filled
    frame = pd.DataFrame(X, index=np.arange(50) * 2, columns=names)
    c = rs.complete(frame)
    pd.testing.assert_frame_equal(c.filled, pd.DataFrame(expected, frame.index, names))
    assert c.outliers.index.equals(frame.index)
    filled = rs.complete(pl.DataFrame(X, names, nan_to_null=True)).filled
    assert filled.columns == names
    np.testing.assert_array_equal(filled.to_numpy(), expected)
    masked = np.ma.array(np.nan_to_num(X, nan=7.0), mask=np.isnan(X))
    np.testing.assert_array_equal(rs.complete(masked).filled, expected)


def test_empty_rows_and_odd_columns():
    X, _, _ = planted((200, 12), noise=0.1)
    X[:, 1], X[:, 2] = 3.0, np.arange(200) % 10 == 0
    X[4], X[:, 5] = np.nan, np.nan
    c = rs.complete(X)
    assert np.isfinite(c.filled).all()
    assert c.filled[4, 1] == 3.0
    assert not c.outliers[:, 2].any()


def test_an_empty_column_among_mixed_units_stays_empty():
    X = planted((60, 6), noise=0.1)[0] * np.geomspace(1, 1e5, 6)
    X[:, 2] = np.nan
    with pytest.warns(UserWarning, match=r"Columns \[2\]"):
        assert np.isnan(rs.complete(X).filled).any(axis=0).tolist() == [0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 7), (2, 2), (9, 1), (3, 5), (12, 3), (40, 1), (4, 40)]
)
@pytest.mark.parametrize("kind", ["noise", "constant", "zero", "steps"])
def test_tiny_and_degenerate_tables(shape, kind, ordered):
    rng = np.random.default_rng(0)
    X = {
        "noise": rng.standard_normal(shape),
        "constant": np.full(shape, 5.0),
        "zero": np.zeros(shape),
        "steps": rng.integers(2, size=shape) * 1.0,
    }[kind]
    low, high = X.min(), X.max()
    X[1:][rng.random(shape)[1:] < 0.3] = np.nan
    filled = rs.complete(X, ordered).filled
    assert ((filled >= low - 1e-6 - (high - low)) & (filled <= high + 1e-6 + (high - low))).all()


def test_rank_and_callback_are_obeyed():
    X, _, _ = planted(rank=5, noise=0.1)
    assert rs.complete(X, rank=2).rank == 2
    assert rs.complete(X, max_rank=3).rank == 3
    steps = []
    c = rs.complete(X, callback=lambda step: steps.append(step.iteration) or len(steps) == 2)
    assert steps == [1, 2] and c.n_iter < rs.complete(X).n_iter
    with pytest.warns(rs.ConvergenceWarning):
        assert not rs.complete(X, max_iter=1).converged


def test_threads_do_not_change_the_result():
    X, _, _ = planted((700, 15), noise=0.1)
    np.testing.assert_array_equal(rs.complete(X, n_jobs=1).filled, rs.complete(X, n_jobs=3).filled)


def test_saving_and_loading(tmp_path):
    c = rs.complete(planted(corrupt=0.02, noise=0.1)[0])
    c.save(tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.filled, c.filled)
    np.testing.assert_array_equal(loaded.outliers, c.outliers)
    assert loaded.choices == c.choices


@pytest.mark.parametrize(
    ("X", "keywords", "message"),
    [
        (np.ones(5), {}, "rows and columns"),
        (np.full((3, 3), np.nan), {}, "No entry"),
        (np.empty((0, 3)), {}, "No entry"),
        ([[1.0, 2.0], [3.0, np.inf]], {}, "Row 1, column 1 is infinite"),
        ([["a", "b"]], {}, "real numbers"),
        (np.ones((3, 3), complex), {}, "real numbers"),
        (np.ones((9, 3)), {"period": 7}, "period"),
        (np.ones((3, 3)), {"rank": 0.5}, "rank"),
        (np.ones((3, 3)), {"rank": 3, "max_rank": 2}, "above max_rank"),
        (sp.eye_array(3), {"ordered": True}, "dense"),
    ],
)
def test_bad_input_is_named(X, keywords, message):
    with pytest.raises(rs.InputError, match=message):
        rs.complete(X, **keywords)


@pytest.mark.parametrize("about_zero", [False, True])
@pytest.mark.parametrize(("count", "size"), [(1, 1), (65, 5), (130, 17)])
def test_gaussians_match_lapack(count, size, about_zero):
    roots = np.random.default_rng(0).standard_normal((count, size, size))
    stack = roots @ roots.mT + np.eye(size)
    packed = packing(size).pack(stack)
    solve_gaussians(packed, size, about_zero=about_zero)
    found, covariance = packing(size).unpack(packed), np.linalg.inv(stack[:, 1:, 1:])
    mean = covariance @ stack[:, 1:, :1]
    assert (found[:, 0, 0] == 1).all()
    np.testing.assert_allclose(found[:, 1:, :1], mean, atol=1e-11)
    np.testing.assert_allclose(
        found[:, 1:, 1:], covariance + about_zero * mean @ mean.mT, atol=1e-11
    )


def test_leave_one_out_matches_really_leaving_out():
    X = planted((2000, 8), rank=2, noise=0.3)[0]
    with Workers(1) as workers:
        model = FactorModel(X, 2, workers, 0)
        for _ in range(10):
            model.step(X)
        hidden = X.copy()
        hidden[:, 0] = np.nan
        quick, slow = (model.leave_one_out(table)[0][:, 0] for table in (X, hidden))
    assert np.abs(quick - slow).mean() < 0.005
