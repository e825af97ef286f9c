"""Giving columns of text their numbers, whichever way those are written."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl

from ranksplit.io.tables.model import Kind
from ranksplit.io.tables.spellings import CURRENCY, MISSING, UNIT, looks_like

# Cells spread over a column from which its kind is judged before all of them are parsed.
_SAMPLE = 200
# A logger's states ("Bad", "I/O Timeout") may fill most of a column, but they are few.
_MOST_STATES = 3
_NO_STRAYS = pl.Series(dtype=pl.UInt32)
_OTHER = {".": ",", ",": "."}


def _spelling(decimal: str) -> str:
    """A number with this decimal mark, its digits grouped in any one way (12,34,567 too)."""
    groups, mark = (re.escape(_OTHER[decimal]), " ", "'"), re.escape(decimal)
    grouped = "|".join(rf"(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}" for group in groups)
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{grouped})"
    return rf"^[-+]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?$"


_SPELLING = {decimal: _spelling(decimal) for decimal in ".,"}


class Cells:
    """One column on its way to numbers.

    `cast` is what a plain cast to Float64 gave, and `finite` says that it holds no NaN or infinity.
    """

    def __init__(
        self, written: pl.Series, cast: pl.Series, finite: bool, missing: Sequence[str]
    ) -> None:
        self.written, self.cast, self.finite, self.missing = written, cast, finite, missing
        self.is_text = written.dtype == pl.String
        self.rough = self.is_text and cast.null_count() > written.null_count()

    def _present(self, where: pl.Series) -> pl.Series:
        """Indices of the cells in `where` that do not stand for a missing value."""
        indices = (where & self.written.is_not_null()).arg_true()
        cells = self.written.gather(indices).cast(pl.String).str.strip_chars().str.to_lowercase()
        return indices.filter(~cells.is_in(list(MISSING | {c.lower() for c in self.missing})))

    @cached_property
    def _sample(self) -> Cells:
        if len(self.written) <= _SAMPLE:
            return self
        filled = self.written.is_not_null().arg_true()
        spread = filled.gather_every(len(filled) // _SAMPLE + 1)
        return Cells(self.written[spread], self.cast[spread], self.finite, self.missing)

    @cached_property
    def guess(self) -> Kind:
        """The kind that a sample of the cells suggests."""
        if not self.rough:
            return "number"
        sample = self._sample
        kinds = Counter(map(looks_like, sample.written[sample._present(sample.cast.is_null())]))
        if kinds["time"] > (kinds.total() + sample.cast.count()) / 2:
            return "time"
        hopeless = kinds["word"] == kinds.total() > 0 and self.cast.count() == 0
        return "text" if hopeless else "number"

    @cached_property
    def plain(self) -> bool:
        """Whether the cast found every number there is."""
        if not self.rough:
            return True
        if self._sample is not self and not self._sample.plain:
            return False
        rest = self.written.gather(self._present(self.cast.is_null()))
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

    def _fits(self, decimal: str) -> pl.Series:
        return self.tidy.str.contains(_SPELLING[decimal]).fill_null(False)

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark that this column's own cells prove, if they do."""
        if not self.is_text:
            return None
        if self._sample is not self and self._sample.mark:
            return self._sample.mark
        if not self.rough and not self.written.str.contains(".", literal=True).any():
            return None
        point, comma = (self._fits(mark) for mark in ".,")
        fitting = int((point | comma).sum())
        if point.sum() == comma.sum() or fitting < len(self._present(~(point | comma))):
            return None  # A few numbers among remarks say nothing about the file.
        return "." if point.sum() > comma.sum() else ","

    def own_mark(self, usual: str) -> str:
        """The decimal mark to read this column with, given the file's."""
        if self.plain and usual == ".":
            return "."
        return self.mark or usual

    def doubtful(self, mark: str) -> str | None:
        """A cell like 1,234 whose value depends on what `mark` means, if the column has one."""
        if not self.is_text or self.mark:
            return None
        found = self.tidy.filter(self._fits(mark) & self.tidy.str.contains(mark, literal=True))
        return found[0] if len(found) else None

    def parse(self, decimal: str) -> Parsed:
        """The numbers under this decimal mark."""
        numbers, plain = self.cast, True
        if self.is_text and not (self.plain and decimal == "."):
            text = self.tidy.set(~self._fits(decimal), None)
            text = text.str.replace_many([_OTHER[decimal], " ", "'", decimal], ["", "", "", "."])
            numbers = text.cast(pl.Float64, strict=False)
            plain = numbers.equals(self.cast)
        if not (self.finite and plain):
            numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
        strays = _NO_STRAYS
        if numbers.null_count() > self.written.null_count():
            strays = self._present(numbers.is_null())
        if not len(strays):
            kind: Kind = "number" if numbers.null_count() < len(numbers) else "empty"
            return Parsed(kind, numbers, strays, plain)
        mostly = numbers.count() >= len(strays) or (
            self.written.gather(strays).n_unique() <= _MOST_STATES < numbers.n_unique() - 1
        )
        return Parsed("number" if mostly else "text", numbers, strays, plain)


class Parsed(NamedTuple):
    """A column's numbers, and the indices of its stray cells: neither numbers nor missing."""

    kind: Kind
    numbers: pl.Series
    strays: pl.Series
    plain: bool
