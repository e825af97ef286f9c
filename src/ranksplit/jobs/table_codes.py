"""Numbers like -200 that only stand for "missing": finding them, and keeping them with a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ranksplit.anomalies import AnomalyModel
from ranksplit.io.tables import Column, ReadOptions, Table, counted, listed

_CODE = re.compile(r"-9+(\.9+|\.25)?|-[1-9]00+|999+(\.9+)?|-3276[78]|32767|65535|-?[\d.]+e\+3\d")
# A code repeats, and lies this many interquartile ranges beyond every real value.
_FEWEST_REPEATS, _CODE_GAP = 3, 2.0
# In one column alone, a code must be this common not to be a fault worth flagging.
_LONE_SHARE = 0.05
# Once a code is proved, it counts in any column whose real values stay this far from it.
_LEAST_GAP = 0.25
_NO_CODES = "none"


@dataclass(frozen=True)
class Code:
    """A number that seems to stand for "missing", and whether that is beyond doubt."""

    value: float
    columns: list[str]
    cells: int
    certain: bool

    @property
    def text(self) -> str:
        return f"{self.value:.10g}"


def recall_codes(model: AnomalyModel, reading: ReadOptions) -> tuple[AnomalyModel, ReadOptions]:
    """Read with the codes that the model's own file was given, unless `--missing none` says no."""
    if any(str(code).lower() == _NO_CODES for code in reading.missing):
        return replace(model, missing={}), reading
    given = [code for code, columns in model.missing.items() if columns is None]
    return model, replace(reading, missing=list(dict.fromkeys([*given, *reading.missing])))


def settle_codes(
    table: Table, names: Sequence[str], reading: ReadOptions, model: AnomalyModel | None
) -> tuple[Table, list[Code]]:
    """The table without the codes that the model knows or the named columns prove; the latter."""
    columns, notes = {column.name: column for column in table.columns}, list(table.notes)
    for code, places in model.missing.items() if model else ():
        for place in places or ():
            columns[names[place]] = columns[names[place]].without([float(code)])
        if code.lower() != _NO_CODES:
            notes.append(
                f"Read {code} as a missing-value code, as when the model was fitted; if it is a "
                "real value, pass --missing none."
            )
    table = replace(table, columns=list(columns.values()), notes=notes)
    codes = _find_codes([columns[name] for name in names])
    return _apply_codes(table, codes, automatic=not reading.missing), codes


def remembered(
    model: AnomalyModel, analysed: Sequence[Column], codes: Sequence[Code], reading: ReadOptions
) -> dict[str, list[int] | None]:
    """The codes that this run read as missing, as `AnomalyModel.missing` holds them.

    A code that was found, not given, also counts in columns that lacked it, unless it lies among
    their real values.
    """
    if reading.missing:
        return model.missing | dict.fromkeys(map(str, reading.missing))
    return model.missing | {
        repr(code.value).removesuffix(".0"): [
            place
            for place, column in enumerate(analysed)
            if not ((column.numbers <= code.value).any() and (column.numbers >= code.value).any())
        ]
        for code in codes
        if code.certain
    }


def _find_codes(columns: Sequence[Column]) -> list[Code]:
    """Values like -200 or 9999 that repeat far outside the range of the real ones."""
    extremes: dict[float, list[Column]] = {}
    for column in columns:
        for value in {column.numbers.min(), column.numbers.max()}:
            if isinstance(value, float) and _CODE.fullmatch(f"{value:.10g}"):
                extremes.setdefault(value, []).append(column)
    codes = []
    for value, holders in extremes.items():
        gaps = {column.name: _gap(column.numbers, value) for column in holders}
        counts = {
            c.name: int((c.numbers == value).sum()) for c in holders if gaps[c.name] > _LEAST_GAP
        }
        clear = [n for name, n in counts.items() if n >= _FEWEST_REPEATS and gaps[name] > _CODE_GAP]
        if clear:
            certain = len(clear) > 1 or clear[0] >= _LONE_SHARE * len(holders[0].numbers)
            codes.append(Code(value, list(counts), sum(counts.values()), certain))
    return codes


def _gap(numbers: pl.Series, value: float) -> float:
    """The distance from `value` to the other numbers, in their interquartile ranges."""
    rest = numbers.filter(numbers != value).to_numpy()
    if not len(rest):
        return 1.0  # A dead sensor: no evidence for a code, but it shares one that others prove.
    low, high = np.percentile(rest[:: len(rest) // 10_000 + 1], [25, 75])
    spread = high - low or np.ptp(rest)
    return float(np.abs(rest - value).min() / spread) if spread else 0.0


def _apply_codes(table: Table, codes: Sequence[Code], automatic: bool) -> Table:
    """The table with a note on each code, and without the certain ones if `automatic`."""
    columns, notes = {column.name: column for column in table.columns}, list(table.notes)
    for code in codes:
        where = f"{counted(code.cells, 'cell')} of {listed(code.columns, 3)}"
        if not (automatic and code.certain):
            notes.append(
                f"{code.text} looks like a missing-value code ({where}); if it is one, pass "
                f"--missing {code.text}."
            )
            continue
        notes.append(
            f"Read {code.text} as a missing-value code ({where}), as --missing {code.text} would; "
            "if it is a real value, pass --missing none."
        )
        for name in code.columns:
            columns[name] = columns[name].without([code.value])
    return replace(table, columns=list(columns.values()), notes=notes)
