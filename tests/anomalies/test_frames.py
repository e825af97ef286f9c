import numpy as np
import pandas as pd
import polars as pl
import pytest
from anomalies.planted_tables import flagged, planted_table

import ranksplit as rs
from ranksplit.anomalies.roles import number_role

SENSORS = ["温度", "b", "c", "d", "e", "f"]


@pytest.fixture
def log():
    _, X = planted_table(400, 6)
    X[50, 0] += 3
    X[200:240, 3] = X[200, 3]
    frame = pd.DataFrame(X, columns=SENSORS, index=np.arange(400) + 1000)
    frame.insert(0, "when", pd.date_range("2024-01-01", periods=400, freq="h", tz="UTC"))
    frame.insert(1, "record_id", np.random.default_rng(0).permutation(400))
    return frame.assign(site="north", on=True)


def test_pandas_labels_come_back(log):
    before = log.copy()
    found = rs.find_anomalies(log)
    pd.testing.assert_frame_equal(log, before)
    roles = ["time", "id", *["analysed"] * 6, "text", "text"]
    assert list(found.choices["roles"].values()) == roles
    assert {(e.kind, e.names, e.columns, e.start) for e in found.events} == {
        ("spike", ("温度",), (2,), 50),
        ("stuck", ("d",), (5,), 200),
    }
    assert found.column_scores.idxmax() == "d"
    assert found.row_flags[1050]
    for frame in (found.flags, found.cell_scores, found.expected, found.cleaned):
        assert frame.index.equals(log.index)
        assert frame.columns.equals(log.columns)
    assert found.cleaned.dtypes.equals(log.dtypes)
    assert (found.cleaned != log).equals(found.flags)


def test_polars_gives_the_same(log):
    frame = pl.from_pandas(log)
    found, reference = rs.find_anomalies(frame), rs.find_anomalies(log)
    assert found.events == reference.events
    assert found.cleaned.equals(pl.from_pandas(reference.cleaned))
    assert found.flags.equals(pl.from_pandas(reference.flags))
    assert np.array_equal(found.row_scores.to_numpy(), reference.row_scores)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_rows_are_put_in_order_of_time_and_back(log, convert):
    order = np.random.default_rng(0).permutation(400)
    found = rs.find_anomalies(convert(log.iloc[order]))
    assert np.array_equal(found.flags, np.asarray(rs.find_anomalies(log).flags)[order])
    assert {order[e.peak] for e in found.events if e.kind == "spike"} == {50}


def test_any_kind_of_time_makes_a_series(log):
    assert rs.find_anomalies(log.set_index("when")).model.ordered
    assert rs.find_anomalies(log.assign(when=log["when"].astype(str))).model.ordered
    assert not rs.find_anomalies(log.drop(columns="when")).model.ordered
    assert not rs.find_anomalies(log, ordered=False).model.ordered


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_a_stray_word_does_not_drop_a_column(log, convert):
    log["温度"] = log["温度"].astype(str)
    log.loc[1007, "温度"] = "error"
    found = rs.find_anomalies(convert(log))
    changed = np.asarray(found.cleaned["温度"]) != np.asarray(log["温度"])
    assert np.flatnonzero(changed).tolist() == [50]


def test_cleaning_keeps_types_gaps_and_repeated_labels(log):
    log = log.astype({"b": "float32", "c": "Float64"}).assign(e=(log["e"] * 100).astype(int))
    log.loc[1003, ["温度", "c"]] = None
    cleaned = rs.find_anomalies(pl.from_pandas(log)).cleaned
    assert cleaned.schema == pl.from_pandas(log).schema
    assert cleaned["温度"].null_count() == 1
    log = log.rename(columns={"f": "d"}).set_axis([7] * 400)
    found = rs.find_anomalies(log)
    assert found.cleaned.dtypes.equals(log.dtypes)
    kept = ~found.flags.to_numpy().any(axis=1)
    pd.testing.assert_frame_equal(found.cleaned[kept], log[kept])


def test_columns_can_be_chosen(log):
    assert rs.find_anomalies(log, ignore=["d"]).model.columns == ["温度", "b", "c", "e", "f"]
    assert rs.find_anomalies(log, columns=["record_id", "b"]).model.columns == ["record_id", "b"]
    with pytest.raises(rs.InputError, match="'site' holds no numbers"):
        rs.find_anomalies(log, columns=["site"])


@pytest.mark.parametrize("kind", [np.asarray, pd.Series, pl.Series, np.ma.masked_invalid])
def test_a_single_series_stays_one(kind):
    x = np.random.default_rng(0).normal(size=300)
    x[7], x[9] = 20, np.nan
    found = rs.find_anomalies(kind(x))
    assert flagged(found) == [[7]]
    assert found.cleaned.shape == found.expected.shape == (300,)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("Unnamed: 0", range(20), "id"),
        ("customerId", [5, 3, 9], "id"),
        ("NO", [5, 3, 9], "analysed"),
        ("UV index", [5, 3, 9], "analysed"),
        ("time (s)", [0.5, 1.0, 2.5], "time"),
        ("response time", [0.5, 0.1, 2.5], "analysed"),
        ("is_fraud", [0, 1, 0], "label"),
        ("energy", [0.5, 1.0, 2.5], "analysed"),
    ],
)
def test_roles_of_numbers(name, values, role):
    assert number_role(name, np.array(values, float)) == role


@pytest.mark.parametrize("shape", [(200, 6), (12, 300)])
def test_a_polars_column_without_a_name_keeps_none(shape):
    X = rs.datasets.planted(*shape, 2, noise=0.01).X
    frame = pl.DataFrame(X).rename({"column_0": ""})
    found, plain = rs.find_anomalies(frame), rs.find_anomalies(X)
    split = rs.decompose(frame)
    for result in (found.cleaned, found.expected, found.flags, *split):
        assert result.columns == frame.columns
    assert np.allclose(found.cleaned.to_numpy(), plain.cleaned)
    assert np.allclose(split.low_rank.to_numpy(), rs.decompose(X).low_rank)
