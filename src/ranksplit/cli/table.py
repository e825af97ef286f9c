"""`ranksplit table`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ranksplit.cli.common import DEFAULTS, Common, say, tell
from ranksplit.cli.reading import READING, Reading

if TYPE_CHECKING:
    from ranksplit.jobs.table import TableRun

Names = Annotated[tuple[str, ...], Parameter(show_default=False)]


def table(
    source: Path,
    /,
    *,
    columns: Names = (),
    ignore: Names = (),
    time: Names = (),
    ordered: Annotated[bool | None, Parameter(negative="--no-ordered")] = None,
    period: int | None = None,
    sensitivity: float | None = None,
    labels: str | None = None,
    save_model: Path | None = None,
    model: Path | None = None,
    fill: bool = False,
    reading: Reading = READING,
    common: Common = DEFAULTS,
) -> None:
    """Name the faulty sensor and the odd record in a table.

    Parameters
    ----------
    source
        A CSV, TSV, Excel or Parquet file.
    columns
        Analyse only these columns: names or numbers, with commas between them.
    ignore
        Leave out these columns.
    time
        The column that orders the rows, or a date and a time column. By default it is found.
    ordered
        Whether the rows are a time series. By default they are if there is a time column.
    period
        Rows in one season, such as 24 for hourly values with a daily rhythm.
    sensitivity
        Above 1 flags more, below 1 fewer. By default 1.
    labels
        A column that marks anomalous rows. The row threshold with the best F1 is chosen from it.
    save_model
        Save what normal rows look like, and the missing-value codes, to this file.
    model
        Score against a saved model. Columns are matched by name.
    fill
        Also fill the missing cells in cleaned.csv.
    """
    from ranksplit.jobs.table import run_table
    from ranksplit.report.table import write_report

    with common.job("table") as shared:
        run = run_table(
            source,
            columns=columns,
            ignore=ignore,
            time=time,
            ordered=ordered,
            period=period,
            sensitivity=sensitivity,
            labels=labels,
            model=model,
            save_model=save_model,
            fill=fill,
            reading=reading.options(),
            report=write_report,
            **shared,
        )
    _tell_findings(run)


def _tell_findings(run: "TableRun") -> None:
    from ranksplit.report.table import findings

    for note in run.table.notes:
        say(note)
    for line in [*run.notes, *findings(run)]:
        tell(line)
