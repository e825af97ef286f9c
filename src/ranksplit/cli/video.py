"""`ranksplit video`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from ranksplit.cli.common import DEFAULTS, Common, tell

_CLIP = Parameter(group=Group.create_ordered("The clip"))
_OBJECTS = Parameter(group=Group.create_ordered("Objects"))
_MODEL = Parameter(group=Group.create_ordered("The background model"))


def video(
    source: Path,
    /,
    *,
    write: list[str] | None = None,
    live: bool = False,
    preview: bool = False,
    start: Annotated[int, _CLIP] = 0,
    frames: Annotated[int | None, _CLIP] = None,
    size: Annotated[str | None, _CLIP] = None,
    fps: Annotated[float | None, _CLIP] = None,
    grey: Annotated[bool, _CLIP, Parameter(alias="--gray")] = False,
    region: Annotated[str | None, _OBJECTS, Parameter(alias="--roi")] = None,
    threshold: Annotated[float | None, _OBJECTS] = None,
    min_area: Annotated[int | None, _OBJECTS] = None,
    keep_largest: Annotated[int | None, _OBJECTS] = None,
    background: Annotated[Path | None, _MODEL] = None,
    method: Annotated[Literal["auto", "pcp", "godec"], _MODEL] = "auto",
    rank: Annotated[int | None, _MODEL] = None,
    sparsity: Annotated[float | None, _MODEL] = None,
    window: Annotated[int | None, _MODEL] = None,
    step: Annotated[int | None, _MODEL] = None,
    tiles: Annotated[int, _MODEL] = 1,
    common: Common = DEFAULTS,
) -> None:
    """Separate a fixed camera's footage into its background and its objects.

    Parameters
    ----------
    source
        A video file, or a folder of frames.
    write
        What to write, with commas between: background, foreground, objects (these three by
        default), masks, overlay, still, or all.
    live
        Never look ahead, as if the frames came from a camera.
    preview
        A quick look: the first 300 frames, at most 480 pixels a side, with the overlay.
    start
        The first frame, counted from 0.
    frames
        The most frames to take.
    size
        Work and write at this size, such as 640x360, or 640 for that width.
    fps
        The frame rate of a folder of frames; 25 by default.
    grey
        Drop the colour.
    region
        Look for objects only here: X,Y,WIDTH,HEIGHT in the source's pixels, or an image that is
        bright there.
    threshold
        How far from the background a pixel must be, in units of its own noise.
    min_area
        Drop objects of fewer of the source's pixels.
    keep_largest
        Keep only this many objects in each frame.
    background
        An image of the empty scene, to start from.
    method
        The solver that splits each window of frames.
    rank
        The number of background images that are mixed to explain a frame.
    sparsity
        For godec, the share of pixels that is foreground.
    window
        Frames that one fit covers.
    step
        Frames from one fit to the next. Overlaps are blended.
    tiles
        Fit this many tiles along each side separately, for light that varies by region.
    """
    from ranksplit.jobs.video import run_video
    from ranksplit.report.video import write_report

    with common.job("video") as shared:
        run = run_video(
            source,
            write=write,
            live=live,
            preview=preview,
            start=start,
            frames=frames,
            size=size,
            fps=fps,
            grey=grey,
            region=region,
            threshold=threshold,
            min_area=min_area,
            keep_largest=keep_largest,
            background=background,
            method=method,
            rank=rank,
            sparsity=sparsity,
            window=window,
            step=step,
            tiles=tiles,
            report=write_report,
            **shared,
        )
    found = run.summary
    tell(
        f"Objects are in {found['frames_with_objects']} of {found['frames']} frames "
        f"(tracks: {found['tracks']})."
    )
