"""Giving columns of text their numbers, whichever way those are written."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ranksplit.io.tables.model import Kind
from ranksplit.io.tables.spellings import CURRENCY, MISSING, UNIT, looks_like

# Cells spread over a column from which its kind is judged before all of them are parsed.
_SAMPLE = 200
# A logger's states ("Bad", "I/O Timeout") may fill most of a column, but they are few.
_MOST_STATES = 3
_OTHER = {".": ",", ",": "."}


def _spelling(decimal: str) -> str:
    group, mark = f"[{_OTHER[decimal]} ']", re.escape(decimal)
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    return rf"^[-+]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


_SPELLING = {decimal: _spelling(decimal) for decimal in ".,"}


class Cells:
    """One column on its way to numbers. `cast` is what a plain cast to Float64 gave."""

    def __init__(self, written: pl.Series, cast: pl.Series, missing: Sequence[str]) -> None:
        self.written, self.cast = written, cast
        self.missing = missing

    @cached_property
    def rough(self) -> bool:
        """Whether some cell is more than a plain number."""
        return (
            self.written.dtype == pl.String and self.cast.null_count() > self.written.null_count()
        )

    @cached_property
    def _rest(self) -> pl.Series:
        """Indices of the cells that are neither plain numbers nor missing."""
        rest = (self.cast.is_null() & self.written.is_not_null()).arg_true()
        return rest.filter(~self._is_missing(self.written.gather(rest)))

    def _is_missing(self, cells: pl.Series) -> pl.Series:
        words = list(MISSING | {code.lower() for code in self.missing})
        return cells.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(words)

    @cached_property
    def guess(self) -> Kind:
        """The kind that a sample of the cells suggests."""
        if not self.rough:
            return "number"
        cells = self.written.drop_nulls()
        sample = cells.gather_every(-(-len(cells) // _SAMPLE))
        kinds = Counter(map(looks_like, sample.filter(~self._is_missing(sample))))
        if kinds["time"] > kinds.total() / 2:
            return "time"
        hopeless = kinds["word"] == kinds.total() > 0 and self.cast.count() == 0
        return "text" if hopeless else "number"

    @cached_property
    def plain(self) -> bool:
        """Whether the cast found every number there is."""
        if not self.rough:
            return True
        rest = self.written.gather(self._rest)
        return not rest.str.contains(r"\d").any()

    @cached_property
    def tidy(self) -> pl.Series:
        """The cells without spaces around them, units, currency signs or unusual minus signs."""
        cells = self.written.str.strip_chars()
        odd = cells.str.contains(r"[^-+0-9.,eE]|-$").arg_true()
        if not len(odd):
            return cells
        text = cells.gather(odd).str.normalize("NFKC")
        text = text.str.replace_many(["\u2212", "\u2019"], ["-", "'"])
        text = text.str.replace(rf"^([-+(]?){CURRENCY}\s?", "${1}")
        units = text.str.extract(rf"^[-+(]?[0-9.,' ]*[0-9]\)?\s?({UNIT})$").drop_nulls()
        if units.n_unique() == 1 and 2 * len(units) > cells.count():
            text = text.str.strip_suffix(units[0]).str.strip_chars()
        text = text.str.replace(r"^\((.+)\)$|^([0-9.,' ]+)-$", "-${1}${2}")
        return cells.scatter(odd, text.str.replace(r"^([-+0-9.]+)[dD]([-+][0-9]+)$", "${1}e${2}"))

    @cached_property
    def _fits(self) -> dict[str, pl.Series]:
        return {mark: self.tidy.str.contains(_SPELLING[mark]).fill_null(False) for mark in ".,"}

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark that this column's own cells prove, if they do."""
        if self.written.dtype != pl.String:
            return None
        if self.plain and self.written.head(_SAMPLE).str.contains(r"\.(\d\d?|\d{4,})$").any():
            return "."
        point, comma = (int(self._fits[mark].sum()) for mark in ".,")
        return "." if point > comma else "," if comma > point else None

    def doubtful(self, mark: str) -> str | None:
        """A cell like 1,234 whose value depends on what `mark` means, if the column has one."""
        if self.written.dtype != pl.String or self.mark:
            return None
        found = self.tidy.filter(self._fits[mark] & self.tidy.str.contains(mark, literal=True))
        return found[0] if len(found) else None

    def parse(self, decimal: str) -> "Parsed":
        """The numbers under this decimal mark."""
        if self.written.dtype != pl.String or (self.plain and decimal == "."):
            numbers, plain = self.cast, True
        else:
            text = self.tidy.set(~self._fits[decimal], None)
            text = text.str.replace_many([_OTHER[decimal], " ", "'", decimal], ["", "", "", "."])
            numbers = text.cast(pl.Float64, strict=False)
            plain = numbers.equals(self.cast)
        strays = pl.Series(dtype=pl.get_index_type())
        if self.rough:
            strays = self._rest.filter(numbers.gather(self._rest).is_null())
        if not (finite := numbers.is_finite()).all():
            endless = numbers.is_infinite().arg_true()
            endless = endless.filter(~self._is_missing(self.written.gather(endless)))
            strays = pl.concat([strays, endless]).sort()
            numbers = numbers.set(~finite.fill_null(False), None)
        if not len(strays):
            return Parsed("number" if numbers.count() else "empty", numbers, strays, plain)
        states = self.written.gather(strays).n_unique()
        mostly = numbers.count() >= len(strays) or states <= _MOST_STATES < numbers.n_unique() - 1
        return Parsed("number" if mostly else "text", numbers, strays, plain)


@dataclass(frozen=True)
class Parsed:
    """A column's numbers, and the indices of its stray cells: neither numbers nor missing."""

    kind: Kind
    numbers: pl.Series
    strays: pl.Series
    plain: bool
