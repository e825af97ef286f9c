"""The report of the video job."""

from pathlib import Path

from ranksplit.jobs.video import VideoRun
from ranksplit.report.charts import Chart
from ranksplit.report.page import Page, Picture


def write_report(run: VideoRun, folder: Path) -> None:
    """Write report.html into `folder`."""
    page = Page("Background and objects", str(run.source))
    add_findings(page, run)
    page.write(folder)


def add_findings(page: Page, run: VideoRun) -> None:
    """Add the headline figures, the activity timeline, sample frames and the notable tracks."""
    summary = run.summary
    for note in summary["warnings"]:
        page.notice(note)
    page.facts(
        {
            "Frames": summary["frames"],
            "Length": _clock(summary["seconds"]),
            "Size": f"{summary['width']} x {summary['height']}",
            "Frames with objects": f"{summary['frames_with_objects'] / summary['frames']:.0%}",
            "Mean area covered": f"{summary['foreground_share']:.1%}",
            "Tracks": summary["tracks"],
            "Scene cuts": summary["scene_cuts"],
        }
    )
    page.heading("Activity")
    times, shares, counts = run.timeline.T
    for title, values in (("Area covered, %", 100 * shares), ("Objects in view", counts)):
        chart = Chart(title, {title: values}, times, "time", wide=True, level=0, x_text=_clock)
        page.charts(chart)
    page.heading("The busiest moments")
    for sample in run.samples:
        page.pictures(
            Picture(sample.overlay, f"Frame {sample.number}, at {_clock(sample.time)}", photo=True),
            Picture(sample.background, "Its background", photo=True),
            Picture(sample.foreground, "Its objects", photo=True),
        )
    if run.tracks:
        page.heading("Who stood still, or stayed longest")
        page.table(
            ("Track", "From", "To", "Longest still, s", "Frames", "Largest area, pixels"),
            (
                (
                    track.number,
                    _clock(track.first_seen),
                    _clock(track.last_seen),
                    round(track.longest_still, 1),
                    track.frames,
                    track.largest_area,
                )
                for track in run.tracks
            ),
        )
    page.heading("The empty scene")
    page.pictures(Picture(run.still, "--write still saves it at full size.", photo=True))


def _clock(seconds: float) -> str:
    """Such as 0:07.25 or 1:02:03."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours, minutes = divmod(minutes, 60)
    text = f"{hours}:{minutes:02d}" if hours else str(minutes)
    return f"{text}:{hundredths / 100:05.2f}".rstrip("0").rstrip(".")
