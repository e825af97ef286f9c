import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import check_estimator

import ranksplit as rs
from ranksplit.metrics import relative_error

METHODS = ["auto", "pcp", "godec"]


def cleaned(model, X):
    return model.inverse_transform(model.transform(X))


@pytest.mark.parametrize(
    "estimator", [rs.AnomalyDetector(), *(rs.RobustPCA(method=m) for m in METHODS)], ids=repr
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("method", METHODS)
def test_corrupted_new_rows_come_back_clean(method):
    problem = rs.datasets.planted(500, 60, rank=3, outliers=0.1, missing=0.05)
    model = rs.RobustPCA(method=method).fit(problem.X[:300])
    assert relative_error(cleaned(model, problem.X[300:]), problem.low_rank[300:]) < 1e-3
    assert relative_error(model.low_rank_, problem.low_rank[:300]) < 1e-3
    assert relative_error(model.sparse_, problem.sparse[:300]) < 1e-3
    assert np.allclose(model.components_ @ model.components_.T, np.eye(3))


@pytest.mark.parametrize(
    "change",
    [lambda X: X + 1e3, lambda X: X * np.geomspace(1e-4, 1e4, 60), lambda X: X * 1e-30],
    ids=["offset", "units", "tiny"],
)
def test_new_rows_in_awkward_units(change):
    problem = rs.datasets.planted(500, 60, rank=3, outliers=0.1)
    X, truth = change(problem.X), change(problem.low_rank)[300:]
    X[300, :2] = np.inf, 1e300
    error = (cleaned(rs.RobustPCA().fit(X[:300]), X[300:]) - truth) / truth.std(axis=0)
    assert np.sqrt(np.mean(error**2)) < 1e-3


def test_wide_rows_and_noise():
    problem = rs.datasets.planted(140, 2000, rank=4, outliers=0.15, noise=0.01)
    model = rs.RobustPCA(4).fit(problem.X[:100])
    assert relative_error(cleaned(model, problem.X[100:]), problem.low_rank[100:]) < 5e-3


@pytest.mark.parametrize("batch", [30, 150])
def test_partial_fit_reaches_the_whole_fit(batch):
    problem = rs.datasets.planted(700, 40, rank=3, outliers=0.05)
    model = rs.RobustPCA()
    for start in range(0, 600, batch):
        model.partial_fit(problem.X[start : start + batch])
    assert (model.n_components_, model.n_samples_seen_) == (3, 600)
    assert model.low_rank_.shape == (batch, 40)
    sizes = np.linalg.svd(problem.low_rank[:600], compute_uv=False)[:3]
    assert np.allclose(model.singular_values_, sizes, rtol=1e-3)
    assert relative_error(cleaned(model, problem.X[600:]), problem.low_rank[600:]) < 1e-3


def test_partial_fit_keeps_what_later_batches_lack():
    first, second = (rs.datasets.planted(700, 40, rank=2, random_state=seed) for seed in (1, 2))
    model = rs.RobustPCA().partial_fit(first.X[:300])
    model.partial_fit(second.X[:300]).partial_fit(second.X[300:600])
    assert model.n_components_ == 4
    assert relative_error(cleaned(model, first.X[600:]), first.low_rank[600:]) < 1e-3


def test_a_saved_transformer_transforms_and_learns_on(tmp_path):
    problem = rs.datasets.planted(400, 30, rank=2)
    frame = pd.DataFrame(problem.X).add_prefix("x")
    model = rs.RobustPCA(np.int64(2)).set_output(transform="pandas").fit(frame[:300])
    model.save(tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert loaded.transform(frame[300:]).equals(model.transform(frame[300:]))
    assert list(loaded.transform(frame).columns) == ["robustpca0", "robustpca1"]
    loaded.partial_fit(frame[300:310])
    assert relative_error(cleaned(loaded, frame), problem.low_rank) < 1e-3


def test_pipelines():
    problem = rs.datasets.planted(500, 40, rank=3, outliers=0.02, noise=0.01)
    target = problem.low_rank.sum(axis=1)
    regressor = make_pipeline(rs.RobustPCA(), LinearRegression()).fit(problem.X[:400], target[:400])
    assert regressor.score(problem.X[400:], target[400:]) > 0.999
    detector = make_pipeline(RobustScaler(), rs.AnomalyDetector()).fit(problem.X[:400])
    worst = np.abs(problem.sparse[400:]).max(axis=1)
    flags = detector.predict(problem.X[400:]) == -1
    assert flags[worst > 0.2].all()
    assert flags[worst == 0].mean() < 0.05


def test_a_detector_explains_and_is_saved(tmp_path):
    problem = rs.datasets.planted(600, 10, rank=2, outliers=0, noise=0.05)
    frame = pd.DataFrame(problem.X).add_prefix("x")
    frame.loc[550, "x4"] += 2
    detector = rs.AnomalyDetector(contamination=0.02)
    assert (detector.fit_predict(frame[:500]) == -1).sum() == 10
    assert detector.explain(frame[500:]).events[0].names == ("x4",)
    detector.save(tmp_path / "detector")
    loaded = rs.load(tmp_path / "detector")
    assert np.array_equal(loaded.decision_function(frame), detector.decision_function(frame))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (rs.RobustPCA(method="svd"), "method must be"),
        (rs.RobustPCA(lam=0.1), "has no lam"),
        (rs.RobustPCA(9), "at most 5"),
        (rs.RobustPCA(0), "n_components"),
        (rs.RobustPCA(2, rank=3), "only one"),
        (rs.AnomalyDetector(contamination=0.9), "contamination"),
    ],
    ids=repr,
)
def test_bad_parameters(estimator, message):
    with pytest.raises(rs.InputError, match=message):
        clone(estimator).fit(np.random.default_rng(0).normal(size=(20, 5)))
