"""Files as people save them give the clean file's numbers, or a message."""

import gzip

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from ranksplit import InputError
from ranksplit.io.tables import ReadOptions, read_table

NAN = np.nan
CLEAN = "day,a,b\n2024-01-01,1250.5,-3\n2024-01-02,7.25,1200\n2024-01-03,0.5,4\n"
VALUES = [[1250.5, -3], [7.25, 1200], [0.5, 4]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, strict=False, **options):
        path = tmp_path / "in[1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options), strict=strict)

    return read


SAVED = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250").replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1250", "1\u00a0250").replace("1200", "1 200"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"').replace("1200", '"1,200"'),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "aligned": "  " + CLEAN.replace(",", "   "),
    "sep line": "sep=;\n" + EUROPEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": 'Pump 5" report; March\n\n' + CLEAN,
    "padded title": "Report,,\n,,\n" + CLEAN,
    "details": "Station,Kiel\nInterval,60\n" + CLEAN,
    "comments": "# made by, a logger\n" + CLEAN + "# end, of, the, file\n",
    "numpy header": "# " + CLEAN,
    "groups": "When,Values,\n" + CLEAN,
    "units": CLEAN.replace("b\n", "b\n,kg,m/s\n"),
    "no units": CLEAN.replace("b\n", "b\n-,-,-\n"),
    "empty rows": CLEAN.replace("-3\n", "-3\n\n  \n,,\n") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after data": CLEAN.replace("\n", ",\n").replace("b,", "b"),
    "quoted and padded": "".join(
        ", ".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()
    ),
    "padded": CLEAN.replace(",", " , "),
    "totals": CLEAN + "Total,1258.25,1201\nAverage,419.4,400.3\n",
    "footnote": CLEAN + "\nSource: the plant\n",
    "names again": CLEAN.replace("-3\n", "-3\nday,a,b\n"),
    "brackets": CLEAN.replace("-3", "(3)"),
    "minus sign": CLEAN.replace("-3", "\u22123"),
    "trailing minus": CLEAN.replace("-3", "3-"),
    "full-width digits": CLEAN.replace("1200", "\uff11\uff12\uff10\uff10"),
    "units in cells": CLEAN.replace("5,", "5 kg,"),
    "currency": CLEAN.replace("-3", "-$3").replace("1200", '"$1,200"'),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(read, way):
    table = read(SAVED[way], strict=True)
    assert table.names == ["day", "a", "b"]
    assert [column.kind for column in table.columns] == ["time", "number", "number"]
    assert_array_equal(table.matrix(), VALUES)


@pytest.mark.parametrize(
    ("text", "header", "values"),
    [
        ("1,2,3\n4,5,6\n", False, [[1, 2, 3], [4, 5, 6]]),
        ("0,1,2\n3,4,5\n6,7,8\n", False, [[0, 1, 2], [3, 4, 5], [6, 7, 8]]),
        ("1,2\n2,4\n3,6\n", False, [[1, 2], [2, 4], [3, 6]]),
        ("1,5;2,5\n3,5;4\n", False, [[1.5, 2.5], [3.5, 4]]),
        ("Title\n1,2.5\n3,4\n", False, [[1, 2.5], [3, 4]]),
        ("nan,nan\n1,2\n3,4\n", False, [[NAN, NAN], [1, 2], [3, 4]]),
        (",2,3\n4,5,6\n7,8,9\n", False, [[NAN, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("1.5,oops,3\n4,5,6\n7,8,9\n", False, [[1.5, NAN, 3], [4, 5, 6], [7, 8, 9]]),
        ("x,1,2\ny,5,3\n", False, [[1, 2], [5, 3]]),
        ("u1,B07,5\nu2,411,3\nu3,52,4\n", False, [[NAN, 5], [411, 3], [52, 4]]),
        ("a;b\n1 234,567;1\n2,345;2\n", True, [[1234.567, 1], [2.345, 2]]),
        ('a,b\n20.123,"1,5"\n21.456,none yet\n22.789,ask\n', True, [[20.123], [21.456], [22.789]]),
        ("1 2\n3 4\n", False, [[1, 2], [3, 4]]),
        ("7\n", False, [[7]]),
        ("0,1,2\n.5,.1,.2\n.3,.4,.7\n", True, [[0.5, 0.1, 0.2], [0.3, 0.4, 0.7]]),
        (",0,1\n0,.5,.1\n1,.3,.4\n", True, [[0.5, 0.1], [0.3, 0.4]]),
        ("land,2001,2002,2003\nx,5,1,2\ny,3,4,7\n", True, [[5, 1, 2], [3, 4, 7]]),
        ("time,101,205\n10:00,5,1\n10:01,3,4\n", True, [[5, 1], [3, 4]]),
        ('"a" "b"\n"r 1" 5 1\n"r 2" 3 4\n', True, [[5, 1], [3, 4]]),
        ('flow rate\n1.5\n""\n\n2\n', True, [[1.5], [NAN], [2]]),
        ("a,b\n1,2\n", True, [[1, 2]]),
        ('a,size\n1,5" pipe\n2,6" pipe\n', True, [[1], [2]]),
        ('a,note\n1,"x\ny"\n2,a;b\n', True, [[1], [2]]),
    ],
)
def test_header_and_labels_are_found(read, text, header, values):
    table = read(text)
    assert table.dialect.header == header
    assert_array_equal(table.matrix(), values)


def test_options_settle_the_layout(read):
    assert read("1,2\n3,4\n", header=True).names == ["1", "2"]
    assert len(read("0,1,2\n.5,.1,.2\n", header=False)) == 2
    assert read("9,9\n1,2\n3,4\n", skip_rows=1).matrix().tolist() == [[1, 2], [3, 4]]
    assert read("温度,b\n1,2\n".encode("gbk"), encoding="gbk").names == ["温度", "b"]
    assert_array_equal(read(CLEAN.encode("utf-16"), encoding="utf-16").matrix(), VALUES)


@pytest.mark.parametrize(
    ("text", "with_comma", "with_point"),
    [
        ("a;b\n1,234;5\n2,345;6\n", 1.234, 1234),
        ("a;b\n1.234;5\n987;6\n", 1234, 1.234),
    ],
)
def test_an_ambiguous_mark_is_refused_until_it_is_named(read, text, with_comma, with_point):
    with pytest.raises(InputError, match="--decimal"):
        read(text)
    assert read(text, decimal=",").matrix()[0, 0] == with_comma
    assert read(text, decimal=".").matrix()[0, 0] == with_point


def test_one_column_with_decimal_commas_is_not_two(read):
    with pytest.raises(InputError, match="--decimal"):
        read("flow\n1,5\n2,25\n")
    assert read("flow\n1,5\n2,25\n", decimal=",").matrix().tolist() == [[1.5], [2.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no data rows"),
        ("a,b\n", "no data rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 fields"),
        ("a,b\n" + "1,2\n" * 900 + "1,234,5\n", "row 902 has 3 fields"),
        ('a,b\n1,x\n2,"y\n3,z\n', "row 3 has a quote"),
        ("a,b\n1,2\n3\n4,5\n", "row 3 has fewer fields"),
        ("a,b\n1,2\n3,oops\n4,5\n", "row 3, column 'b': 'oops'"),
        ("a,b\n1,2\n3,inf\n4,5\n", "row 3, column 'b': 'inf'"),
        ("a,é\n1,2\n".encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (b"PK\x03\x04 broken", "not a workbook"),
        (b"PAR1 broken PAR1", "damaged Parquet"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, strict=True)


def test_any_jumble_is_read_or_refused_in_one_line(read):
    rng = np.random.default_rng(0)
    cells = ["1", "-2.5", "1,5", "1.234", "a b", "", " ", '"', "inf", "# x", "Total", "\0", "²"]
    for _ in range(150):
        rows = rng.integers(len(cells), size=(rng.integers(1, 8), rng.integers(1, 5)))
        separator = rng.choice(list(",;\t "))
        try:
            table = read("\n".join(separator.join(cells[k] for k in row) for row in rows))
        except InputError as error:
            assert "\n" not in str(error)
        else:
            assert {len(column.numbers) for column in table.columns} == {len(table)}
            assert 0 < len(table) <= len(rows)


def test_a_stray_word_is_missing_and_named(read):
    rows = [f"{i}.5,{i % 7}" for i in range(3000)]
    rows[2500] = "about 3,#N/A"
    table = read("a,b\n" + "\n".join(rows))
    assert np.argwhere(np.isnan(table.matrix())).tolist() == [[2500, 0], [2500, 1]]
    assert table.notes == [
        "Column 'a': 1 cell with no number, read as missing (row 2502 has 'about 3')."
    ]


def test_a_sensor_that_is_mostly_offline_is_still_numbers(read):
    table = read("a,b\n" + "".join(f"{i},{'Bad' if i % 5 else i / 2}\n" for i in range(100)))
    assert table.column("b").kind == "number"
    assert table.column("b").numbers.count() == 20


def test_missing_codes_match_as_numbers_or_words(read):
    table = read("a,b\n-200.0,1\n2,OFF\n3,-200\n4,inf\n", strict=True, missing=[-200, "off", "inf"])
    assert_array_equal(table.matrix(), [[NAN, 1], [2, NAN], [3, NAN], [4, NAN]])


def test_sums_without_a_label_are_totals(read):
    X = np.random.default_rng(0).integers(1, 99, (20, 3))
    table = read("".join(",".join(map(str, row)) + "\n" for row in [*X, X.sum(axis=0)]))
    assert_array_equal(table.matrix(), X)


def test_ids_stay_text_and_names_are_unique(read):
    table = read("id,a,a,,^a.*$\n007,1,2,3,4\n 12345678901234567891 ,1,2,3,4\n")
    assert table.names == ["id", "a", "a_2", "column 4", "^a.*$"]
    assert table.column("ID").text.to_list() == ["007", "12345678901234567891"]
    with pytest.raises(InputError, match="did you mean 'a_2'"):
        table.column("a_3")


def test_a_workbook_keeps_every_digit_and_skips_its_cover(tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 2)) * [1, 1e-12]
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "Exported by the plant")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Title")
        sheet.write_row(3, 1, ["day", "a", "b"])
        for i, row in enumerate(X, 4):
            sheet.write(i, 1, 45000 + i, book.add_format({"num_format": "dd/mm/yyyy"}))
            sheet.write_row(i, 2, row)
        sheet.write_formula(5, 2, "=NA()", None, "#N/A")
    X[1, 0] = NAN
    table = read_table(tmp_path / "in.xlsx")
    assert (table.names, table.columns[0].kind, table.rows[0]) == (["day", "a", "b"], "time", 5)
    np.testing.assert_allclose(table.matrix(), X, rtol=1e-15)
    with pytest.raises(InputError, match="'Read me', 'Data'"):
        read_table(tmp_path / "in.xlsx", ReadOptions(sheet="Plant"))


def test_a_workbook_tells_stored_numbers_from_typed_thousands(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(["abc", ("1,5", "1.234", 1.234), ("2,5", 987, 987)]):
            sheet.write_row(i, 0, row)
    assert_array_equal(
        read_table(tmp_path / "in.xlsx").matrix(), [[1.5, 1234, 1.234], [2.5, 987, 987]]
    )


def test_parquet_columns_of_every_type(tmp_path):
    columns = {
        "t": pl.Series([0, 1]).cast(pl.Datetime("ms", "UTC")),
        "a": pl.Series([1.5, NAN], dtype=pl.Float32),
        "b": [1, None],
        "c": ["1,5", "2"],
        "flag": [True, False],
        "tags": [[1], [2, 3]],
        "site": pl.Series(["x", "y"], dtype=pl.Categorical),
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet")
    assert [c.kind for c in table.columns] == ["time"] + ["number"] * 3 + ["text"] * 3
    assert_array_equal(table.matrix(), [[1.5, 1, 1.5], [NAN, NAN, 2]])


@pytest.mark.parametrize("separator", [";", "\t", "|", "::"])
@pytest.mark.parametrize(
    ("row", "value"),
    [
        ("u{0};Film {0};3,5", 3.5),
        ("u{0};Ann;Kiel;Film, The;3,5", 3.5),
        ("u{0};Film {0};3,5;fine", 3.5),
        ("u{0};Film {0};1,234,567.5", 1234567.5),
    ],
)
def test_a_comma_inside_the_only_number_is_no_separator(read, row, value, separator):
    table = read("".join(row.format(i) + "\n" for i in range(9)).replace(";", separator))
    assert (table.dialect.separator, table.dialect.header) == (separator, False)
    assert table.matrix().tolist() == [[value]] * 9


def test_lists_inside_a_cell_leave_the_comma_the_separator(read):
    table = read("".join(f"u{i},red;green;blue,{i}.5\n" for i in range(9)))
    assert table.matrix()[:, 0].tolist() == [i + 0.5 for i in range(9)]
