"""`ranksplit table`, from the command line to its files."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ranksplit as rs
from ranksplit import cli

N, SPIKE = 600, 250
SENSORS = ["温度", "<script>alert(1)</script>", "=cmd()", "flow", "score", "level"]


def plant(seed=0, spike=True):
    """Six sensors that follow two slow signals, with one spike in "flow"."""
    rng = np.random.default_rng(seed)
    t = np.arange(N) + seed * N
    signals = np.column_stack([np.sin(t / 9), np.cos(t / 23)])
    mixing = [[3, 1, -2, 2, 1, 3], [1, -3, 2, 2, 3, -1]]
    truth = 1000 + 100 * signals @ mixing
    X = (truth + 3 * rng.normal(size=truth.shape)).round(2)
    X[SPIKE, 3] += 400 * spike
    log = pl.DataFrame(X.round(2), schema=SENSORS)
    stamps = [str(datetime(2024, 3, 1) + timedelta(hours=int(hour))) for hour in t]
    return log.select(pl.Series("when", stamps), pl.all()), truth


@pytest.fixture
def table(tmp_path):
    def run(log, *options, status=0):
        source, out = tmp_path / "log.csv", tmp_path / "out"
        source.write_bytes((log if isinstance(log, str) else log.write_csv()).encode())
        arguments = ["table", source, "-o", out, "--overwrite", "--quiet", *options]
        assert cli.run([str(argument) for argument in arguments]) == status
        return out

    return run


def read(out, name, **options):
    return pl.read_csv(out / f"{name}.csv", infer_schema_length=None, **options)


def summary(out):
    return json.loads((out / "summary.json").read_text(encoding="utf-8"))


def test_the_spike_is_named_and_repaired_and_nothing_else_changes(table, monkeypatch):
    monkeypatch.setattr("ranksplit.io.tables.packing.BATCH_CELLS", 900)
    monkeypatch.setattr("ranksplit.io.tables.packing.FEWEST_BATCH_ROWS", 1)
    log, truth = plant()
    out = table(log)
    assert read(out, "scores")["score"].arg_max() == SPIKE
    assert read(out, "scores").row(SPIKE)[-2:] == (1, "flow")
    assert read(out, "columns")["column"][0] == "flow"
    event = read(out, "events").row(0, named=True)
    assert (event["kind"], event["column"]) == ("spike", "flow")
    assert (event["first_row"], event["start"]) == (SPIKE + 1, log["when"][SPIKE])

    flagged = read(out, "anomalies")
    assert flagged["expected"][0] == pytest.approx(truth[SPIKE, 3], abs=20)
    before, after = log.cast(pl.String), read(out, "cleaned", infer_schema=False)
    changed = {
        (i + 1, log.columns[j]) for i, j in np.argwhere(before.to_numpy() != after.to_numpy())
    }
    assert changed == {(row, name.lstrip("'")) for row, name in flagged["row", "column"].rows()}
    assert float(after["flow"][SPIKE]) == flagged["expected"][0]


def test_users_text_stays_text(table):
    log, _ = plant()
    out = table(log.with_columns(note=pl.lit("=1+1"), flagged=pl.lit("@x")))
    html = (out / "report.html").read_text(encoding="utf-8")
    assert "<script" not in html and "&lt;script&gt;" in html and "温度" in html
    assert read(out, "scores").columns[:5] == ["row", "when", "note", "flagged (input)", "score"]
    for name in ("scores", "anomalies", "events", "columns", "cleaned"):
        cells = read(out, name, has_header=False, infer_schema=False).to_numpy().ravel()
        assert not [cell for cell in cells if cell and cell[0] in "=@"]


def test_a_european_export_gives_the_same_files(table):
    log, _ = plant()
    clean = {name: read(table(log), name) for name in ("scores", "cleaned")}
    lines = ["sep=;", "Bericht März", "", ";".join(log.columns)]
    for when, *values in log.rows():
        numbers = [f"{v:,.2f}".translate(str.maketrans(",.", ".,")) for v in values]
        lines.append(";".join([f"{datetime.fromisoformat(when):%d.%m.%Y %H:%M}", *numbers]))
    out = table("\ufeff" + "\r\n".join([*lines, "Summe;1;2;3;4;5;6", ";;;;;;"]))
    for name, expected in clean.items():
        assert read(out, name).drop("when").equals(expected.drop("when"))


@pytest.mark.parametrize("order", [np.arange(N)[::-1], np.random.default_rng(0).permutation(N)])
def test_rows_are_analysed_in_time_order_and_written_in_file_order(table, order):
    log, _ = plant()
    out = table(log)
    scores, cleaned = read(out, "scores")["score"], read(out, "cleaned")
    out = table(log[order])
    assert_array_equal(read(out, "scores")["score"], scores.gather(order))
    assert read(out, "cleaned").equals(cleaned[order])
    assert order[read(out, "events")["peak_row"][0] - 1] == SPIKE


def test_machines_logged_one_after_the_other_are_not_interleaved(table):
    log, _ = plant()
    assert not summary(table(pl.concat([log, log])))["sorted"]


def test_each_column_gets_its_role_and_the_command_says_so(table, capsys):
    log, _ = plant()
    rng = np.random.default_rng(0)
    log = log.with_columns(
        batchId=rng.integers(100, 999, N),
        counter=np.arange(N),
        NO=rng.integers(0, 80, N),
        response_time=rng.random(N),
        valve=rng.integers(0, 2, N),
        is_anomaly=rng.integers(0, 2, N),
        site=pl.lit("north"),
        spare=None,
    )
    roles = summary(table(log, "--ignore", "LEVEL,score"))["columns"]
    assert {name: role for name, role in roles.items() if role != "analysed"} == {
        "when": "time",
        "score": "ignored",
        "level": "ignored",
        "batchId": "id",
        "counter": "id",
        "is_anomaly": "label",
        "site": "text",
        "spare": "empty",
    }
    told = capsys.readouterr().out
    assert all(repr(name) in told for name in roles)
    roles = summary(table(log, "--columns", "flow,2", "--columns", "counter"))["columns"]
    assert [name for name in roles if roles[name] == "analysed"] == ["温度", "flow", "counter"]


def with_cells(log, names, rows, value):
    chosen = pl.int_range(pl.len()).is_in(list(rows))
    return log.with_columns(
        pl.when(chosen).then(value).otherwise(name).alias(name) for name in names
    )


def test_a_plain_missing_code_is_read_as_missing(table, capsys):
    log = with_cells(plant()[0].with_columns(pl.col("flow") + 900), ["flow"], range(90, 150), -9999)
    scores = read(table(log, "--missing", "-9999"), "scores")
    out = table(log)
    assert "--missing -9999" in capsys.readouterr().err
    assert read(out, "scores").equals(scores)
    assert (read(out, "cleaned")["flow"][90:150] == -9999).all()
    assert summary(table(log, "--missing", "none"))["missing_cells"] == 0


def test_a_doubtful_code_is_pointed_out_and_still_flagged(table, capsys):
    out = table(with_cells(plant()[0], ["level"], [20, 200, 400], 9999))
    assert "pass --missing 9999" in capsys.readouterr().err
    assert sorted(read(out, "anomalies")["row"][:3]) == [21, 201, 401]


def test_fill_closes_the_gaps_and_only_when_asked(table):
    log, truth = plant()
    gaps = list(range(30, 590, 40))
    log = with_cells(log, ["level"], gaps, None)
    plain = read(table(log), "cleaned")
    assert plain["level"].null_count() == len(gaps)
    filled = read(table(log, "--fill"), "cleaned")
    assert_allclose(filled["level"].gather(gaps), truth[gaps, 5], atol=20)
    assert with_cells(filled, ["level"], gaps, None).equals(plain)


def test_a_saved_model_scores_a_later_file_by_column_name(table, tmp_path, capsys):
    model = tmp_path / "out" / "normal.npz"
    table(plant(spike=False)[0], "--save-model", model)
    later, _ = plant(seed=1)
    scores = read(table(later, "--model", model), "scores")["score"]
    assert scores.arg_max() == SPIKE
    shuffled = later.select(later.columns[::-1]).rename({"flow": "Flow"}).with_columns(new=1.5)
    out = table(shuffled, "--model", model)
    assert_array_equal(read(out, "scores")["score"], scores)
    assert summary(out)["columns"]["new"] == "ignored"
    table(later.drop("level"), "--model", model, status=2)
    assert "lacks 'level'" in capsys.readouterr().err


def test_labels_set_the_threshold(table):
    log, _ = plant(spike=False)
    odd = np.arange(N) % 50 == 7
    log = log.with_columns(pl.col("flow") + 300 * odd, state=np.where(odd, "Leak", "Normal"))
    out = table(log, "--labels", "state")
    assert summary(out)["labels"]["f1"] > 0.9
    assert_array_equal(read(out, "scores")["flagged"], odd)


def test_a_season_stays_aligned_across_missing_rows(table):
    log, _ = plant()
    rng = np.random.default_rng(0)
    load = np.tile(rng.uniform(0, 100, 24), N // 24) + rng.normal(size=N)
    load[400] += 30
    log = log.select("when", load=load)
    out = table(pl.concat([log[:100], log[107:]]), "--period", "24")
    assert read(out, "scores")["score"].arg_max() == 400 - 7
    assert read(out, "events")["start"][0] == log["when"][400]
    assert len(read(out, "cleaned")) == N - 7


def test_a_blank_line_in_a_season_with_no_times_needs_the_option(table, capsys):
    rng = np.random.default_rng(0)
    load = np.tile(rng.uniform(0, 100, 24), 20) + rng.normal(size=480)
    lines = [f"{value:.2f}" for value in load]
    lines[100] = ""
    log = "\n".join(["load", *lines, "", ""])
    table(log, "--period", "24", status=2)
    assert "row 102 has no data" in capsys.readouterr().err
    cleaned = read(table(log, "--period", "24", "--empty-rows", "keep", "--fill"), "cleaned")
    assert len(cleaned) == 480
    assert cleaned["load"][100] == pytest.approx(load[100], abs=5)


def test_sensitivity_moves_the_flags(table):
    log, _ = plant()
    low, high = (len(read(table(log, "--sensitivity", s), "anomalies")) for s in ("0.5", "3"))
    assert 1 <= low < high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--columns", "flwo"], "did you mean 'flow'"),
        (["--columns", "when"], "holds no numbers"),
        (["--labels", "flow"], "row 2, column 'flow'"),
        (["--sensitivity", "0"], "--sensitivity"),
        (["--period", "1"], "--period"),
        (["--model", "absent.npz"], "does not exist"),
        (["--ignore", "2,3,4,5,6,7"], "no column of numbers"),
    ],
)
def test_bad_options_get_a_message_and_leave_nothing(table, capsys, options, message):
    out = table(plant()[0], *options, status=2)
    assert message in capsys.readouterr().err
    assert [path.name for path in out.parent.iterdir()] == ["log.csv"]


@pytest.mark.parametrize("given", [("--missing", "-9999"), ()], ids=["given", "found"])
def test_a_model_remembers_the_missing_code(table, tmp_path, given):
    model = tmp_path / "normal.npz"
    first = with_cells(plant(spike=False)[0], ["flow"], range(90, 150), -9999)
    table(first, "--save-model", model, *given)
    # One cell, in another column: too few for the later file to prove the code by itself.
    later = with_cells(plant(seed=1)[0], ["level"], [20], -9999)
    for _ in range(2):  # A model that is saved again remembers too.
        out = table(later, "--model", model, "--save-model", model.with_name("again.npz"))
        assert (summary(out)["missing_cells"], read(out, "anomalies")["row"][0]) == (1, SPIKE + 1)
        model.with_name("again.npz").replace(model)
    assert rs.load(model).score(later).row_scores.arg_max() == SPIKE
    assert summary(table(later, "--model", model, "--missing", "7"))["missing_cells"] == 1
    assert read(table(later, "--model", model, "--missing", "none"), "anomalies")["row"][0] == 21


def test_a_model_remembers_that_there_is_no_code_and_which_column_is_the_time(table, tmp_path):
    model = tmp_path / "normal.npz"
    log = with_cells(plant()[0], ["flow"], range(90, 150), -9999).with_columns(km=np.arange(N) / 2)
    table(log, "--save-model", model, "--missing", "none", "--time", "km")
    later = summary(table(log, "--model", model))
    assert (later["missing_cells"], later["time"]) == (0, ["km"])


def test_a_uv_index_is_a_measurement(table):
    log = plant()[0].with_columns((pl.col("level") // 100).cast(int).alias("UV index"))
    assert summary(table(log))["columns"]["UV index"] == "analysed"
