import numpy as np
import pandas as pd
import pytest
from anomalies.planted_tables import flagged, planted_table
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import ranksplit as rs
from ranksplit.anomalies import AnomalyModel, choose_threshold


def seasonal(period, cycles, trend=0.0, noise=0.05):
    t = np.arange(int(period * cycles))
    weekend = 1 + 0.3 * (t // period % 7 > 4)
    truth = np.sin(2 * np.pi * t / period) * weekend + 2 * (t % period == 1) + trend * t / len(t)
    return truth, truth + noise * np.random.default_rng(0).normal(size=len(t))


@pytest.mark.parametrize("options", [{}, {"ordered": True}, {"period": 50}])
def test_a_saved_model_scores_alike(options, tmp_path):
    _, X = planted_table(smooth=True)
    X[900, 2] += 5
    model = AnomalyModel.fit(X[:800], **options)
    model.save(tmp_path / "model.npz")
    ours, theirs = model.score(X[800:]), rs.load(tmp_path / "model.npz").score(X[800:])
    assert ours.flags[100, 2]
    assert ours.events == theirs.events
    assert np.array_equal(ours.row_scores, theirs.row_scores)
    with pytest.raises(rs.InputError, match="exists already"):
        model.save(tmp_path / "model.npz")


def test_a_model_with_mismatched_arrays_is_refused(tmp_path):
    AnomalyModel.fit(planted_table()[1]).save(tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    np.savez(tmp_path / "bad.npz", **arrays | {"subspace.noise": np.ones(3)})
    with pytest.raises(rs.InputError, match="damaged"):
        rs.load(tmp_path / "bad.npz")


@pytest.mark.parametrize("ordered", [False, True])
def test_scoring_the_fitted_rows_repeats_the_fit(ordered):
    _, X = planted_table()
    X[300:400, 1] += 1
    found = rs.find_anomalies(X, ordered=ordered)
    again = found.model.score(X)
    assert np.array_equal(again.cell_scores, found.cell_scores)
    assert np.array_equal(again.row_scores, found.row_scores)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("n_rows", [1, 2, 9, 500])
def test_new_rows_of_any_number(n_rows, ordered):
    truth, X = planted_table(1500)
    later = X[1000 : 1000 + n_rows].copy()
    later[-1, 3] += 2
    found = AnomalyModel.fit(X[:1000], ordered=ordered).score(later)
    assert flagged(found) == [[n_rows - 1, 3]]
    assert found.cleaned[-1, 3] == pytest.approx(truth[999 + n_rows, 3], abs=0.15)


def test_faults_that_fill_the_later_file():
    _, X = planted_table(1500)
    later = X[1000:].copy()
    later[:, 2] += 0.5
    later[:, 7] = 1.0
    found = AnomalyModel.fit(X[:1000], ordered=True).score(later)
    assert {e[:4] for e in found.events} == {("drift", 0, 500, (2,)), ("stuck", 0, 500, (7,))}


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(planted_table(width=6)[1], columns=list("abcdef"))
    model = AnomalyModel.fit(frame[:800])
    later = frame[800:][list("fedcba")].assign(extra=1e9, note="x")
    later.loc[810, "b"] += 2
    found = model.score(later)
    assert flagged(found) == [[10, 4]]
    assert found.cleaned[["extra", "note"]].equals(later[["extra", "note"]])
    assert flagged(model.score(later.to_numpy()[:, :7], names=later.columns[:7])) == [[10, 4]]
    with pytest.raises(rs.InputError, match="lacks 'c'"):
        model.score(later.drop(columns="c"))
    with pytest.raises(rs.InputError, match="5 columns"):
        model.score(np.ones((4, 5)))


@pytest.mark.parametrize(
    ("period", "cycles", "trend"), [(24, 30.4, 0), (288, 14.3, 2), (100, 3.2, 0), (48, 200.5, 5)]
)
def test_a_folded_series(period, cycles, trend):
    truth, x = seasonal(period, cycles, trend)
    assert rs.find_anomalies(x, period=period).flags.mean() < 4e-3
    bad = np.zeros(len(x), bool)
    bad[period + 1] = True  # A daily peak that fails to come.
    bad[-3] = cycles > 4  # With period 24, this has the phase of the outage too.
    bad[2 * period + 5 : 2 * period + 5 + period // 4] = True
    found = rs.find_anomalies(x - 2 * bad, period=period)
    assert rs.metrics.f_measure(found.flags, bad) > 0.9
    assert np.abs(found.cleaned - truth)[bad].max() < 0.35


@pytest.mark.parametrize("start", [0, 5, 31])
def test_later_rows_may_start_anywhere_in_the_cycle(start):
    _, x = seasonal(48, 42, trend=4)
    later = x[48 * 28 + start :].copy()
    later[200] += 1
    assert flagged(AnomalyModel.fit(x[: 48 * 28], period=48).score(later)) == [[200]]


@pytest.mark.parametrize("seed", range(3))
def test_label_figures_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(300) < 0.2
    scores = np.round(rng.normal(size=300) + 1.5 * labels, 1)
    chosen = choose_threshold(scores, labels)
    assert chosen.roc_auc == pytest.approx(roc_auc_score(labels, scores))
    assert chosen.average_precision == pytest.approx(average_precision_score(labels, scores))
    best = max(f1_score(labels, scores >= cut) for cut in np.unique(scores))
    assert f1_score(labels, scores > chosen.threshold) == pytest.approx(best)


def test_held_out_figures_are_not_the_fitted_ones():
    labels = np.arange(40) % 10 == 0
    held, fitted = [], []
    for scores in np.random.default_rng(0).normal(size=(20, 40)):
        chosen = choose_threshold(scores, labels)
        held.append(chosen.f1)
        fitted.append(f1_score(labels, scores > chosen.threshold))
    assert np.mean(held) < 0.7 * np.mean(fitted)


def test_labels_set_the_row_threshold_that_the_model_keeps():
    _, X = planted_table()
    labels = (np.arange(1000) % 25 == 0).astype(float)
    X[labels == 1, 4] += 1
    labels[500:] = np.nan
    found = rs.find_anomalies(X, labels=labels)
    assert found.labelled.n_labelled == 500
    assert found.labelled.f1 > 0.9
    assert found.row_threshold == found.labelled.threshold == found.model.score(X).row_threshold
    assert np.array_equal(found.row_scores, rs.find_anomalies(X).row_scores)
