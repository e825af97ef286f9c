"""What the table job does with each column, and which numbers only stand for "missing"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ranksplit.anomalies.roles import EPOCH, number_role, text_role
from ranksplit.io.tables import Column, Table
from ranksplit.io.tables.model import counted, listed
from ranksplit.io.tables.spellings import MISSING
from ranksplit.support.errors import InputError

ROLES = {
    "analysed": "Analysed",
    "time": "Carried along as time",
    "id": "Carried along as an id",
    "label": "Carried along as labels",
    "text": "Carried along as text",
    "empty": "Left empty",
    "ignored": "Left out",
}
"""Each role, and how a message puts it."""

_NORMAL = ["0", "false", "no", "n", "normal", "ok", "good", "benign", "inlier", "正常"]

_CODE = re.compile(r"-9+(\.9+|\.25)?|-[1-9]00+|999+(\.9+)?|-3276[78]|32767|65535|-?[\d.]+e\+3\d")
# A code repeats, and lies this many interquartile ranges beyond every real value.
_FEWEST_REPEATS, _CODE_GAP = 3, 2.0
# In one column alone, a code must be this common not to be a fault worth flagging.
_LONE_SHARE = 0.05


def pick(table: Table, names: Sequence[str]) -> list[Column]:
    """The columns that an option names, each by itself or in a list with commas."""
    names = [names] if isinstance(names, str) else names
    split = [part for name in names for part in ([name] if table.find(name) else name.split(","))]
    return [table.column(part.strip()) for part in split if part.strip()]


def assign_roles(
    table: Table,
    *,
    wanted: Sequence[Column] = (),
    ignored: Sequence[Column] = (),
    time: Sequence[Column] = (),
    labels: Column | None = None,
) -> dict[str, str]:
    """The role of each column, by name. If any are `wanted`, no others are analysed."""
    measures = {column.name for column in table.measures()}
    roles = {column.name: _role(column, column.name in measures) for column in table.columns}
    if not table.dialect.header:
        # With no names to go by, labels are the one or two columns of 0 and 1 at the very end.
        binary = [c.kind == "number" and _is_binary(c.numbers) for c in table.columns]
        if 0 < sum(binary) <= min(2, len(binary) - 3) and all(binary[-sum(binary) :]):
            roles |= {column.name: "label" for column in table.columns[-sum(binary) :]}
    if wanted:
        roles = {name: "ignored" if role == "analysed" else role for name, role in roles.items()}
    for column in wanted:
        if column.kind != "empty" and not column.numbers.count():
            cell = column.text.drop_nulls()[0]
            raise InputError(
                f"{table.path}, column {column.name!r} holds no numbers (it starts with "
                f"{cell[:60]!r}), so it cannot be analysed."
            )
        roles[column.name] = "analysed"
    roles |= {column.name: "ignored" for column in ignored}
    roles |= {column.name: "time" for column in time}
    return roles | ({labels.name: "label"} if labels else {})


def _role(column: Column, measure: bool) -> str:
    if column.kind == "text":
        return text_role(column.name)
    if column.kind != "number":
        return column.kind
    numbers = column.numbers.to_numpy()
    if (
        not column.heading
        and column.numbers.is_sorted()
        and EPOCH[0] < numbers[0] < numbers[-1] < EPOCH[1]
    ):
        return "time"
    role = number_role(column.name, numbers)
    return role if measure or role == "time" else "id"


def _is_binary(numbers: pl.Series) -> bool:
    return bool(numbers.is_in([0.0, 1.0]).all())


def describe_roles(table: Table, roles: dict[str, str]) -> list[str]:
    """Sentences that say what is done with each column."""
    lines = []
    for role, phrase in ROLES.items():
        if names := [name for name, given in roles.items() if given == role]:
            lines.append(f"{phrase}: {listed(names, 20 if role == 'analysed' else 50)}.")
    for column in table.columns:
        if roles[column.name] == "text" and (count := column.numbers.count()):
            lines.append(
                f"Column {column.name!r} is mostly text, but has {counted(count, 'number')}; "
                "name it in --columns to analyse those."
            )
    return lines


def read_labels(table: Table, column: Column) -> np.ndarray:
    """1 for an anomalous row, 0 for a normal one and NaN where the label is missing."""
    if column.kind == "number":
        marks = column.numbers.to_numpy()
        known = ~np.isnan(marks)
        odd = known & ((marks < 0) | (marks != np.floor(marks)))
        labels = np.where(known, marks != 0, np.nan)
    else:
        text = column.text.str.to_lowercase().fill_null("")
        known = ~text.is_in(list(MISSING)).to_numpy()
        odd = np.zeros(len(text), bool)
        labels = np.where(known, ~text.is_in(_NORMAL).to_numpy(), np.nan)
    if known.any() and not (labels == 0).any():
        odd = known
    if odd.any():
        index = int(odd.argmax())
        raise InputError(
            f"{table.place(index, column)}: {column.text[index]!r} does not say which rows are "
            "normal; for --labels, mark normal rows 0 and anomalous ones 1."
        )
    return labels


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


def find_codes(columns: Sequence[Column]) -> list[Code]:
    """Values like -200 or 9999 that repeat far outside the range of the real ones."""
    extremes: dict[float, list[Column]] = {}
    for column in columns:
        for value in {column.numbers.min(), column.numbers.max()}:
            if isinstance(value, float) and _CODE.fullmatch(f"{value:.10g}"):
                extremes.setdefault(value, []).append(column)
    codes = []
    for value, holders in extremes.items():
        gaps = {column.name: _gap(column.numbers, value) for column in holders}
        counts = {c.name: int((c.numbers == value).sum()) for c in holders if gaps[c.name] > 0.25}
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


def apply_codes(table: Table, codes: Sequence[Code], automatic: bool) -> Table:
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
