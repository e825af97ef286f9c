import numpy as np
import pytest
from anomalies.planted_tables import flagged, planted_table

import ranksplit as rs
from ranksplit.anomalies import blocks
from ranksplit.anomalies.axes import principal_axes
from ranksplit.anomalies.subspace import Subspace

both_orders = pytest.mark.parametrize("ordered", [False, True])


@both_orders
@pytest.mark.parametrize(
    ("shape", "rank", "noise"),
    [((2000, 20), 3, 0.1), ((2000, 20), 3, 0), ((1000, 5), 2, 1), ((80, 300), 3, 0.1)],
)
def test_clean_data_is_left_alone(shape, rank, noise, ordered):
    _, X = planted_table(*shape, rank, noise)
    found = rs.find_anomalies(X, ordered=ordered)
    assert found.flags.mean() < 1e-3
    assert np.array_equal(found.cleaned[~found.flags], X[~found.flags])


@both_orders
@pytest.mark.parametrize("seed", range(3))
def test_outliers_are_flagged_and_repaired_in_any_units(seed, ordered):
    truth, X = planted_table(width=25, rank=3, seed=seed)
    rng = np.random.default_rng(seed)
    bad = rng.random(X.shape) < 0.04
    X += bad * rng.choice([-1, 1], X.shape) * rng.uniform(1, 10, X.shape)
    units, offsets = np.geomspace(1e-6, 1e6, 25), rng.normal(size=25) * 1e3
    table = (X + offsets) * units
    before = table.copy()
    found = rs.find_anomalies(table, ordered=ordered)
    assert np.array_equal(table, before)
    assert rs.metrics.f_measure(found.flags, bad) > 0.99
    assert np.median(np.abs(found.cleaned / units - offsets - truth)[bad]) < 0.03
    assert np.array_equal(found.flags, found.cell_scores > found.threshold)
    assert found.row_flags[found.flags.any(axis=1)].all()
    assert found.choices["rank"] == 3


@pytest.mark.parametrize("smooth", [False, True])
def test_each_kind_of_fault_is_one_event(smooth):
    truth, X = planted_table(2000, smooth=smooth)
    X[1, 0] += 2
    X[400:500, 3] = X[400, 3]
    X[800:1000, 5] += np.linspace(0, 1.5, 200)
    X[1200:1300, 8] -= 0.15
    X[1600] = 3 * np.random.default_rng(1).normal(size=12)
    found = rs.find_anomalies(X, ordered=True)
    events = sorted((e for e in found.events if found.flags[e.peak].any()), key=lambda e: e.start)
    assert [e.kind for e in events] == ["spike", "stuck", "drift", "drift", "whole row"]
    assert [e.columns for e in events[:4]] == [(0,), (3,), (5,), (8,)]
    spans = [(1, 2), (400, 500), (800, 1000), (1200, 1300), (1600, 1601)]
    assert np.abs(np.array([e[1:3] for e in events]) - spans).max() <= 12
    assert set(np.argsort(-found.column_scores)[:3]) == {3, 5, 8}
    assert np.abs(found.cleaned - truth)[400:1000].max() < 0.3


@pytest.mark.parametrize("length", [60, 300, 700])
def test_a_large_shift_does_not_spread_to_normal_rows(length):
    _, X = planted_table(2000)
    X[900 : 900 + length, 2] += 30
    found = rs.find_anomalies(X, ordered=True)
    assert flagged(found) == [[row, 2] for row in range(900, 900 + length)]


def test_a_drift_is_blamed_on_one_of_two_twins():
    _, X = planted_table(1000, 8, smooth=True)
    X[:, 7] = X[:, 6] + 0.005 * np.random.default_rng(1).normal(size=1000)
    X[500:600, 7] += np.linspace(0, 4, 100)
    found = rs.find_anomalies(X, ordered=True)
    assert found.flags[510:600, 7].all()
    assert not found.flags[:, :7].any()


def test_spikes_that_fall_close_together_are_no_drift():
    _, X = planted_table(3000, 20)
    bad = np.zeros(X.shape, bool)
    for column, start in enumerate(range(100, 2900, 140)):
        bad[start + np.array([0, 2, 4]), column] = True
    found = rs.find_anomalies(X + 3 * bad, ordered=True)
    assert found.flags[bad].mean() > 0.95
    assert found.flags[~bad].sum() < 10


def test_changing_the_input_later_leaves_the_result_alone():
    _, X = planted_table()
    before, found = X.copy(), rs.find_anomalies(X)
    X[:] = 0
    assert np.array_equal(found.cleaned[~found.flags], before[~found.flags])


@pytest.mark.parametrize("shape", [(300, 20), (20, 300), (200, 220)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_principal_axes_match_the_svd(shape, dtype):
    _, X = planted_table(*shape, rank=4)
    variances, axes = principal_axes(X.astype(dtype), 4)
    _, sizes, directions = np.linalg.svd(X)
    assert variances == pytest.approx(sizes[:4] ** 2 / len(X), rel=1e-3)
    assert np.abs(axes @ directions[:4].T) == pytest.approx(np.eye(4), abs=1e-2)


def test_a_sensor_that_is_noisy_throughout_ranks_first():
    _, X = planted_table(width=30)
    X[:, 11] += 0.5 * np.random.default_rng(1).normal(size=1000)
    assert rs.find_anomalies(X).column_scores.argmax() == 11


@both_orders
def test_a_row_far_along_the_subspace_is_a_whole_row(ordered):
    truth, X = planted_table()
    row = int(np.linalg.norm(truth, axis=1).argmax())
    X[row] += 9 * truth[row]
    found = rs.find_anomalies(X, ordered=ordered)
    assert found.row_scores.argmax() == row
    assert ("whole row", row) in [(e.kind, e.peak) for e in found.events]


@both_orders
def test_gaps_constants_steps_and_infinities(ordered):
    truth, X = planted_table(width=20)
    gaps = np.random.default_rng(1).random(X.shape) < 0.2
    X[gaps] = np.nan
    X[5], X[:, 3], X[:, 4], X[:, 5] = np.nan, np.nan, 7, np.round(X[:, 5] / 2)
    X[:, 6] = np.random.default_rng(2).random(1000) < 0.05
    X[9, 0], X[20, 1], X[30, 4] = np.inf, -1e300, 8
    found = rs.find_anomalies(X, ordered=ordered)
    assert flagged(found) == [[9, 0], [20, 1], [30, 4]]
    assert np.array_equal(np.isnan(found.cleaned), np.isnan(X))
    assert not found.cell_scores[np.isnan(X)].any()
    assert all(np.isfinite(v).all() for v in (found.cell_scores, found.row_scores, found.expected))
    assert np.median(np.abs(found.expected - truth)[:, 7:][gaps[:, 7:]]) < 0.03


def test_gaps_do_not_hide_a_stuck_sensor_or_a_drift():
    _, X = planted_table()
    X[200:300, 1] = X[200, 1]
    X[600:700, 5] += 0.3
    bad = np.zeros(X.shape, bool)
    bad[200:300, 1] = bad[600:700, 5] = True
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    found = rs.find_anomalies(X, ordered=True)
    assert rs.metrics.f_measure(found.flags, bad & ~np.isnan(X)) > 0.97
    assert sorted(event.kind for event in found.events[:2]) == ["drift", "stuck"]


def test_habits_are_not_faults():
    rng, hours = np.random.default_rng(0), np.arange(2400)
    _, X = planted_table(2400, 8)
    X[:, 0] = np.where(hours % 120 < 40, 0, 5 + rng.normal(size=2400))  # Off at night.
    X[:, 1] = np.repeat(rng.normal(size=240), 10)  # Read every tenth row.
    X[:, 2] = 32 + (rng.random(2400) < 0.25) + 1e-3 * rng.normal(size=2400)  # Flickers.
    X[:, 3] = rng.lognormal(size=2400)
    found = rs.find_anomalies(X, ordered=True)
    assert "stuck" not in {event.kind for event in found.events}
    assert found.flags[:, 1:].mean() < 1e-3


def test_a_spike_on_a_smooth_series_spares_its_neighbours():
    x = np.sin(np.arange(1000) / 15) + 0.005 * np.random.default_rng(0).normal(size=1000)
    x[[1, 500]] += 0.5
    found = rs.find_anomalies(x, ordered=True)
    assert flagged(found) == [[1], [500]]
    assert abs(found.cleaned[500] - np.sin(500 / 15)) < 0.02


def test_sensitivity_moves_only_the_thresholds():
    _, X = planted_table()
    usual, keen = rs.find_anomalies(X), rs.find_anomalies(X, sensitivity=2)
    assert np.array_equal(usual.cell_scores, keen.cell_scores)
    assert keen.threshold == usual.threshold / 2
    assert keen.flags.sum() > 50 > usual.flags.sum()


@both_orders
def test_blocks_threads_and_layout_do_not_change_the_result(ordered, monkeypatch):
    _, X = planted_table(1501, smooth=True)
    X[700:900, 2] += 1
    X[::97, 5] -= 2
    whole = rs.find_anomalies(X, ordered=ordered, n_jobs=1)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 900)
    split = rs.find_anomalies(np.asfortranarray(X), ordered=ordered, n_jobs=2)
    for name in ("cell_scores", "row_scores", "expected"):
        assert np.allclose(getattr(whole, name), getattr(split, name), atol=1e-6)


@both_orders
def test_a_long_table_is_fitted_on_a_sample(ordered):
    _, X = planted_table(140_000, 16)
    X[100_001, 4] += 1
    found = rs.find_anomalies(X.astype(np.float32), ordered=ordered)
    assert found.events[0][:4] == ("spike", 100_001, 100_002, (4,))
    assert found.flags.sum() < 10
    assert found.cleaned.dtype == np.float32


def test_a_large_square_table_is_sketched():
    _, X = planted_table(600, 600, rank=4)
    X[7, 9] += 1
    found = rs.find_anomalies(X)
    assert found.choices["rank"] == 4
    assert found.cell_scores.argmax() == 7 * 600 + 9


@both_orders
@pytest.mark.parametrize("shape", [(3, 1), (4, 2), (5, 40), (13, 1)])
@pytest.mark.parametrize("value", [0.0, np.nan])
def test_tiny_featureless_tables(shape, value, ordered):
    found = rs.find_anomalies(np.full(shape, value), ordered=ordered)
    assert np.isfinite(found.row_scores).all()
    assert not found.events


@pytest.mark.parametrize("seed", range(5))
def test_residuals_match_gaussian_conditioning(seed):
    rng = np.random.default_rng(seed)
    loadings, noise = rng.normal(size=(3, 9)), rng.uniform(0.2, 0.4, 9)
    Z = rng.normal(size=(20, 3)) @ loadings + noise * rng.normal(size=(20, 9))
    Z[::2, 4] += 20
    hidden = rng.random(Z.shape) < 0.15
    found = Subspace.from_factors(np.zeros(9), loadings, noise).residuals(Z, hidden)
    assert found.aside[::2, 4].all()
    covariance = loadings.T @ loadings + np.diag(noise**2)
    for i, j in np.ndindex(Z.shape):
        used = ~found.aside[i] & (np.arange(9) != j)
        weights = np.linalg.solve(covariance[np.ix_(used, used)], covariance[used, j])
        assert found.expected[i, j] == pytest.approx(weights @ Z[i, used], abs=0.02)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (np.ones((2, 3)), {}, "2 rows"),
        (np.ones((5, 0)), {}, "no column"),
        (np.ones((5, 2, 2)), {}, "3 dimensions"),
        (np.ones((5, 2), complex), {}, "real numbers"),
        ([["a", "b"]] * 5, {}, "real numbers"),
        (np.ones((5, 2)), {"sensitivity": 0}, "sensitivity"),
        (np.ones((5, 2)), {"rank": 2}, "rank"),
        (np.ones((5, 2)), {"names": ["a"]}, "1 names"),
        (np.ones((5, 2)), {"ignore": ["z"]}, "lacks 'z'"),
        (np.ones(50), {"period": 24}, "needs 72 rows"),
        (np.ones(50), {"period": 2.5}, "whole number"),
        (np.ones(50), {"period": 5, "ordered": False}, "needs ordered"),
        (np.ones(5), {"labels": [0, 1]}, "one for each"),
        (np.ones(5), {"labels": [0, 1, 0, 1, -1]}, "row 4"),
        (np.ones(5), {"labels": [0, 0, 0, 0, 1]}, "at least two"),
    ],
)
def test_bad_input_names_the_cause(table, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.find_anomalies(table, **options)


@pytest.mark.parametrize("length", [1, 2])
def test_a_smooth_reading_is_not_given_its_prediction_s_spike(length):
    truth, X = planted_table(width=5, rank=1, smooth=True)
    rows = slice(500, 500 + length)
    # All the other columns jump together, so the one that stays right is the odd one out.
    X[rows, 1:] += 5 * truth[np.abs(truth[:, 0]).argmax(), 1:]
    found = rs.find_anomalies(X, ordered=True)
    assert not found.flags[rows, 0].any()
    assert np.abs(found.expected - truth)[rows, 0].max() < 0.3
    assert found.row_flags[rows].all()
