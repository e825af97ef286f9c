"""A long text file whose columns of plain numbers are held as one array, and not as text.

Text cells take 16 bytes each, twice what numbers do. So the file is cut into cells a batch of
lines at a time, and the text of such a column is cut from the file's bytes again when it is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ranksplit.io.tables.spellings import MISSING
from ranksplit.support.threads import Workers

# Large enough to hide Polars' cost for each call, and small enough for its memory to be reused.
BATCH_CELLS = 1 << 20
# Polars' cost for each column of a batch would outweigh the saving in a file with fewer rows.
FEWEST_BATCH_ROWS = 1 << 11
_SCAN_BYTES = 1 << 20


def batches(n_rows: int, width: int) -> list[slice]:
    """Consecutive slices that cover the rows."""
    step = max(BATCH_CELLS // width, FEWEST_BATCH_ROWS)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def split_cells(data: bytes, separator: str, width: int, skipped: int = 0) -> pl.DataFrame | None:
    """The lines after the first `skipped` as text cells, or None if they do not fit `width`."""
    try:
        return pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=skipped,
            schema={str(j): pl.String for j in range(width)},
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError:
        return None


@dataclass(frozen=True, repr=False)
class Packed:
    """A file's bytes from row `first` on, and the numbers of its `plain` fields."""

    data: bytes
    separator: str
    first: int
    starts: np.ndarray  # Where each line starts, and where the last one ends.
    numbers: np.ndarray  # Fields by lines. Only the plain fields' rows are filled.
    plain: frozenset[int] = frozenset()

    def cells(self, lines: slice) -> pl.DataFrame | None:
        """These lines as text cells, or None unless each of them is one row."""
        width = len(self.numbers)
        # Polars treats a first line specially, so a full one goes before them.
        lead = self.separator.join("0" * width).encode() + b"\n"
        piece = lead + memoryview(self.data)[self.starts[lines.start] : self.starts[lines.stop]]
        if b'"' in piece and np.count_nonzero(np.frombuffer(piece, np.uint8) == ord('"')) % 2:
            return None
        cells = split_cells(piece, self.separator, width)
        return (
            cells[1:] if cells is not None and len(cells) == 1 + lines.stop - lines.start else None
        )

    def text(self, rows: np.ndarray, places: Sequence[int]) -> list[pl.Series]:
        """The text of the fields at `places` in these rows of the file, which are in order."""
        start, count = int(rows[0] - self.first), int(rows[-1] + 1 - rows[0])
        parts = []
        for part in batches(count, len(self.numbers)):
            cells = self.cells(slice(start + part.start, start + part.stop))
            assert cells is not None  # `pack` has read every line.
            parts.append(cells[:, places])
        whole = pl.concat(parts)
        return (whole if count == len(rows) else whole[rows - rows[0]]).get_columns()

    def spliced(
        self, rows: np.ndarray, lines: np.ndarray, places: np.ndarray, texts: pl.Series
    ) -> bytes | None:
        """These rows' own bytes, with `texts` in the fields at `places` of their `lines` (from 0).

        None unless the rows follow one another, and have every field and no quotes.
        """
        start, stop = self.starts[rows[0] - self.first], self.starts[rows[-1] + 1 - self.first]
        if rows[-1] - rows[0] >= len(rows) or self.data.find(b'"', start, stop) >= 0:
            return None
        piece = memoryview(self.data)[start:stop]
        if self.data.find(b"\r", start, stop) >= 0 or piece[-1] != ord("\n"):
            piece = memoryview(bytes(piece).replace(b"\r", b"").removesuffix(b"\n") + b"\n")
        codes = np.frombuffer(piece, np.uint8)
        ends = np.flatnonzero((codes == ord(self.separator)) | (codes == ord("\n")))
        if len(ends) != len(rows) * len(self.numbers):
            return None
        fields = lines * len(self.numbers) + places
        order = np.argsort(fields)
        fields = fields[order]
        cuts = np.where(fields > 0, ends[fields - 1] + 1, 0).tolist()
        parts = [piece] * (2 * len(fields) + 1)
        kept = zip([0, *ends[fields].tolist()], [*cuts, len(piece)], strict=True)
        parts[::2] = [piece[a:b] for a, b in kept]
        parts[1::2] = texts.gather(order).cast(pl.Binary).to_list()
        return b"".join(parts)

    def view(self, rows: np.ndarray, places: list[int]) -> np.ndarray | None:
        """The numbers in these rows and fields without a copy, if they are one block."""
        fields = range(places[0], places[0] + len(places))
        if places != [*fields] or not self.plain >= {*fields} or rows[-1] - rows[0] >= len(rows):
            return None
        start = rows[0] - self.first
        return self.numbers[fields.start : fields.stop, start : start + len(rows)].T


def pack(
    data: bytes, separator: str, width: int, skipped: int, first: int
) -> tuple[pl.DataFrame, Packed] | None:
    """The cells of a file of several batches, each of whose lines is one row; otherwise None.

    A column other than the first comes as Float64 if it has only numbers, empty cells (null) and
    words for a missing value (NaN). `first` is the number of the row after the `skipped` lines.
    """
    if len(data) < 2 * BATCH_CELLS:
        return None
    with Workers(pl.thread_pool_size()) as workers:
        starts = _line_starts(data, workers)[skipped:]
        parts = batches(len(starts) - 1, width)
        if len(parts) < 2:
            return None
        packed = Packed(data, separator, first, starts, np.empty((width, len(starts) - 1)))
        # The first batch runs here, so that Polars' threads do not start on a worker's one core.
        if not (head := _read(packed, parts[0], range(width))) or not any(head.plain):
            return None
        later = workers.map(lambda part: _read(packed, part, head.plain), parts[1:])
    read = [batch for batch in (head, *later) if batch]
    if len(read) < len(parts):
        return None

    plain = frozenset(head.plain).intersection(*(batch.plain for batch in read))
    columns = pl.concat([batch.text for batch in read]).to_dict()
    if spoilt := sorted(set(head.plain) - plain - {0}):
        rows = first + np.arange(len(starts) - 1)
        columns |= {cells.name: cells for cells in packed.text(rows, spoilt)}
    for j in plain - {0}:
        columns[str(j)] = pl.Series(str(j), packed.numbers[j])
        if empty := [batch.empty[j] for batch in read if j in batch.empty]:
            columns[str(j)] = columns[str(j)].scatter(np.concatenate(empty), None)
    return pl.DataFrame([columns[str(j)] for j in range(width)]), replace(packed, plain=plain)


class _Batch(NamedTuple):
    """What is kept of a batch besides its numbers."""

    plain: list[int]
    text: pl.DataFrame  # The first column, and those that the first batch shows not to be plain.
    empty: dict[int, np.ndarray]  # The lines with an empty cell, for each plain field with any.


def _read(packed: Packed, lines: slice, tried: Sequence[int]) -> _Batch | None:
    """Fill in the numbers of those `tried` fields that are plain in these lines."""
    if (cells := packed.cells(lines)) is None:
        return None
    written = cells[:, tried]
    plain, empty = [], {}
    for j, text, cast in zip(tried, written, written.cast(pl.Float64, strict=False), strict=True):
        if cast.null_count() > text.null_count():
            words = text.filter(cast.is_null()).drop_nulls().unique()
            if not all(word and word.lower() in MISSING for word in words):
                continue
        if np.isinf(numbers := cast.to_numpy()).any():
            continue
        packed.numbers[j, lines] = numbers
        plain.append(j)
        if text.has_nulls():
            empty[j] = lines.start + text.is_null().arg_true().to_numpy()
    dropped = set(tried if lines.start else plain) - {0}
    return _Batch(plain, cells[:, [j for j in range(cells.width) if j not in dropped]], empty)


def _line_starts(data: bytes, workers: Workers) -> np.ndarray:
    codes = np.frombuffer(data, np.uint8)
    found = workers.map(
        lambda start: start + 1 + np.flatnonzero(codes[start : start + _SCAN_BYTES] == ord("\n")),
        range(0, len(codes), _SCAN_BYTES),
    )
    return np.concatenate([[0], *found, [len(data)] * (not data.endswith(b"\n"))]).astype(np.intp)
