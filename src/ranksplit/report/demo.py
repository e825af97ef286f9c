"""The report of the demo: the video report, under its scores."""

from pathlib import Path

from ranksplit.jobs.demo import STREET, DemoRun
from ranksplit.report.charts import Chart
from ranksplit.report.page import Page
from ranksplit.report.video import add_findings


def write_report(run: DemoRun, folder: Path) -> None:
    """Write report.html into `folder`."""
    page = Page("A street, separated", STREET)
    page.text(
        "This street is rendered, so its true masks are known. It is never empty, its light "
        "changes, and one person stands still for two seconds. The separation saw only the video "
        f'file, with no options: "ranksplit video {STREET}" gives the same result.'
    )
    page.facts({"F-measure": run.f_measure, "Precision": run.precision, "Recall": run.recall})
    add_findings(page, run.video)
    page.heading("Against the truth")
    scores = {"F-measure": run.frame_scores}
    frames = range(len(run.frame_scores))
    page.charts(Chart("F-measure of each frame's mask", scores, frames, "frame", wide=True))
    page.write(folder)
