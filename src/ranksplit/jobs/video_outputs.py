"""The files that the video job can write."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from ranksplit.io.images import write_mask
from ranksplit.io.video_frames import Format
from ranksplit.io.video_writer import VideoWriter
from ranksplit.jobs.video_activity import Step
from ranksplit.jobs.video_lanes import Lane
from ranksplit.support.errors import InputError
from ranksplit.video import Frame

FILES = {
    "background": "background.mp4",
    "foreground": "foreground.mp4",
    "objects": "objects.csv",
    "masks": "masks",
    "overlay": "overlay.mp4",
    "still": "background.png",
}
DEFAULT_OUTPUTS = ("background", "foreground", "objects")
COLUMNS = ("frame", "time", "track", "x", "y", "width", "height", "area", "still_seconds")

# Each of x264's threads holds frames of its own, and the model cannot feed more than these.
_MOST_ENCODER_THREADS = 4

_VIDEOS = {"background": Step.background, "foreground": Step.foreground, "overlay": Step.overlay}


def chosen_outputs(write: str | Iterable[str]) -> list[str]:
    """Output names from a list or from text with commas, in the order of `FILES`."""
    text = write if isinstance(write, str) else ",".join(write)
    names = set(text.lower().replace(",", " ").split())
    if unknown := names - {*FILES, "all"}:
        raise InputError(
            f"There is no output called {min(unknown)!r}; choose from {', '.join(FILES)} or all."
        )
    return [name for name in FILES if name in names or "all" in names]


@contextmanager
def open_outputs(
    folder: Path, names: list[str], form: Format, workers: int
) -> Iterator[Callable[[Step], None]]:
    """Yield a function that adds a frame to the outputs. Each encoder has a thread of its own."""
    # Encoders share the cores with each other, the decoder and the model.
    threads = min(max(workers // 2, 1), _MOST_ENCODER_THREADS)
    sinks: list[Callable[[Step], None]] = []
    encoders: list[tuple[Lane, VideoWriter]] = []
    with ExitStack() as stack:
        for name in names:
            path = folder / FILES[name]
            if name in _VIDEOS:
                writer = VideoWriter(path, form, threads=threads, calm=name != "overlay")
                stack.enter_context(writer)
                # Entered after its writer, so that the thread ends before the file is closed.
                lane = stack.enter_context(Lane(workers > 1))
                sinks.append(functools.partial(lane.push, _write_frame, writer, _VIDEOS[name]))
                encoders.append((lane, writer))
            elif name == "masks":
                path.mkdir()
                lane = stack.enter_context(Lane(workers > 1))
                sinks.append(functools.partial(lane.push, _write_mask, path))
            elif name == "objects":
                table = stack.enter_context(path.open("w", newline="", encoding="utf-8"))
                table.write(",".join(COLUMNS) + "\n")
                sinks.append(functools.partial(_write_objects, table))

        def add(step: Step) -> None:
            for sink in sinks:
                sink(step)

        yield add
        for lane, writer in encoders:
            lane.push(writer.flush)


def _write_objects(table: TextIO, step: Step) -> None:
    when = f"{step.stamp.number},{float(step.stamp.time):.3f}"
    for track, (x, y, right, bottom, area) in zip(
        step.tracks, step.separated.boxes.tolist(), strict=True
    ):
        box = f"{x},{y},{right - x},{bottom - y}"
        table.write(f"{when},{track.number},{box},{area},{track.still:.2f}\n")


def _write_mask(folder: Path, step: Step) -> None:
    write_mask(folder / f"{step.stamp.number:06d}.png", step.separated.mask)


def _write_frame(writer: VideoWriter, draw: Callable[[Step], Frame], step: Step) -> None:
    writer.write(draw(step), step.stamp)
