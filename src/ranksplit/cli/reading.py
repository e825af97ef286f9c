"""The options of every command that reads a table."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from ranksplit.io.tables import ReadOptions


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table.

    Parameters
    ----------
    missing
        A number or word that stands for a missing value, such as -200. May be repeated.
    encoding
        The encoding of a text file, such as cp1252, gbk or utf-16.
    separator
        What stands between fields, such as ';' or tab. By default it is found.
    decimal
        The decimal mark, '.' or ','. By default it is found.
    header
        Whether the first row holds the column names. By default it is found.
    skip_rows
        Rows above the table. By default they are found.
    empty_rows
        Skip empty rows inside the table (the default), or keep them as missing values.
    sheet
        A workbook's sheet, by name or number. By default the first with a table.
    date_order
        The order of day, month and year in dates like 01/02/03. By default it is found.
    """

    missing: Annotated[
        tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)
    ] = ()
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    skip_rows: int | None = None
    empty_rows: Literal["skip", "keep"] | None = None
    sheet: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None

    def options(self) -> "ReadOptions":
        """The same, as jobs take it."""
        from ranksplit.io.tables import ReadOptions

        return ReadOptions(**asdict(self))


READING = Reading()
