"""The demo job: the video job on a rendered street, scored against the truth."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from ranksplit import metrics
from ranksplit.datasets.street import StreetScene, street_scene
from ranksplit.io.images import write_image
from ranksplit.io.video_frames import Converter, Format, Stamp
from ranksplit.io.video_writer import VideoWriter
from ranksplit.jobs.common import Progress, Reporter, no_progress, write_summary
from ranksplit.jobs.video import VideoRun, separate
from ranksplit.jobs.video_activity import Step
from ranksplit.jobs.video_input import Clip
from ranksplit.jobs.video_outputs import DEFAULT_OUTPUTS, FILES
from ranksplit.support.files import PathLike, output_folder
from ranksplit.video import Settings

STREET, PICTURE = "street.mp4", "demo.png"
_OUTPUTS = [*DEFAULT_OUTPUTS, "overlay"]
# A moment at which the whole cast is in view, and one of them has stood for a while.
_PICTURED_FRAME = 84


@dataclass(frozen=True)
class DemoRun:
    """The video job's result, and its masks' scores over all pixels and for each frame."""

    video: VideoRun
    f_measure: float
    precision: float
    recall: float
    frame_scores: list[float]


def run_demo(
    output: PathLike,
    *,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = no_progress,
    report: Reporter[DemoRun] | None = None,
) -> DemoRun:
    """Render a street into a video file, separate it at the defaults, and score the masks.

    Parameters
    ----------
    output
        The folder to write into.

    Returns
    -------
    DemoRun

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     run_demo(folder).f_measure > 0.8
    True
    """
    names = [STREET, PICTURE, *(FILES[name] for name in _OUTPUTS)]
    with output_folder(output, names, overwrite=overwrite) as folder:
        scene = street_scene()
        film(scene, folder / STREET, progress)
        clip, masks = Clip(folder / STREET), []

        def watch(step: Step) -> None:
            masks.append(step.separated.mask != 0)
            if step.stamp.number == _PICTURED_FRAME:
                panels = (step.separated.frame, step.background(), step.foreground())
                picture = np.hstack([Converter(clip.form).to_rgb(panel) for panel in panels])
                write_image(folder / PICTURE, picture)

        video = separate(
            clip, folder, _OUTPUTS, Settings(), n_jobs=n_jobs, progress=progress, watch=watch
        )
        found = np.array(masks)
        scores = {
            "f_measure": metrics.f_measure(found, scene.masks),
            "precision": metrics.support_precision(found, scene.masks),
            "recall": metrics.support_recall(found, scene.masks),
        }
        frame_scores = list(map(metrics.f_measure, found, scene.masks, strict=True))
        run = DemoRun(video, frame_scores=frame_scores, **scores)
        write_summary(folder, "demo", {**scores, **video.summary, "input": STREET})
        if report:
            report(run, folder)
    return run


def film(scene: StreetScene, path: Path, progress: Progress = no_progress) -> None:
    """Write a scene as an MP4 file."""
    tick = Fraction(1, scene.fps)
    form = Format(scene.width, scene.height, rate=1 / tick, time_base=tick)
    converter = Converter(form)
    with VideoWriter(path, form) as writer:
        for number, (frame, _) in enumerate(scene):
            writer.write(converter.from_rgb(frame), Stamp(number, number * tick, tick))
            progress("Rendering the street", number + 1, len(scene))
