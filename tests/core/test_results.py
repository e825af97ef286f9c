import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ranksplit as rs
from ranksplit.support.archive import FORMAT_VERSION

PROBLEM = rs.datasets.planted(60, 40, 3, noise=0.01)


@pytest.mark.parametrize("X", [PROBLEM.X, PROBLEM.X.T, PROBLEM.X * np.logspace(0, 4, 40)])
@pytest.mark.parametrize("method", [rs.decompose, rs.pcp, rs.godec])
def test_the_factors_are_the_svd_of_l(method, X):
    d = method(X, warn=False)
    expected = np.linalg.svd(d.low_rank, compute_uv=False)[: d.rank]
    np.testing.assert_allclose(d.singular_values, expected, atol=1e-8 * expected[0])
    np.testing.assert_allclose(d.components @ d.components.T, np.eye(d.rank), atol=1e-7)
    assert rs.metrics.relative_error(d.scores @ d.components, d.low_rank) < 1e-10
    np.testing.assert_allclose(
        d.pca_singular_values[:5], np.linalg.svd(X, compute_uv=False)[:5], rtol=1e-2
    )
    assert len(d.history.residual) == len(d.history["objective"]) == d.n_iter


@pytest.mark.parametrize(
    ("split", "words"),
    [
        (lambda: rs.pcp(PROBLEM.X), "S is dense"),
        (lambda: rs.godec(PROBLEM.X, 3, 0), "S is empty.*raise sparsity"),
        (lambda: rs.godec(PROBLEM.X, 30, 10), "not low"),
        (lambda: rs.decompose(rs.datasets.planted(400, 300, 1, noise=2).X), "noise .* is larger"),
        (lambda: rs.decompose(PROBLEM.X, max_iter=1, warn=False), "did not converge"),
    ],
)
def test_degenerate_splits_are_diagnosed(split, words):
    assert (
        pd.Series([check.message for check in split().checks if not check.ok])
        .str.contains(words)
        .any()
    )


def test_the_notebook_view_escapes_names():
    frame = pd.DataFrame(PROBLEM.X).assign(**{"<script>": np.nan})
    html = rs.decompose(frame)._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


INDEXES = [
    pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Paris", name="when"),
    pd.period_range("2020-01", periods=60, freq="M"),
    pd.MultiIndex.from_product([["a", "b"], np.arange(30) / 7], names=["site", None]),
]


@pytest.mark.parametrize("index", INDEXES)
def test_save_and_load_with_labels(index, tmp_path):
    frame = pd.DataFrame(PROBLEM.X, index).rename(columns={0: "压力"})
    frame.iloc[4] = np.nan
    d = rs.decompose(frame)
    d.save(tmp_path / "split")
    for copy in (rs.load(tmp_path / "split"), pickle.loads(pickle.dumps(d))):
        for found, expected in zip(copy, d, strict=True):
            pd.testing.assert_frame_equal(found, expected, check_freq=False)
        assert copy.summary() == d.summary()
        assert list(copy.history) == list(d.history)


@pytest.mark.parametrize(
    "X", [pl.DataFrame(PROBLEM.X), PROBLEM.X.astype(np.float16), np.zeros((3, 4))]
)
def test_save_and_load_other_kinds(X, tmp_path):
    d = rs.pcp(X)
    d.save(tmp_path / "d.npz")
    for found, expected in zip(rs.load(tmp_path / "d.npz"), d, strict=True):
        assert type(found) is type(expected)
        np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)
    with pytest.raises(rs.InputError, match="exists already"):
        d.save(tmp_path / "d.npz")


def test_load_refuses_pickles_and_newer_versions(tmp_path):
    np.savez(tmp_path / "pickled.npz", ranksplit_header=np.array([{}], object))
    header = json.dumps({"version": FORMAT_VERSION + 1}).encode()
    np.savez(tmp_path / "newer.npz", ranksplit_header=np.frombuffer(header, np.uint8))
    for name, cause in (("pickled", "not saved by"), ("newer", "upgrade"), ("absent", "not exist")):
        with pytest.raises(rs.InputError, match=cause):
            rs.load(tmp_path / f"{name}.npz")


def test_metrics():
    found, truth = np.array([1, 2, 0, 0.0]), np.array([1, 0, 3, 4.0])
    assert rs.metrics.support_precision(found, truth) == 1 / 2
    assert rs.metrics.support_recall(found, truth) == 1 / 3
    assert rs.metrics.f_measure(found, truth) == 2 / 5
    assert rs.metrics.relative_error(found * 1e200, truth * 1e200) == pytest.approx(
        (29 / 26) ** 0.5
    )
