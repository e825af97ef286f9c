"""What the table job does with each column."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ranksplit.anomalies.roles import EPOCH, number_role, text_role
from ranksplit.io.tables import Column, Table, counted, listed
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

CARRIED = ("time", "id", "label", "text")
"""The roles of the columns that scores.csv repeats."""

_NORMAL = ["0", "false", "no", "n", "normal", "ok", "good", "benign", "inlier", "正常"]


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
