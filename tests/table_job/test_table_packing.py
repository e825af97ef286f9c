"""A long file that is read in batches gives what the same file gives when it is read whole."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from ranksplit import InputError
from ranksplit.io.tables import ReadOptions, packing, read_table, write_changed
from ranksplit.jobs.table import run_table

ROWS = 60


def lines():
    X = np.random.default_rng(0).normal(size=(ROWS, 4)) * 100
    body = [
        f"2024-01-01 10:{i:02d}:00,{i + 5:03d}," + ",".join(f"{x:.2f}" for x in row)
        for i, row in enumerate(X)
    ]
    return ["time,id,a,b,c,d", *body]


def with_cell(text, row=40, field=3):
    def change(rows):
        cells = rows[row].split(",")
        cells[field] = text
        return [*rows[:row], ",".join(cells), *rows[row + 1 :]]

    return change


def with_line(text, row):
    return lambda rows: [*rows[:row], text, *rows[row:]]


CHANGES = {
    "clean": list,
    "no header": lambda rows: rows[1:],
    "title": with_line("Plant report", 0),
    "numbers first": lambda rows: [row.partition(",")[2] for row in rows],
    "tabs": lambda rows: [row.replace(",", "\t") for row in rows],
    "crlf": lambda rows: [row + "\r" for row in rows],
    "quoted": lambda rows: ['"' + row.replace(",", '","') + '"' for row in rows],
    "separator at the end": lambda rows: [row + "," for row in rows],
    "empty column": lambda rows: [row.replace(",", ",,", 1) for row in rows],
    "thousands among tabs": lambda rows: [
        f"{row}\t1,{k:03d}".replace(",", "\t", 5) for k, row in enumerate(rows)
    ],
    "totals": with_line("Total,,1,2,3,4", ROWS + 1),
    "footnote": with_line("Source: the plant", ROWS + 1),
    "names again": with_line("time,id,a,b,c,d", 30),
    "short row": with_line("2024-01-01 10:29:30,7,1.5", 31),
    "long row": with_line("2024-01-01 10:29:30,7,1,2,3,4,5", 31),
    "row of missing words": with_line("NA,NA,NA,NA,NA,NA", 31),
    **{f"empty row {row}": with_line("", row) for row in (10, 11, 35, ROWS + 1)},
    **{f"two lines in a cell, {row}": with_cell('"a\nb"', row, 0) for row in (10, 15)},
    **{
        f"{text!r} in row {row}": with_cell(text, row)
        for text in ("", " ", "NA", "NaN", "-nan", "--", "inf", "Bad", "=1+1", '"1,234.5"', '5"')
        for row in (3, 40)
    },
    "formula first": with_cell("=cmd()", 40, 0),
    "code": with_cell("-999"),
}


def outcome(path, compact):
    try:
        table = read_table(path, ReadOptions(missing=[-999]), compact=compact)
    except InputError as error:
        return str(error), None
    rows, columns = np.array([0, 0, 25, len(table) - 1]), np.array([3, 2, 4, 3])
    write_changed(out := path.with_suffix(".out"), table, rows, columns, pl.Series([1.5, 2, 3, 4]))
    text = [column.cells.to_list() for column in table.spelled(table.columns).columns]
    kinds = [(column.name, column.kind) for column in table.columns]
    numbers = np.nan_to_num(table.matrix(), nan=0.125).tolist()
    return (kinds, table.rows.tolist(), table.notes, text, numbers, out.read_bytes()), table


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(packing, "BATCH_CELLS", 60)
    monkeypatch.setattr(packing, "FEWEST_BATCH_ROWS", 1)


@pytest.mark.parametrize("name", CHANGES)
def test_a_packed_file_reads_and_writes_like_a_whole_one(name, tmp_path):
    path = tmp_path / "log.csv"
    path.write_bytes("\n".join(CHANGES[name](lines())).encode() + b"\n" * (len(name) % 2))
    assert outcome(path, True)[0] == outcome(path, False)[0]


@pytest.mark.parametrize("text", ["1.5", "", "NA"])
def test_plain_numbers_are_held_once(text, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("\n".join(with_cell(text)(lines())))
    table = read_table(path, compact=True)
    assert np.shares_memory(table.matrix(), table.packed.numbers)
    assert_array_equal(table.matrix(), read_table(path).matrix())


def test_the_job_keeps_the_text_of_a_packed_file(tmp_path):
    rows = with_cell("90000.00")(lines())
    (tmp_path / "log.csv").write_text("\n".join(rows))
    assert run_table(tmp_path / "log.csv", tmp_path / "out").table.packed
    cleaned = (tmp_path / "out" / "cleaned.csv").read_text().splitlines()
    assert [k for k in range(len(rows)) if cleaned[k] != rows[k]] == [40]
    assert abs(float(cleaned[40].split(",")[3])) < 300
    scores = pl.read_csv(tmp_path / "out" / "scores.csv", infer_schema=False)
    assert scores["id"][0] == "005"
