import numpy as np
import pytest

import ranksplit as rs
from ranksplit.completion.blending import gap_kinds, mock_gaps
from ranksplit.completion.kriging import krige, variogram
from ranksplit.completion.period import find_period
from ranksplit.support.threads import Workers


def flows(period=24, cycles=28, width=12, seed=0):
    """Counts with their own daily shape in each column, quiet weekends and slow drift."""
    rng = np.random.default_rng(seed)
    time = np.arange(period * cycles)[:, None]
    shape = sum(np.sin(2 * np.pi * (k * time / period + rng.random(width))) / k for k in (1, 2, 5))
    weekend = time // period % 7 >= 5
    drift = 0.005 * rng.standard_normal((len(time), width)).cumsum(axis=0)
    rate = 200 * np.exp(0.6 * shape - 0.5 * weekend + drift)
    return rng.poisson(rate) * 1.0, rate


def rmse(a, b, where):
    return np.sqrt(np.mean((a - b)[where] ** 2))


@pytest.mark.parametrize("pattern", ["cells", "days", "blackouts", "spikes"])
def test_gaps_in_flows_are_filled_to_near_the_counting_noise(pattern):
    truth, rate = flows()
    rng = np.random.default_rng(1)
    gaps = {
        "days": (rng.random((28, 12)) < 0.3).repeat(24, axis=0),
        "blackouts": (rng.random((168, 1)) < 0.2).repeat(4, axis=0).repeat(12, axis=1),
    }.get(pattern, rng.random(truth.shape) < 0.3)
    spikes = (rng.random(truth.shape) < 0.05) & ~gaps & (pattern == "spikes")
    X = np.where(gaps, np.nan, truth + spikes * rng.uniform(400, 900, truth.shape))
    c = rs.complete(X, ordered=True)
    assert c.period == 24
    assert rmse(c.filled, truth, gaps) < 1.4 * rmse(rate, truth, gaps)
    assert c.outliers[spikes].sum() >= 0.97 * spikes.sum()
    assert c.outliers[~spikes].mean() < 0.002


def test_one_smooth_series_beats_linear_interpolation():
    time = np.arange(600.0)
    truth = np.sin(time / 7.3) + np.sin(time / 3.1) / 2 + time / 200
    gaps = np.random.default_rng(0).random(600) < 0.4
    gaps[[0, -1]] = False
    filled = rs.complete(np.where(gaps, np.nan, truth)[:, None], ordered=True).filled[:, 0]
    linear = np.interp(time, time[~gaps], truth[~gaps])
    assert rmse(filled, truth, gaps) < 0.5 * rmse(linear, truth, gaps)


def test_random_walks_are_bridged_as_well_as_by_lines():
    truth = np.random.default_rng(0).standard_normal((1500, 4)).cumsum(axis=0)
    gaps = np.random.default_rng(1).random(truth.shape) < 0.3
    c = rs.complete(np.where(gaps, np.nan, truth), ordered=True)
    time = np.arange(1500)
    lines = [np.interp(time, time[~g], y[~g]) for g, y in zip(gaps.T, truth.T, strict=True)]
    assert rmse(c.filled, truth, gaps) < 1.06 * rmse(np.transpose(lines), truth, gaps)
    assert not c.outliers.any()


def test_a_run_of_error_codes_is_ignored():
    truth, _ = flows()
    X = truth.copy()
    X[100:106, 3], X[106:110, 3] = 1e9, np.nan
    c = rs.complete(X, ordered=True)
    assert c.outliers[100:106, 3].all()
    np.testing.assert_allclose(c.cleaned[100:110, 3], truth[100:110, 3], rtol=0.35)


@pytest.mark.parametrize("period", [7, 24, 48, 101])
def test_the_period_is_found_under_a_trend(period):
    series = flows(period, cycles=12, width=3)[0]
    series += np.linspace(0, 2000, len(series))[:, None]
    series[np.random.default_rng(0).random(series.shape) < 0.4] = np.nan
    assert find_period(series) == period


def test_noise_has_no_period():
    assert find_period(np.random.default_rng(0).standard_normal((900, 5))) is None


def test_kriging_matches_a_direct_solve():
    rng = np.random.default_rng(0)
    series = np.where(rng.random((70, 1)) < 0.4, np.nan, rng.standard_normal((70, 1)))
    covariance = np.exp(-np.arange(70) / 5)  # Markov: only the two nearest neighbours matter.
    with Workers(1) as workers:
        quick = krige(series, covariance[None], workers)[0][:, 0]
    for t in range(70):
        others = np.setdiff1d(np.flatnonzero(~np.isnan(series)), t)
        weights = np.linalg.solve(
            covariance[abs(others[:, None] - others)], covariance[abs(others - t)]
        )
        assert quick[t] == pytest.approx(weights @ series[others, 0], abs=1e-9)


def test_the_variogram_matches_its_definition():
    rng = np.random.default_rng(0)
    series = np.where(rng.random((50, 2)) < 0.3, np.nan, rng.standard_normal((50, 2)))
    expected = [np.nanmean((series[lag:] - series[:-lag]) ** 2, axis=0) / 2 for lag in range(1, 9)]
    np.testing.assert_allclose(variogram(series, 9)[0][1:], expected)


def test_mock_gaps_are_like_the_real_ones():
    gaps = (np.random.default_rng(0).random((40, 20)) < 0.3).repeat(50, axis=0)
    held = mock_gaps(gaps, 0)
    assert not (held & gaps).any() and 0.05 < held.sum() / (~gaps).sum() < 0.2
    assert np.mean(gap_kinds(gaps | held)[held] >= 4) > 0.4
