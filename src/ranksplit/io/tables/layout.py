"""Finding the table among a file's rows: below titles and names, above totals and footnotes."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from ranksplit.io.tables.model import counted
from ranksplit.io.tables.options import ReadOptions
from ranksplit.io.tables.spellings import MISSING, looks_like

Rows = Sequence[Sequence[str]]

HEAD_ROWS = 400
"""Rows looked at to find the table's top; instruments write up to a few hundred above it."""

# Enough cells to tell what a column holds and whether a row is a header, in well under 10 ms.
_PROFILE_ROWS, _PROFILE_COLUMNS = 24, 64
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%/µ].*|-|[kmM]?(g|m|s|V|A|W|Wh|Pa|Hz|bar|[lL])|[CFKh]|pp[mb]|rpm|deg.?|min"
)
_TOTAL = (
    r"(?:grand |sub-?)?totals?\b.*|sum|summe|gesamt\w*|totale|totaal|somme|suma|average|mean"
    "|итого|всего|合计|总计|小计|合計|總計|平均值?"
)
# A summary block under the data has a few rows: total, mean, and so on.
_FOOT_ROWS = 6
# Below this many rows, the last row of a small integer matrix may be the others' sum by chance.
_FEWEST_SUMMED = 10


@dataclass(frozen=True)
class Top:
    """The column names, if any, and the index of the first data row."""

    headings: list[str] | None
    start: int
    notes: list[str]


def find_top(rows: Rows, options: ReadOptions) -> Top:
    """Find the header and the first data row among the first rows of a file."""
    filled = [i for i, row in enumerate(rows) if any(row) and i >= (options.skip_rows or 0)]
    if not filled:
        return Top(None, len(rows), [])
    body = _Body([rows[i] for i in filled])
    if options.header is False:
        header = None
    elif options.header and options.skip_rows is not None:
        header = filled[0]
    else:
        header = _find_header(rows, filled, body)
        if header is None and options.header:
            header = next((i for i in filled if not body.is_title(rows[i])), filled[0])

    notes = []
    if header is not None:
        top, start = header, header + 1
        for i in [i for i in filled if i > header][:2]:
            if not body.is_units(rows[i]):
                break
            notes.append(f"Skipped row {i + 1}, below the column names: {_shown(rows[i])}.")
            start = i + 1
    elif options.skip_rows is not None:
        top = start = filled[0]
    else:
        top = start = next((i for i in filled if not body.is_title(rows[i])), filled[0])
    if above := [i for i in filled if i < top]:
        notes.insert(0, f"Skipped {counted(top, 'row')} above the table: {_shown(rows[above[0]])}.")
    if header is None:
        return Top(None, start, notes)
    headings = list(rows[header])
    if options.header is None and body.tally(headings)[0]:
        notes.append(f"Took row {header + 1} for column names; if it is data, pass --no-header.")
    headings[0] = headings[0].removeprefix("# ")
    return Top(headings, start, notes)


class _Body:
    """What the columns hold, judged from the later rows, against which earlier rows are held."""

    def __init__(self, rows: Rows) -> None:
        later = rows[len(rows) // 2 :]
        self.rows = later[:: -(-len(later) // _PROFILE_ROWS)]
        self.width = Counter(map(len, self.rows)).most_common(1)[0][0]
        self.kinds: dict[int, str] = {}
        columns = itertools.zip_longest(*self.rows, fillvalue="")
        for j, cells in itertools.islice(enumerate(columns), _PROFILE_COLUMNS):
            if found := Counter(kind for kind in map(looks_like, cells) if kind != "missing"):
                self.kinds[j] = found.most_common(1)[0][0]
        self.valued = {j: kind for j, kind in self.kinds.items() if kind != "word"}

    def tally(self, row: Sequence[str]) -> tuple[int, int]:
        """How many of the row's cells in columns of values are such values, and how many not."""
        kinds = [(looks_like(row[j]), kind) for j, kind in self.valued.items() if j < len(row)]
        fitting = sum(
            found == kind or (found, kind) == ("number", "amount") for found, kind in kinds
        )
        return fitting, sum(found != "missing" for found, _ in kinds) - fitting

    def is_full(self, row: Sequence[str]) -> bool:
        used = sum(bool(row[j]) for j in self.kinds if j < len(row))
        return 2 * used > len(self.kinds) or (len(row) == 2 and not row[0])

    def is_data(self, row: Sequence[str]) -> bool:
        values, words = self.tally(row)
        return values > 0 and not words and self.is_full(row)

    def is_title(self, row: Sequence[str]) -> bool:
        first = next(cell for cell in row if cell)
        if looks_like(first) != "word":
            return False
        alone = sum(map(bool, row)) == 1 and (len(self.kinds) > 1 or len(row) < self.width)
        return alone or first.startswith(("# ", "```")) or 2 * len(row) <= self.width

    def is_names(self, row: Sequence[str]) -> bool:
        if not self.is_full(row):
            return False
        values, words = self.tally(row)
        if words > values or not values:
            return words > 0 or not self.valued
        # Sensors may be numbered, as in "time, 101, 102".
        rest = list(itertools.dropwhile(lambda cell: looks_like(cell) == "word", row))
        numbered = all(map(str.isdecimal, rest)) and len(set(rest)) == len(rest) > 1
        return len(rest) < len(row) and (numbered or self.valued.get(0) == "time")

    def is_units(self, row: Sequence[str]) -> bool:
        values, words = self.tally(row)
        if values or not self.valued:
            return False
        labels = [row[j] for j in self.kinds if j not in self.valued and j < len(row)]
        dashes = len(row) > 1 and set(row) - {""} == {"-"}
        return dashes or (words > 0 and (len(self.valued) > 1 or not any(labels)))

    def is_numbered(self, row: Sequence[str]) -> bool:
        """Whether a row of numbers names the columns: 0, 1, 2 as pandas writes, or years."""
        if not _counts_up(row) or any(_counts_up(other) for other in self.rows):
            return False
        numbers = [int(cell) for cell in row if cell.isdecimal()]
        if not row[0] and all(other[0] for other in self.rows):
            return True
        if len(numbers) >= 3 and numbers[1] - numbers[0] == 1:
            fractions = all(not cell.isdecimal() for cell in self.rows[0][-len(numbers) :])
            if (numbers[0] == 0 and fractions) or 1800 < numbers[0] < 2200:
                return True
        return len(numbers) >= 6


def _counts_up(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell]
    cells = list(itertools.dropwhile(lambda cell: looks_like(cell) == "word", cells))
    if not cells or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in itertools.pairwise(cells)}
    return (len(steps) == 1 and min(steps) > 0) or list(row) == ["", "0"]


def _find_header(rows: Rows, filled: list[int], body: _Body) -> int | None:
    if not body.valued:
        return next((i for i in filled if body.is_names(rows[i])), None)
    above = list(itertools.takewhile(lambda i: not body.is_data(rows[i]), filled))
    candidates = [i for i in above if body.is_names(rows[i])]
    first = filled[len(above)] if len(above) < len(filled) else None
    if first is not None and len(filled) > 1 and body.is_numbered(rows[first]):
        return candidates[-1] if candidates else first
    if not candidates:
        return None

    def merit(i: int) -> tuple[int, bool, bool, int]:
        names = {cell for cell in rows[i] if cell}
        units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in names) >= len(names)
        return min(len(names), body.width), not units, not rows[i][0].startswith("# "), i

    return max(candidates, key=merit)


def _shown(row: Sequence[str]) -> str:
    text = " ".join(", ".join(cell for cell in row if cell).split())
    return repr(text if len(text) <= 60 else text[:57] + "...")


def is_blank(column: pl.Series) -> bool:
    """Whether a column has nothing but spaces."""
    if len(column) and row_text([column], 0)[0]:
        return False
    return len(_blank_rows([column])) == len(column)


def row_text(cells: Sequence[pl.Series], index: int) -> list[str]:
    """One row's cells as trimmed text."""
    row = (column[index] for column in cells)
    return [f"{cell:.15g}" if isinstance(cell, float) else (cell or "").strip() for cell in row]


def _blank_rows(cells: Sequence[pl.Series]) -> np.ndarray:
    """Indices of the rows that are blank in all these columns."""
    rows: np.ndarray | None = None
    for column in cells:
        column = column if rows is None else column.gather(rows)
        blank = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        found = blank.fill_null(True).arg_true().to_numpy()
        rows = found if rows is None else rows[found]
        if not len(rows):
            break
    return np.empty(0, int) if rows is None else rows


def foreign_rows(
    cells: Sequence[pl.Series], headings: Sequence[str] | None, rows: np.ndarray, keep_empty: bool
) -> tuple[np.ndarray, list[str]]:
    """Indices of the rows that are no data (empty, remarks, totals, names again), and notes."""
    first = cells[0]
    reasons: dict[int, str] = {}
    sample = [looks_like(cell) for cell in first.drop_nulls().head(_PROFILE_ROWS)]
    valued = 2 * sample.count("word") < len(sample)
    row = partial(row_text, cells)

    if len(cells) > 1:
        lonely = _blank_rows(cells[1:])
        texts = first.gather(lonely).str.strip_chars().fill_null("")
        empty = lonely[(texts == "").to_numpy()]
        for i, text in zip(lonely.tolist(), texts, strict=True):
            if (valued or text.startswith("# ")) and looks_like(text) == "word":
                reasons[i] = "a remark"
    else:
        # A lone column's missing value is written "", which is not an empty line.
        empty = (first.str.contains(r"^\s+$").fill_null(True)).arg_true().to_numpy()

    tail = np.arange(max(0, len(first) - len(empty) - _FOOT_ROWS), len(first))
    last = tail[~np.isin(tail, empty, kind="table")][-_FOOT_ROWS:].tolist()
    marks = f"(?i)^\\s*(?:# .*|```|{_TOTAL}):?\\s*$" if valued else "^```$"
    for i in first.str.contains(marks).arg_true():
        reasons[i] = "a remark" if first[i].strip()[0] in "#`" else "totals"
    for i in reversed(last):
        label = next((cell for cell in row(i) if cell.lower() not in MISSING), "")
        if re.fullmatch(f"(?:{_TOTAL}):?", label, re.I) and (first == label).sum() <= 1:
            reasons[i] = "totals"
        elif i not in reasons:
            break
    if headings and cells[-1].dtype == pl.String and looks_like(headings[-1]) == "word":
        for i in (cells[-1] == headings[-1]).arg_true().head(len(first) // 2):
            if row(i)[1:] != list(headings[1:]):
                break
            reasons[i] = "the column names again"

    end = max((i for i in last if i not in reasons), default=len(first))
    if keep_empty:
        empty = empty[empty > end]
    hint = "; --empty-rows keep reads those inside the table as missing" * int((empty < end).any())
    notes = [f"Skipped {counted(len(empty), 'empty row')}{hint}."] if len(empty) else []
    for reason in dict.fromkeys(reasons.values()):
        found = sorted(i for i, why in reasons.items() if why == reason)
        more = f" and {len(found) - 1:,} like it" if len(found) > 1 else ""
        notes.append(f"Skipped row {rows[found[0]]}{more} ({reason}): {_shown(row(found[0]))}.")
    return np.sort(np.concatenate([empty, list(reasons)])).astype(int), notes


def ends_in_sums(columns: Sequence[pl.Series]) -> bool:
    """Whether the last row, whatever it is called, holds the sums of the numbers above it."""
    sums = others = 0
    for numbers in columns[:_PROFILE_COLUMNS]:
        if len(numbers) <= _FEWEST_SUMMED or not (last := numbers[-1]):
            continue
        above = numbers.head(-1)
        # Totals are often rounded for show.
        if abs(float(above.sum()) - last) <= 1e-4 * abs(last) and (above != 0).sum() >= 5:
            sums += 1
        else:
            others += 1
    return sums > others
