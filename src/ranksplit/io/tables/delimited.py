"""A text file cut into cells."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ranksplit.io.tables.layout import HEAD_ROWS, Rows, Top, find_top, is_blank, row_text
from ranksplit.io.tables.model import Dialect
from ranksplit.io.tables.options import ReadOptions
from ranksplit.io.tables.packing import Packed, pack, split_cells
from ranksplit.io.tables.spellings import looks_like
from ranksplit.support.errors import InputError

# In order of preference: a comma may be a decimal mark, and a space is part of many cells.
_SEPARATORS = ("\t", ";", "|", "::", ",", " ")
# Stands in for a separator that Polars cannot take: ASCII's own unit separator.
_STAND_IN = "\x1f"
# The top of a very wide file is judged from fewer rows.
_HEAD_BYTES, _FEWEST_HEAD_ROWS = 1 << 20, 12


@dataclass(frozen=True)
class Grid:
    """The cells of a file from its first data row on.

    `short` is the index of the first row of numbers that has fewer fields than the rest, if any.
    """

    cells: pl.DataFrame
    top: Top
    dialect: Dialect
    short: int | None = None
    packed: Packed | None = None


def read_delimited(path: Path, data: bytes, options: ReadOptions, compact: bool) -> Grid:
    """Cut the bytes of a CSV, TSV or similar file into cells: text, unless they are `compact`."""
    data, encoding, newline = _as_utf8(path, data, options.encoding)
    lines = _head(data, options.skip_rows or 0)
    separator = options.separator
    if hint := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0] if lines else "", re.I):
        separator, lines[0] = separator or hint[1], "\n"
    separator = separator or _find_separator(path, lines[options.skip_rows or 0 :], options)

    mark = _one_byte(separator)
    if mark != separator:
        data = _with_stand_in(data.decode(), separator).encode()
    rows, ends = _split(lines, separator)
    top = find_top(rows, options)
    body = [row for row in rows[top.start :] if any(row)]
    if not body:
        raise InputError(f"{path} has no data rows.")
    usual = Counter(map(len, body)).most_common(1)[0][0]
    named_rows = len({row[0] for row in body if row[-1]}) == len(body) and separator != ","
    if top.headings and len(top.headings) == usual - 1 and named_rows:
        top.headings.insert(0, "")  # R's write.table puts no heading above its row names.
    width = len(top.headings) if top.headings else usual
    # A separator at the end of every row makes one more, empty field.
    spare = max(len(row) for row in body if not any(row[width:]) or row is body[0]) - width
    skipped = ends[top.start - 1] if top.start else 0

    # After a semicolon, 1.234 may be a whole number, and only the cells' text can tell.
    compact = compact and separator != ";" and options.decimal != ","

    def parse(data: bytes, width: int, skipped: int) -> tuple[pl.DataFrame | None, Packed | None]:
        packed = pack(data, mark, width, skipped, top.start + 1) if compact else None
        return packed or (split_cells(data, mark, width, skipped), None)

    cells = packed = None
    if b'"' not in data or f'{mark} "'.encode() not in data:
        cells, packed = parse(data, width + max(spare, 0), skipped)
    if cells is None or not all(map(is_blank, cells[:, width:])):
        data, skipped = _mended(path, data, mark, width, skipped, top.start), 0
        cells, packed = parse(data, width, 0)
    if cells is None:
        raise InputError(f"{path} cannot be split into fields; check its quotes and --separator.")
    cells = cells[:, :width]
    dialect = Dialect("csv", encoding, separator, ".", newline, top.headings is not None)
    short = _first_short(data, mark, skipped, cells, min(usual, width))
    return Grid(cells, top, dialect, short, packed)


def _as_utf8(path: Path, data: bytes, encoding: str) -> tuple[bytes, str, str]:
    """The text as UTF-8 with no lone carriage returns, its own encoding, and its line end."""
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        encoding = codecs.lookup(encoding).name
        if encoding == "utf-8" and data.startswith(codecs.BOM_UTF8):
            encoding = "utf-8-sig"
        if encoding != "utf-8" or not data.isascii():
            data = data.decode(encoding).encode()
    except LookupError:
        raise InputError(f"--encoding {encoding} is no text encoding; try cp1252.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig').upper()} text (line {line}); name its "
            "encoding with --encoding, such as cp1252, gbk or utf-16."
        ) from None
    except OSError, EOFError, zlib.error:
        raise InputError(f"{path} is a damaged gzip file.") from None
    if b"\0" in data[:16]:
        raise InputError(
            f"{path} is not a CSV, Excel or Parquet file; if it is text, name its encoding with "
            "--encoding, such as utf-16-le."
        )
    if b"\r" not in data:
        return data, encoding, "\n"
    newline = "\r\n" if b"\r\n" in data else "\r"
    if data.count(b"\r") != data.count(b"\r\n"):
        data = re.sub(rb"\r*\n|\r", b"\n", data)
    return data, encoding, newline


def _head(data: bytes, skip: int = 0) -> list[str]:
    lines: list[str] = []
    stream = io.BytesIO(data)
    for line in itertools.islice(stream, skip + HEAD_ROWS):
        lines.append(line.decode())
        if stream.tell() > _HEAD_BYTES and len(lines) >= skip + _FEWEST_HEAD_ROWS:
            break
    return lines


def _one_byte(separator: str) -> str:
    return separator if len(separator.encode()) == 1 and separator != " " else _STAND_IN


def _with_stand_in(text: str, separator: str) -> str:
    if separator != " ":
        return text.replace(separator, _STAND_IN)
    text = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text)
    if '"' not in text:
        return re.sub(r"[ \t]+", _STAND_IN, text)
    return re.sub(r'("[^"\n]*")|[ \t]+', lambda found: found[1] or _STAND_IN, text)


def _split(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """Trimmed fields, and the number of lines read after each row."""
    mark = _one_byte(separator)
    if mark != separator:
        lines = [_with_stand_in(line, separator) for line in lines]
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
    except csv.Error:
        pass  # A field too long for the csv module: this is not the separator, or Polars reads it.
    return rows, ends


def _find_separator(path: Path, lines: list[str], options: ReadOptions) -> str:
    """The separator that cuts most rows into several fields, and leaves the most text as values.

    Characters are counted, not cells: cutting "a;b;3,5" at its comma leaves a value too, but a
    shorter one.
    """
    lines = [line for line in lines if line.strip()]
    later = [line[:2000] for line in lines[len(lines) // 2 :][-20:]]
    best, best_merit = ";" if options.decimal == "," else ",", -1.0
    for separator in _SEPARATORS:
        rows = [row for row in _split(later, separator)[0] if any(row)]
        cut = [row for row in rows if len(row) > 1]
        if 2 * len(cut) <= len(rows) or (separator == " " and best_merit > 0):
            continue
        values = [cell for row in cut for cell in row[:30] if looks_like(cell) != "word"]
        merit = sum(map(len, values)) / len(rows)
        if merit > best_merit:
            best, best_merit = separator, merit
    pairs = [bool(re.fullmatch(r"-?[\d.]+(,\d+)?\s*", line)) for line in lines]
    if best == "," and lines and all(pairs[1:]) and (pairs[0] or "," not in lines[0]):
        ragged = len({"," in line for line in lines}) == 2
        if options.decimal == ",":
            return ";"
        if ragged and options.decimal is None:
            raise InputError(
                f"{path} may be one column with decimal commas, or two columns; pass "
                "--decimal ',' for one or --separator ',' for two."
            )
    return best


def _mended(path: Path, data: bytes, separator: str, width: int, skipped: int, start: int) -> bytes:
    """The rows quoted strictly. The csv module is slower than Polars, but takes 5" for text."""
    lines = itertools.islice(io.StringIO(data.decode(), newline="\n"), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    mended = io.StringIO()
    writer = csv.writer(mended, delimiter=separator, lineterminator="\n")
    number = start
    try:
        for number, row in enumerate(reader, start + 1):
            if any(cell.strip() for cell in row[width:]) and not row[0].startswith("# "):
                raise InputError(
                    f"{path}, row {number} has {len(row)} fields, but the table has {width} "
                    "columns; put quotes around cells that hold the separator, or set --separator "
                    "or --skip-rows."
                )
            writer.writerow(row[:width])
    except csv.Error:
        raise InputError(
            f'{path}, row {number + 1} has a quote (") that is not closed at the end of its field; '
            "close it or remove it."
        ) from None
    return mended.getvalue().encode()


def _first_short(
    data: bytes, separator: str, skipped: int, cells: pl.DataFrame, width: int
) -> int | None:
    """Polars pads a short row with nulls, so rows that end in one are counted again."""
    if width < 2 or not (last := cells.to_series(width - 1)).has_nulls():
        return None
    lines = pl.read_csv(
        data,
        has_header=False,
        separator="\0",
        quote_char=None,
        skip_lines=skipped,
        schema={"line": pl.String},
        truncate_ragged_lines=True,
        extra_columns="ignore",
    ).to_series()
    if len(lines) != len(cells):
        return None
    suspects = last.is_null().arg_true()
    fields = lines.gather(suspects).str.count_matches(separator, literal=True) + 1
    for i in suspects.filter(fields < width):
        if any(looks_like(cell) == "number" for cell in row_text(cells.get_columns(), i)):
            return int(i)
    return None
