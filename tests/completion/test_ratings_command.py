import json

import numpy as np
import polars as pl
import pytest

import ranksplit as rs
from ranksplit.cli import run
from ranksplit.datasets.ratings import planted_ratings

DATA = planted_ratings(300, 200, density=0.15).attacked(0.05)


def lines(matrix, form):
    triples = zip(matrix.row, matrix.col, matrix.data.astype(int), strict=True)
    return "".join(form.format(u=u, i=i, r=r) + "\n" for u, i, r in triples)


def ratings(tmp_path, text, *options, pairs=None):
    (tmp_path / "in.csv").write_text(text)
    if pairs:
        (tmp_path / "pairs.csv").write_text(pairs)
        options = (*options, "--predict", str(tmp_path / "pairs.csv"))
    return run(["ratings", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out"), *options])


def read(tmp_path, name):
    return pl.read_csv(tmp_path / "out" / name, infer_schema=False)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("", "{u}\t{i}\t{r}\t881250949"),
        ("", "{u}::{i}::{r}::881250949"),
        ("userId,movieId,rating,timestamp\n", "{u},{i},{r}.0,881250949"),
        ("user,item,rating\n", "{u}.0,{i}.0,{r}.0"),
        ("Stars;Product ID;Shop;Customer;Note\n", "{r},0;{i};x;{u};fine"),
    ],
)
def test_every_layout_gives_the_library_s_result(tmp_path, header, form):
    text, pairs = header + lines(DATA.train, form), header + lines(DATA.test, form)
    assert ratings(tmp_path, text, pairs=pairs) == 0
    expected = rs.complete(DATA.train).predict(DATA.test.row, DATA.test.col)
    predicted = read(tmp_path, "predictions.csv")["predicted"].cast(float)
    np.testing.assert_allclose(predicted, expected, atol=1e-4)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["test_rmse"] == pytest.approx(np.sqrt(np.mean((expected - DATA.test.data) ** 2)))
    assert summary["fake_groups"][0]["users"] == DATA.fake_users.tolist()
    assert read(tmp_path, "fake_users.csv")["user"].cast(int).to_list() == DATA.fake_users.tolist()
    assert len(read(tmp_path, "top_items.csv")) == 300 * 10


def test_ids_stay_text(tmp_path):
    text = "user,item,rating\n" + lines(DATA.train, "{u:04},=<b>{i},{r}")
    model = tmp_path / "model.npz"
    assert ratings(tmp_path, text, "--save-model", str(model), pairs="0007,=<b>3\n7,new\n") == 0
    predictions = read(tmp_path, "predictions.csv")
    assert predictions["user"].to_list() == ["0007", "7"]
    assert predictions["item"].to_list() == ["'=<b>3", "new"]
    assert (
        predictions["new_user"].to_list() == predictions["new_item"].to_list() == ["false", "true"]
    )
    assert "<b>3" not in (tmp_path / "out/report.html").read_text()
    expected = rs.load(model).predict("0007", "=<b>3")
    assert float(predictions["predicted"][0]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "pairs", ["ann,tea\nbo,jam\n", "user,item\nann,tea\nbo,jam\n", "item,user\ntea,ann\njam,bo\n"]
)
def test_text_pairs_with_or_without_a_header(tmp_path, pairs):
    assert ratings(tmp_path, "ann,jam,4\nbo,tea,2\ncy,tea,3\n", pairs=pairs) == 0
    assert read(tmp_path, "predictions.csv")["user"].to_list() == ["ann", "bo"]


@pytest.mark.parametrize(
    ("text", "pairs", "new"),
    [
        ("1.0,5,4\n2.0,7,2\n", "1,7\n3,5\n", ["false", "true"]),
        ("1,5,4\n2,7,2\n", "1.0,7\nnobody,5\n", ["false", "true"]),
        ("1.0,5,4\n1.5,7,2\n", "1.0,7\n2.0,5\n", ["false", "true"]),
        ("ann\0,5,4\nbo,7,2\n", "ann,7\ncy,5\n", ["false", "true"]),
    ],
)
def test_an_id_is_known_however_it_was_saved(tmp_path, text, pairs, new):
    assert ratings(tmp_path, "user,item,rating\n" + text, pairs="user,item\n" + pairs) == 0
    assert read(tmp_path, "predictions.csv")["new_user"].to_list() == new


def test_numeric_pairs_are_not_taken_for_decimals(tmp_path):
    assert ratings(tmp_path, "1,5,4\n2,7,2\n3,7,3\n", pairs="1,7\n2,5\n") == 0
    assert read(tmp_path, "predictions.csv")["item"].to_list() == ["7", "5"]


def test_skipped_and_repeated_rows_are_reported(tmp_path, capsys):
    assert (
        ratings(tmp_path, "user,item,rating\na,x,4\na,x,2\nb,x,\n,y,3\nb,y,1\n", "--top", "0") == 0
    )
    errors = capsys.readouterr().err
    assert "Skipped 2 rows" in errors and "Averaged 1 repeated rating" in errors
    assert not (tmp_path / "out/top_items.csv").exists()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b,c,d,e\n1,2,3,4,5\n2,3,4,5,6\n", (), "--user"),
        ("user,item,rating\n,x,3\n,y,4\n", (), "'user' is empty"),
        ("user,item\n1,2\n2,3\n", (), "--rating"),
        ("user,item,rating\n1,2,good\n2,3,bad\n", (), "holds no numbers"),
        ("user,item,rating\n1,2,3\n", ("--user", "item", "--item", "2"), "different"),
        ("user,item,rating\n1,2,3\n", ("--top=-1",), "--top"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, capsys, text, options, message):
    assert ratings(tmp_path, text, *options) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_overwriting_removes_the_earlier_run_s_other_files(tmp_path):
    text = lines(DATA.train, "{u},{i},{r}")
    assert ratings(tmp_path, text, pairs=lines(DATA.test, "{u},{i}")) == 0
    assert ratings(tmp_path, text, "--overwrite", "--top", "0") == 0
    left = sorted(path.name for path in tmp_path.glob("out/*.csv"))
    assert left == ["fake_users.csv", "suspects.csv"]
