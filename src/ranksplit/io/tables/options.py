"""What a user can say about a file when its contents do not settle it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ranksplit.support.errors import InputError

_NAMED_SEPARATORS = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}
_NAMED_MARKS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table. Whatever is left at None is found from the file.

    Parameters
    ----------
    encoding
        The encoding of a text file.
    separator
        What stands between fields, or its name: "tab", "space", "comma", "semicolon", "pipe".
    decimal
        The decimal mark, "." or ",".
    header
        Whether the first row holds the column names.
    skip_rows
        Rows above the table, such as a title.
    empty_rows
        "skip" (the default) or "keep" empty rows inside the table, as rows of missing values.
    sheet
        The name of a workbook's sheet, or its number from 1.
    date_order
        "dmy", "mdy" or "ymd", for dates like 01/02/03.
    missing
        Numbers or words that stand for a missing value.

    Examples
    --------
    >>> ReadOptions(separator="tab", missing=[-200]).missing
    ('-200',)
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    empty_rows: str | None = None
    sheet: str | None = None
    date_order: str | None = None
    missing: Sequence[str | float] = ()

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _NAMED_SEPARATORS.get(self.separator.lower(), self.separator)
            if not separator or set(separator) & set('"\r\n'):
                raise InputError(f"--separator cannot be {self.separator!r}; try ';' or tab.")
            object.__setattr__(self, "separator", separator)
        if self.decimal is not None:
            if self.decimal.lower() not in _NAMED_MARKS:
                raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
            object.__setattr__(self, "decimal", _NAMED_MARKS[self.decimal.lower()])
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        if self.empty_rows not in (None, "skip", "keep"):
            raise InputError(f"--empty-rows must be skip or keep, not {self.empty_rows!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError(f"--skip-rows cannot be negative ({self.skip_rows}).")
        codes = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        object.__setattr__(self, "missing", tuple(str(code).strip() for code in codes))
