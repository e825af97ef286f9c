"""What `find_anomalies` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ranksplit.anomalies.labels import LabelledThreshold

if TYPE_CHECKING:
    from ranksplit.anomalies.model import AnomalyModel


class Event(NamedTuple):
    """Neighbouring flags, merged. `pandas.DataFrame(events)` makes a table of them.

    Attributes
    ----------
    kind : {"spike", "stuck", "drift", "whole row"}
    start, stop : int
        The event covers `table[start:stop]`, by position.
    columns, names : tuple
        The position and name of its column, or of a whole row's leading columns.
    peak : int
        The row with the highest score.
    score : float
    """

    kind: str
    start: int
    stop: int
    columns: tuple[int, ...]
    names: tuple[Any, ...]
    peak: int
    score: float


class Stretch(NamedTuple):
    """Rows `start` to `stop - 1` of one column, scored as a whole."""

    kind: str
    column: int
    start: int
    stop: int
    score: float
    ramp: bool = False


@dataclass(frozen=True, repr=False, eq=False)
class Anomalies:
    """Scores, flags and repairs, in the input's order and shape and with its labels.

    Higher scores are more anomalous. A column that is carried along scores 0 and is unchanged.

    Attributes
    ----------
    row_scores : (n_rows,)
        In robust deviations from the typical row, so about half are negative.
    cell_scores : (n_rows, n_columns)
        In robust deviations from the expected value; 0 where a value is missing.
    column_scores : (n_columns,)
        The evidence of faults, summed down each column.
    flags, row_flags
        `cell_scores > threshold` and `row_scores > row_threshold`.
    expected : (n_rows, n_columns)
        What the other cells predict for each cell, missing ones included, in the input's units.
    cleaned : (n_rows, n_columns)
        The input, with `expected` in the flagged cells.
    events : list of Event
        Highest score first. Merged when first asked for, since there can be millions.
    threshold, row_threshold : float
    model : AnomalyModel
        Scores later rows, and can be saved.
    labelled : LabelledThreshold or None
        Held-out figures, if labels were given.
    choices : dict
        Every automatic choice, the role of each column among them.
    """

    row_scores: Any
    cell_scores: Any
    column_scores: Any
    flags: Any
    row_flags: Any
    expected: Any
    threshold: float
    row_threshold: float
    model: "AnomalyModel"
    labelled: LabelledThreshold | None
    choices: dict[str, Any]
    build_cleaned: Callable[[], Any]
    build_events: Callable[[], list[Event]]

    @cached_property
    def cleaned(self) -> Any:
        return self.build_cleaned()

    @cached_property
    def events(self) -> list[Event]:
        return self.build_events()

    def __repr__(self) -> str:
        flagged = f"{int(self.row_flags.sum())} of {len(self.row_flags)} rows flagged"
        return f"<Anomalies: {flagged}, rank {self.choices['rank']}>"
