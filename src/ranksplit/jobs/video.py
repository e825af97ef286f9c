"""The video job: a clip in; its background, its objects and their tracks out."""

import dataclasses
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ranksplit.io.images import write_image
from ranksplit.io.video_frames import Converter, Stamp
from ranksplit.jobs.common import Progress, Reporter, no_progress
from ranksplit.jobs.staging import staged
from ranksplit.jobs.video_activity import Activity, Sample, Step
from ranksplit.jobs.video_input import Clip
from ranksplit.jobs.video_lanes import Lane
from ranksplit.jobs.video_outputs import DEFAULT_OUTPUTS, FILES, chosen_outputs, open_outputs
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike
from ranksplit.support.threads import worker_count
from ranksplit.video import Frame, Separator, Settings
from ranksplit.video.objects import Track, Tracker


@dataclass(frozen=True)
class VideoRun:
    """What the video job found. The frames themselves are in the output folder.

    Attributes
    ----------
    source
        The input.
    summary
        What summary.json records.
    still
        The background as one uint8 RGB picture.
    timeline
        Rows of time, the share of the frame that objects cover, and their number. A long clip is
        thinned to the busiest frame of each stretch.
    tracks
        The tracks that stood still longest, then those that stayed longest.
    samples
        The busiest frame of each part of the clip.
    """

    source: Path
    summary: dict[str, Any]
    still: np.ndarray
    timeline: np.ndarray
    tracks: list[Track]
    samples: list[Sample]


def run_video(
    source: PathLike,
    output: PathLike,
    *,
    write: str | Iterable[str] | None = None,
    live: bool = False,
    preview: bool = False,
    start: int = 0,
    frames: int | None = None,
    size: str | int | tuple[int, int] | None = None,
    fps: float | None = None,
    grey: bool = False,
    region: PathLike | Sequence[int] | None = None,
    threshold: float | None = None,
    min_area: int | None = None,
    keep_largest: int | None = None,
    background: PathLike | None = None,
    method: Literal["auto", "pcp", "godec"] = "auto",
    rank: int | None = None,
    sparsity: float | None = None,
    window: int | None = None,
    step: int | None = None,
    tiles: int = 1,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = no_progress,
    report: Reporter[VideoRun] | None = None,
) -> VideoRun:
    """Separate the footage of a fixed camera into its background and its objects.

    Parameters
    ----------
    source
        A video file, or a folder of frames.
    output
        The folder to write into.
    write
        Any of "background", "foreground", "objects" (these three by default), "masks", "overlay"
        and "still", or "all".
    preview
        Take the first few hundred frames at a small size, and add the overlay.
    start, frames
        The first frame, counted from 0, and the most frames to take.
    size
        Work and write at this size: (width, height), "640x360", or a width alone.
    fps
        The frame rate of a folder of frames; 25 by default.
    region
        Where to look for objects: (x, y, width, height) in the source's pixels, or an image that
        is bright there.
    min_area
        Drop objects of fewer of the source's pixels.
    background
        An image of the empty scene, to start from.
    live, grey, threshold, keep_largest, method, rank, sparsity, window, step, tiles
        See `ranksplit.video.Settings`.

    Returns
    -------
    VideoRun

    Examples
    --------
    >>> import tempfile
    >>> from PIL import Image
    >>> from ranksplit.datasets import street_scene
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for number, frame in enumerate(street_scene(20, 90, 160).frames):
    ...         Image.fromarray(frame).save(f"{folder}/{number}.png")
    ...     run = run_video(folder, f"{folder}/result", write="objects")
    >>> run.summary["frames"], run.still.shape
    (20, (90, 160, 3))
    """
    if write is None:
        write = (*DEFAULT_OUTPUTS, "overlay") if preview else DEFAULT_OUTPUTS
    outputs = chosen_outputs(write)
    settings = Settings(
        method=method,
        rank=rank,
        sparsity=sparsity,
        window=window,
        step=step,
        tiles=tiles,
        threshold=threshold,
        min_area=min_area,
        keep_largest=keep_largest,
        grey=grey,
        live=live,
    )
    clip = Clip(
        Path(source), start=start, frames=frames, size=size, fps=fps, grey=grey, preview=preview
    )
    if rank is not None and clip.length and rank > clip.length:
        raise InputError(f"A rank of {rank} is above the clip's {clip.length} frames; lower it.")
    settings = dataclasses.replace(
        settings,
        background=None if background is None else clip.picture(Path(background)),
        region=None if region is None else clip.region(region),
        min_area=None if min_area is None else clip.area(min_area),
    )
    inputs = [path for path in (source, background, region) if isinstance(path, str | Path)]
    names = [FILES[name] for name in outputs]
    with staged(
        "video", output, names, optional=list(FILES.values()), overwrite=overwrite, inputs=inputs
    ) as stage:
        run = separate(clip, stage.folder, outputs, settings, n_jobs=n_jobs, progress=progress)
        stage.write_summary(run.summary)
        if report:
            report(run, stage.folder)
        for note in run.summary["warnings"]:
            warnings.warn(note, stacklevel=2)
    return run


def separate(
    clip: Clip,
    folder: Path,
    outputs: list[str],
    settings: Settings,
    *,
    n_jobs: int | None,
    progress: Progress,
    watch: Callable[[Step], None] | None = None,
) -> VideoRun:
    """Stream a clip through the model into `folder`. `watch` sees each frame's result."""
    workers = worker_count(n_jobs)
    separator, tracker, activity = Separator(settings, n_jobs=n_jobs), Tracker(), Activity()
    stamps: deque[Stamp] = deque()

    def pictures(frames: Iterator[tuple[Stamp, Frame]]) -> Iterator[Frame]:
        for stamp, frame in frames:
            stamps.append(stamp)
            yield frame

    with (
        closing(clip.read()) as frames,
        closing(clip.glimpse()) as glimpses,
        Lane(workers > 1) as decoder,
        open_outputs(folder, outputs, clip.form, workers) as write,
        closing(separator.run(pictures(decoder.pull(frames)), glimpses)) as results,
    ):
        for separated in results:
            stamp = stamps.popleft()
            if separated.cut:
                tracker.end_all()
            step = Step(stamp, separated, tracker.update(float(stamp.time), separated.boxes))
            write(step)
            activity.add(step)
            if watch:
                watch(step)
            total = clip.length and max(clip.length, activity.frames)
            progress("Separating frames", activity.frames, total)
    still = Converter(clip.form).to_rgb(separator.still())
    if "still" in outputs:
        write_image(folder / FILES["still"], still)
    summary = {
        **clip.describe(),
        "frames": activity.frames,
        "seconds": activity.seconds,
        "outputs": [FILES[name] for name in outputs],
        "frames_with_objects": activity.active_frames,
        "foreground_share": activity.foreground_share,
        "tracks": tracker.count,
        "scene_cuts": activity.cuts,
        "live": settings.live,
        "model": separator.choices(),
        "warnings": clip.notes,
    }
    timeline, tracks = activity.timeline(), activity.notable_tracks()
    return VideoRun(clip.path, summary, still, timeline, tracks, activity.samples(clip.form))
