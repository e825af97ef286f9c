"""Inputs that defeat other packages, for every solver."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import ranksplit as rs
from ranksplit.metrics import relative_error

PROBLEM = rs.datasets.planted(150, 90, 3)
X, TRUTH = PROBLEM.X, PROBLEM.low_rank
GAPS = np.random.default_rng(1).random(X.shape) < 0.15


@pytest.fixture(params=[rs.decompose, rs.pcp, rs.godec], ids=lambda method: method.__name__)
def solve(request):
    return request.param


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1e12, 1e200])
def test_any_scale(solve, scale):
    d, plain = solve(X * scale), solve(X)
    assert relative_error(d.low_rank, TRUTH * scale) < 1e-5
    assert np.array_equal(d.sparse != 0, plain.sparse != 0)
    np.testing.assert_allclose(d.singular_values / scale, plain.singular_values, rtol=1e-5)
    assert "[!!]" not in d.summary()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_any_scale_in_float32(solve, scale):
    d = solve((X * scale).astype(np.float32))
    assert d.rank == 3
    assert relative_error(d.low_rank, TRUTH * scale) < 1e-4


@pytest.mark.parametrize("shape", [(120, 70), (80, 80)])
def test_transposed(solve, shape):
    noisy = rs.datasets.planted(*shape, 3, noise=0.05).X
    options = {"rank": 3, "sparsity": 0.05} if solve is rs.godec else {}
    limit = 1e-3 if solve is rs.decompose else 1e-9
    assert (
        relative_error(
            solve(noisy.T.copy(), **options).low_rank.T, solve(noisy, **options).low_rank
        )
        < limit
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [1e12, np.inf, -np.inf])
def test_one_huge_entry(solve, value, dtype):
    spoilt = X.astype(dtype)
    spoilt[3, 4] = value
    L, S = solve(spoilt)
    assert relative_error(L, TRUTH) < 1e-4
    assert S[3, 4] == pytest.approx(value, rel=1e-6)
    assert np.isfinite(S).sum() >= S.size - 1


def test_an_offset(solve):
    d = solve(X + 1e6)
    assert d.rank == 4
    assert relative_error(d.low_rank - 1e6, TRUTH) < 1e-3


def test_three_ways_to_say_missing(solve):
    junk = np.where(GAPS, 1e9, X)
    with_nan = solve(np.where(GAPS, np.nan, X))
    assert relative_error(with_nan.low_rank, TRUTH) < 1e-5
    assert not with_nan.sparse[GAPS].any()
    assert np.array_equal(solve(junk, mask=GAPS).low_rank, with_nan.low_rank)
    masked = solve(np.ma.masked_array(junk, GAPS)).low_rank
    assert isinstance(masked, np.ma.MaskedArray)
    assert np.array_equal(masked, with_nan.low_rank)


@pytest.mark.parametrize("wide", [False, True])
def test_wholly_missing_lines_stay_nan_and_are_named(solve, wide):
    holed, truth = (X.T.copy(), TRUTH.T) if wide else (X.copy(), TRUTH)
    holed[7], holed[:, 11] = np.nan, np.nan
    d = solve(pd.DataFrame(holed).rename(columns={11: "flow"}))
    L = d.low_rank.to_numpy()
    assert np.array_equal(np.isnan(L), np.isnan(holed))
    assert np.nanmax(np.abs(L - truth)) < 1e-3
    assert (d.missing_rows.tolist(), d.missing_columns.tolist()) == ([7], [11])
    assert "flow" in d.summary()


@pytest.mark.parametrize("wide", [False, True])
def test_a_corrupt_row_is_flagged(solve, wide):
    spoilt, truth = (X.T.copy(), TRUTH.T) if wide else (X.copy(), TRUTH)
    spoilt[5] = np.random.default_rng(0).normal(0, 10, spoilt.shape[1])
    d = solve(spoilt)
    assert 5 in d.corrupt_rows
    assert relative_error(np.delete(d.low_rank, 5, 0), np.delete(truth, 5, 0)) < 1e-3


def test_zeros(solve):
    d = solve(np.zeros((30, 20)))
    assert (d.rank, d.converged, d.low_rank.any(), d.sparse.any()) == (0, True, False, False)


@pytest.mark.parametrize("shape", [(10, 8), (200, 100)])
def test_ones_with_a_single_two(solve, shape):
    ones = np.ones(shape)
    ones[3, 4] = 2
    d = solve(ones)
    np.testing.assert_allclose(d.low_rank, 1, atol=1e-5)
    assert (d.rank, np.argwhere(d.sparse).tolist()) == (1, [[3, 4]])


@pytest.mark.parametrize("shape", [(1, 20), (20, 1), (1, 1), (2, 2)])
def test_the_smallest_shapes(solve, shape):
    small = np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
    L, S = solve(small)
    np.testing.assert_allclose(L + S, small, atol=0.5 if shape == (2, 2) else 1e-5)


def test_uint8_bool_and_float16(solve):
    pattern = np.outer(np.arange(150) % 3 > 0, np.arange(90) % 2 > 0)
    flipped = np.random.default_rng(0).random(pattern.shape) < 0.02
    for dtype, gain in (
        (bool, 1),
        (np.uint8, 200),
        (np.float16, 3),
        (">f8", 1),
        (np.longdouble, 1),
    ):
        L, S = solve(((pattern ^ flipped) * gain).astype(dtype))
        assert L.dtype == (dtype if dtype in (np.float16, np.longdouble) else np.float64)
        assert relative_error(L, pattern * gain) < 2e-3
        assert np.array_equal(np.abs(S) > gain / 2, flipped)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex(solve, dtype):
    rng = np.random.default_rng(0)
    truth = TRUTH + 1j * rs.datasets.planted(150, 90, 2, random_state=1).low_rank
    spoilt = truth + PROBLEM.sparse * np.exp(2j * np.pi * rng.random(X.shape))
    d = solve(spoilt.astype(dtype))
    assert (d.rank, d.low_rank.dtype) == (5, dtype)
    assert relative_error(d.low_rank, truth) < 1e-4
    assert relative_error(d.scores @ d.components, truth) < 1e-4


def test_any_layout_and_the_input_is_untouched(solve, tmp_path):
    np.save(tmp_path / "x.npy", X)
    frozen = X.copy()
    frozen.flags.writeable = False
    strided, backwards = X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1]
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r+")
    for layout in (frozen, np.asfortranarray(X), strided, backwards, mapped, X.tolist()):
        assert relative_error(solve(layout).low_rank, TRUTH) < 1e-5
        assert np.array_equal(layout, X)


def test_changing_the_input_later_does_not_change_the_result(solve):
    mine = X.copy()
    d = solve(mine)
    mine[:] = 0
    assert relative_error(d.sparse, PROBLEM.sparse) < 1e-5


def test_frames_keep_their_labels(solve):
    names = [f"s{j}" for j in range(90)]
    frame = pd.DataFrame(X, pd.date_range("2024", periods=150), names).astype({"s1": "Float64"})
    frame.iloc[2, 1] = pd.NA
    for part in solve(frame):
        assert part.index.equals(frame.index)
        assert part.columns.equals(frame.columns)
    L, _ = solve(pl.DataFrame(X.astype(np.float32), names))
    assert (L.columns, set(L.dtypes)) == (names, {pl.Float32})
    assert relative_error(L.to_numpy(), TRUTH) < 1e-4


def test_sparse_input_must_say_what_absent_means(solve):
    stored = scipy.sparse.csr_array(np.where(GAPS, 0, X))
    with pytest.raises(rs.InputError, match=r"absent='zero'.*absent='unknown'"):
        solve(stored)
    assert relative_error(solve(stored, absent="unknown").low_rank, TRUTH) < 1e-5
    assert solve(stored, absent="zero", warn=False).n_observed == X.size


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (np.empty((0, 4)), {}, "empty"),
        (np.ones(5), {}, "2 dimensions"),
        (np.ones((2, 3, 4)), {}, "reshape"),
        ([["a", "b"]], {}, "text"),
        ([[1, 2], [3]], {}, "rectangular"),
        (np.full((4, 4), np.nan), {}, "no observed entry"),
        (pd.DataFrame({"a": [1.0], "city": ["x"]}), {}, "'city'"),
        (X, {"mask": GAPS[:3]}, "mask must"),
        (X, {"max_iter": 0}, "max_iter"),
        (X, {"max_rank": 1.5}, "max_rank"),
        (X, {"tol": -1}, "tol"),
        (X, {"n_jobs": 0}, "n_jobs"),
        (X, {"memory": "plenty"}, "memory"),
        (np.broadcast_to(1.0, (10**6, 10**6)), {}, "TB of memory"),
    ],
)
def test_refusals_name_the_cause(solve, given, options, cause):
    with pytest.raises(rs.InputError, match=cause):
        solve(given, **options)


@pytest.mark.parametrize("method", [rs.decompose, functools.partial(rs.godec, sparsity=5)])
def test_a_rank_above_the_size(method):
    with pytest.raises(rs.InputError, match="rank 91 is above the size"):
        method(X, rank=91)
