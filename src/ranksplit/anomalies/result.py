"""What `find_anomalies` returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Event(NamedTuple):
    """Neighbouring flags, merged. `pandas.DataFrame(events)` makes a table of them."""

    kind: str
    start: int
    stop: int
    columns: tuple[int, ...]
    names: tuple[Any, ...]
    peak: int
    score: float


@dataclass(frozen=True)
class Anomalies:
    """Scores, flags and repairs, all in the input's order and shape."""

    row_scores: Any
    cell_scores: Any
    column_scores: Any
    flags: Any
    row_flags: Any
    expected: Any
    cleaned: Any
    events: list[Event]
    threshold: float
    row_threshold: float
    model: Any
    labelled: Any = None
    choices: dict[str, Any] = field(default_factory=dict)
