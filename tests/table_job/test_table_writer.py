"""What is written reads back exactly, and text never becomes a formula."""

import csv
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from ranksplit.io.tables import Dialect, ReadOptions, read_table, write_csv, write_like


@pytest.mark.parametrize("seed", range(24))
def test_floats_survive_any_dialect_exactly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    separator, decimal = [",.", ";,", "\t.", "\t,", " .", ",,"][seed % 6]
    dialect = Dialect(
        encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16"]),
        separator=separator,
        decimal=decimal,
        newline=rng.choice(["\n", "\r\n"]),
        header=bool(seed // 6 % 2),
    )
    X = rng.normal(size=(30, 4)) * 10.0 ** rng.integers(-300, 300, (30, 4)) ** (seed // 12)
    X[rng.random(X.shape) < 0.05] = np.nan
    write_csv(tmp_path / "x.csv", zip("abcd", X.T, strict=True), dialect)
    table = read_table(tmp_path / "x.csv", ReadOptions(encoding=dialect.encoding), strict=True)
    assert_array_equal(table.matrix(), X)
    assert table.dialect == dialect


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("1,2\n3,4\n", "-0.5,-1.0\n-1.5,-2.0\n"),
        (",a,a\n0,1,2\n1,3,4\n", ",a,a\n0,-0.5,-1.0\n1,-1.5,-2.0\n"),
        ("\ufeffid;a\r\n007x;1,5\r\n=A1;3\r\n", "\ufeffid;a\r\n007x;-0,75\r\n'=A1;-1,5\r\n"),
    ],
)
def test_results_keep_the_layout_of_the_input(tmp_path, before, after):
    (tmp_path / "in.csv").write_bytes(before.encode())
    table = read_table(tmp_path / "in.csv")
    write_like(tmp_path / "out.csv", table, table.matrix() / -2)
    assert (tmp_path / "out.csv").read_bytes().decode() == after


def test_formulas_are_defused_and_negative_numbers_are_not(tmp_path):
    risky = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1", "-2e3+cmd|'x'!A1"]
    safe = ["-1.5", "+3", "-2e-05", "a=b"]
    write_csv(tmp_path / "x.csv", {"=name": risky + safe, "-1": np.full(11, -1.0)})
    with (tmp_path / "x.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "-1"]
    assert rows == [[cell, "-1.0"] for cell in ["'" + cell for cell in risky] + safe]


def test_workbooks_and_parquet_come_back_in_kind(tmp_path):
    frame = pl.DataFrame({"=id": ["=1+1", "{=A1}"], "a": [1.5, None], "b": [3.0, 4.0]})
    frame.write_parquet(tmp_path / "in.parquet")
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_string(i, 0, row[0])
            sheet.write_row(i, 1, row[1:])
    for source in ("in.parquet", "in.xlsx"):
        table = read_table(tmp_path / source)
        write_like(tmp_path / f"out{table.suffix}", table, 2 * table.matrix())
        back = read_table(tmp_path / f"out{table.suffix}")
        assert back.column("=id").text.to_list() == ["=1+1", "{=A1}"]
        assert_array_equal(back.matrix(), [[3, 6], [np.nan, 8]])
    assert b"<f" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
