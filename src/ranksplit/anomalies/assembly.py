"""From the scores of the analysed columns to a result in the input's order and form."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ranksplit.anomalies.blocks import row_blocks
from ranksplit.anomalies.events import column_scores, find_events
from ranksplit.anomalies.labels import choose_threshold
from ranksplit.anomalies.normal import Scores
from ranksplit.anomalies.result import Anomalies, Event
from ranksplit.anomalies.tables import Source
from ranksplit.support.threads import Workers

if TYPE_CHECKING:
    from ranksplit.anomalies.model import AnomalyModel


@dataclass
class Scored:
    """The scores of the analysed columns in order of time, and the way back to the input."""

    source: Source
    roles: list[str]
    places: list[int]
    order: np.ndarray | None
    X: np.ndarray
    scores: Scores
    workers: Workers

    def report(self, model: "AnomalyModel", labels: Any) -> Anomalies:
        source, places = self.source, self.places
        (cells, _, expected, stretches), rows, noisy = self.scores
        back: Any = slice(None) if self.order is None else np.argsort(self.order)
        labelled = None
        if labels is not None:
            labelled = choose_threshold(rows[back], labels, ordered=model.ordered)
            model = replace(model, row_threshold=labelled.threshold * model.sensitivity)
        threshold = float(model.normal.spikes.threshold) / model.sensitivity
        row_threshold = model.row_threshold / model.sensitivity

        flags = cells > threshold
        findings = source, places, back, self.X, expected, flags
        if source.lent:
            build_cleaned = partial(_cleaned, *findings, None)
        else:
            build_cleaned = partial(_given, _cleaned(*findings, self.workers))
        row_flags, totals = rows > row_threshold, np.zeros(len(source.names))
        totals[places] = column_scores(cells, stretches, self.workers) + noisy
        where = [(place, source.names[place]) for place in places]
        flagged = cells, flags, rows, row_flags, stretches, model.ordered, where
        return Anomalies(
            row_scores=source.by_row(rows[back], "score"),
            cell_scores=source.cells(cells[back], places),
            column_scores=source.by_column(totals),
            flags=source.cells(flags[back], places),
            row_flags=source.by_row(row_flags[back], "flag"),
            expected=source.over_input(expected[back], places, None),
            build_cleaned=build_cleaned,
            build_events=partial(_input_events, self.order, *flagged),
            threshold=threshold,
            row_threshold=row_threshold,
            model=model,
            labelled=labelled,
            choices={
                "rank": len(model.normal.subspace.basis),
                "ordered": model.ordered,
                "sorted_by_time": self.order is not None,
                "period": model.period,
                "sensitivity": model.sensitivity,
                "roles": dict(zip(map(str, source.names), self.roles, strict=True)),
            },
        )


def _cleaned(
    source: Source,
    places: list[int],
    back: Any,
    X: np.ndarray,
    expected: np.ndarray,
    flags: np.ndarray,
    workers: Workers | None,
) -> Any:
    cleaned = np.empty_like(expected)

    def clean(rows: slice) -> None:
        cleaned[rows] = X[rows]
        flagged = np.flatnonzero(flags[rows])
        cleaned[rows].put(flagged, expected[rows].take(flagged))

    list((workers.map if workers else map)(clean, row_blocks(*X.shape)))
    return source.over_input(cleaned[back], places, flags[back])


def _given(value: Any) -> Any:
    return value


def _input_events(order: np.ndarray | None, *findings: Any) -> list[Event]:
    """The events, with rows counted as in the input."""
    events = find_events(*findings)
    if order is not None:
        for k, event in enumerate(events):
            rows, peak = order[event.start : event.stop].tolist(), int(order[event.peak])
            events[k] = event._replace(start=min(rows), stop=max(rows) + 1, peak=peak)
    return events
