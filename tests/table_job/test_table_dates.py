"""Dates in any spelling give the same instants."""

from datetime import UTC, datetime, timedelta

import pytest

from ranksplit import InputError
from ranksplit.io.tables import read_table, read_times, write_csv

START = datetime(2024, 2, 1, tzinfo=UTC)


def times(tmp_path, cells, order=None):
    write_csv(tmp_path / "x.csv", {"when": cells, "a": range(len(cells))})
    table = read_table(tmp_path / "x.csv")
    assert table.columns[0].kind == "time"
    return read_times(table, table.columns[0], order)[0].tolist()


@pytest.mark.parametrize("hours", [6, 30])
@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y %H.%M.%S",
        "%d-%b-%y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%B %d, %Y %I:%M %p",
        "%Y年%m月%d日 %H:%M",
    ],
)
def test_spellings(tmp_path, form, hours):
    moments = [START + timedelta(hours=hours * i) for i in range(30)]
    cells = [moment.strftime(form) for moment in moments]
    assert times(tmp_path, cells) == [moment.timestamp() for moment in moments]


def test_offsets_months_and_clocks(tmp_path):
    zoned = ["2024-02-01T05:30:00+05:30", "2024-01-31 20:00-0400", "2024-02-01"]
    assert times(tmp_path, zoned) == [START.timestamp()] * 3
    for months in (["2024-02", "2024-03"], ["Feb 2024", "Mar 2024"], ["02/2024", "03/2024"]):
        assert times(tmp_path, months) == [START.timestamp(), START.timestamp() + 29 * 86400]
    assert times(tmp_path, ["18.00.00", "19.00.30"]) == [64800, 68430]
    assert times(tmp_path, ["12:00 AM", "1:30 pm"]) == [0, 48600]


def test_shuffled_dates_that_read_both_ways_need_the_option(tmp_path):
    cells = ["03/02/2024", "01/02/2024", "02/03/2024", "01/01/2024"]
    with pytest.raises(InputError, match="--date-order dmy or mdy"):
        times(tmp_path, cells)
    assert times(tmp_path, cells, "dmy")[1] == START.timestamp()
