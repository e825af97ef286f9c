"""The table job's report: a timeline, a heat map, the ranked columns and the events."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ranksplit.io.tables import counted, listed
from ranksplit.jobs.table_outputs import TableRun
from ranksplit.report.charts import Chart
from ranksplit.report.page import Page, Picture

# These bound the page's size, whatever the table's. The CSV files have everything.
_HEAT_ROWS, _HEAT_WIDTH, _CHARTED, _LISTED, _SHADED = 40, 900, 6, 50, 200
# The heat map's colour at each multiple of the threshold.
_LEVELS = (0, 0.5, 0.999, 1, 2, 4)
_COLOURS = np.array(
    [(255, 255, 255), (250, 251, 253), (200, 215, 232), (250, 180, 90), (214, 64, 69), (90, 10, 40)]
)
_NO_DATA = (205, 205, 205)
# Rows shown either side of an event, at the least.
_MARGIN = 40
# Over more rows than this, one line would hide the other, so their difference is drawn.
_MOST_OVERLAID = 1000


def findings(run: TableRun) -> list[str]:
    """The result in a few sentences."""
    cells = len(run.flagged[0])
    lines = [
        f"Flagged {run.flagged_rows:,} of {counted(len(run.table), 'row')} and "
        f"{counted(cells, 'cell')}, in {counted(len(run.events), 'event')}."
    ]
    worst = run.columns.filter(run.columns["flagged"] > 0)["column"].head(3).to_list()
    if worst and len(run.analysed) > 1:
        lines.append(f"Most anomalous: {listed(worst)}.")
    if held := run.anomalies.labelled:
        lines.append(
            f"The labels set the row threshold to {held.threshold:.4g}. On held-out rows: "
            f"F1 {held.f1:.3f}, precision {held.precision:.3f}, recall {held.recall:.3f}. "
            f"ROC-AUC {held.roc_auc:.3f}, average precision {held.average_precision:.3f}."
        )
    if run.filled is not None:
        gaps = sum(c.numbers.null_count() for c in run.analysed if c.numbers.count())
        lines.append(f"Filled {counted(gaps, 'missing cell')} in cleaned.csv.")
    return lines


def write_report(run: TableRun, folder: Path) -> None:
    """Write report.html."""
    found, n = run.anomalies, len(run.values)
    page = Page("Anomalies in a table", run.table.path.name)
    page.facts(
        {
            "Rows": f"{len(run.table):,}",
            "Columns analysed": f"{len(run.analysed):,}",
            "Flagged rows": f"{run.flagged_rows:,}",
            "Flagged cells": f"{len(run.flagged[0]):,}",
            "Events": f"{len(run.events):,}",
        }
    )
    for line in findings(run)[1:]:
        page.text(line)
    for note in run.table.notes:
        page.notice(note)

    page.heading("Timeline" if run.timeline.ordered else "Rows")
    x_label, x_text = _axis(run, 0, n)
    # One wild value would flatten everything else. Scores under 1 are those of typical rows.
    log = bool(found.row_scores.max() > 30 * found.row_threshold > 30)
    page.charts(
        Chart(
            "Score of each row; rows above the dashed line are flagged",
            {"score": np.maximum(found.row_scores, 1) if log else found.row_scores},
            x_label=x_label,
            x_text=x_text,
            level=found.row_threshold,
            log=log,
            wide=True,
        )
    )
    page.heading("Heat map")
    page.pictures(_heat_map(run, x_text))

    page.heading("Columns, the most anomalous first")
    ranked = run.columns.head(min(len(run.analysed), _HEAT_ROWS))
    page.table(
        ["Rank", "Column", "Score", "Flagged cells", "Missing cells"],
        ranked.select("rank", "column", "score", "flagged", "missing").rows(),
    )
    for j in run.ranking[:_CHARTED]:
        if j == run.ranking[0] or found.flags[:, j].any():
            page.charts(*(_series(run, j) if run.timeline.ordered else _records(run, j)))

    page.heading("Events")
    events = run.events.head(_LISTED).drop("peak_row")
    if "start" in events.columns:
        events = events.drop("last_row")
    if len(events):
        page.table([name.replace("_", " ").capitalize() for name in events.columns], events.rows())
    page.text(
        f"events.csv has all {len(run.events):,}. Value and expected are at each event's peak."
        if len(events)
        else "No cell stands out."
    )
    page.heading("What was done with each column")
    for note in run.notes:
        page.text(note)
    page.write(folder)


def _axis(run: TableRun, start: int, stop: int) -> tuple[str, Callable[[float], str]]:
    """The name of the x axis for these places in the series, and the label of a place from 1."""
    timeline = run.timeline

    def row(x: float) -> np.ndarray:
        return timeline.rows(np.clip([round(x) - 1], 0, len(run.values) - 1))

    if (seconds := timeline.seconds) is None or not timeline.ordered:
        return "row", lambda x: f"{row(x)[0] + 1:,}"
    hours = abs(seconds[row(stop)[0]] - seconds[row(start + 1)[0]]) / 3600
    shown = slice(11, 19) if hours < 6 else slice(5, 16) if hours < 240 else slice(0, 10)

    def label(x: float) -> str:
        moment = seconds[row(x)[0]]
        return (
            str(np.datetime64(int(moment), "s")).replace("T", " ")[shown]
            if moment == moment
            else ""
        )

    zoned = timeline.stamps(row(1)).str.contains(r":\d\d(\.\d+)? ?[+-]\d\d").any()
    return "time (UTC)" if zoned else "time", label


def _heat_map(run: TableRun, x_text: Callable[[float], str]) -> Picture:
    found, n = run.anomalies, len(run.values)
    shown = run.ranking[:_HEAT_ROWS]
    starts = np.linspace(0, n, min(n, _HEAT_WIDTH), endpoint=False).astype(int)
    # Each pixel shows the highest score among its rows, so that no spike is averaged away.
    stretches = [slice(a, b) for a, b in zip(starts, [*starts[1:], n], strict=True)]
    heat = np.array([found.cell_scores[rows].max(axis=0)[shown] for rows in stretches]).T
    pixels = np.dstack([np.interp(heat / found.threshold, _LEVELS, c) for c in _COLOURS.T])
    for k, i in np.argwhere(heat == 0):
        if np.isnan(run.values[stretches[i], shown[k]]).all():
            pixels[k, i] = _NO_DATA
    names = [run.analysed[j].name for j in shown]
    caption = "Orange to dark red: flagged, from the threshold to four times it. Grey: missing."
    if len(shown) < len(run.analysed):
        caption = f"The {len(shown)} most anomalous of {len(run.analysed):,} columns. {caption}"
    ticks = [x_text(x) for x in np.linspace(1, n, 5)]
    return Picture(pixels.astype(np.uint8), caption, rows=names, ticks=ticks)


def _series(run: TableRun, j: int) -> list[Chart]:
    """A sensor's whole record, and a close look at its worst event."""
    name, n = run.analysed[j].name, len(run.values)
    observed, expected = run.values[:, j], run.anomalies.expected[:, j]
    events = [event for event in run.anomalies.events if j in event.columns]
    events = ([event for event in events if event.kind != "whole row"] or events)[:_SHADED]

    def chart(title: str, lines: dict[str, np.ndarray], start: int, stop: int) -> Chart:
        x_label, x_text = _axis(run, start, stop)
        inside = [event for event in events if start < event.stop and event.start < stop]
        return Chart(
            title,
            {label: values[start:stop] for label, values in lines.items()},
            x=np.arange(start, stop) + 1,
            x_label=x_label,
            x_text=x_text,
            spans=[(event.start + 0.5, event.stop + 0.5) for event in inside],
            wide=not events,
        )

    both = {"observed": observed, "expected": expected}
    if not events:
        return [chart(name, both, 0, n)]
    worst = events[0]
    margin = max(_MARGIN, (worst.stop - worst.start) // 2)
    around = max(0, worst.start - margin), min(n, worst.stop + margin)
    close = chart(f"{name}: its worst event ({worst.kind})", both, *around)
    if n <= _MOST_OVERLAID:
        return [chart(name, both, 0, n), close]
    return [chart(f"{name}: observed minus expected", {"": observed - expected}, 0, n), close]


def _records(run: TableRun, j: int) -> list[Chart]:
    """Records have no order, so they are sorted by what was expected of them."""
    expected = run.anomalies.expected[:, j]
    order = np.argsort(expected)
    lines = {"observed": run.values[:, j][order], "expected": expected[order]}
    return [Chart(run.analysed[j].name, lines, x_label="rows, by expected value", wide=True)]
