"""The background models: their masks against the truth, and `apply` beside OpenCV's MOG2."""

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row

SPEED_CLIPS = ("highway", "traffic", "canoe")  # Busy, shaken, and rippling.


def f_measure(masks: Iterable[np.ndarray], truth: Path) -> float:
    """The F-measure of a clip's masks, pooled over its scored pixels."""
    with np.load(truth) as file:
        known = dict(zip(file["frames"].tolist(), file["masks"], strict=True))
    hits = total = 0
    for index, mask in enumerate(masks):
        if index in known:
            objects, found = known[index] == 255, (mask > 0) & (known[index] != 128)
            hits += np.count_nonzero(found & objects)
            total += np.count_nonzero(found) + np.count_nonzero(objects)
    return 2 * hits / total


def _pictures(path: Path, start: int = 0, stop: int | None = None, **size: int) -> Iterator[Any]:
    import av

    with av.open(path) as container:
        for frame in itertools.islice(container.decode(video=0), start, stop):
            yield frame.to_ndarray(format="bgr24", **size)


def _masks(pictures: Iterable[np.ndarray], live: bool) -> Iterator[np.ndarray]:
    from ranksplit.video import BackgroundSubtractor, Separator
    from ranksplit.video.frames import from_image

    if live:
        return map(BackgroundSubtractor().apply, pictures)
    return (result.mask for result in Separator().run(map(from_image, pictures)))


def quality(data: Path) -> Iterator[Row]:
    for name, live, target in (("look-ahead", False, 0.82), ("BackgroundSubtractor", True, 0.75)):
        scores = []
        for clip in sorted((data / "video").glob("*.mp4")):
            scores.append(f_measure(_masks(_pictures(clip), live), clip.with_suffix(".truth.npz")))
            yield Row(f"{name}: F-measure on {clip.stem}", f"{scores[-1]:.3f}")
        mean = float(np.mean(scores))
        yield Row(f"{name}: mean F-measure", f"{mean:.3f}", f"at least {target}", mean >= target)


def light(data: Path) -> Iterator[Row]:
    for clip, (name, live) in itertools.product(
        ("office", "canoe"), (("look-ahead", False), ("BackgroundSubtractor", True))
    ):
        pictures = _pictures(data / "video" / f"{clip}.mp4", 0, 200)
        dimmed = (picture >> (index >= 100) for index, picture in enumerate(pictures))
        worst = max(np.mean(mask > 0) for mask in _masks(dimmed, live))
        what = f"{name}: most of a frame flagged when the light halves in the empty {clip}"
        yield Row(what, f"{worst:.2%}", "under 2%", bool(worst < 0.02))


def _seconds(subtractor: Any, pictures: list[np.ndarray]) -> float:
    began = time.perf_counter()
    for picture in pictures:
        subtractor.apply(picture)
    return (time.perf_counter() - began) / len(pictures)


def speed(data: Path) -> Iterator[Row]:
    import cv2

    from ranksplit.video import BackgroundSubtractor

    for clip, (width, height, count, target) in itertools.product(
        SPEED_CLIPS, ((320, 240, 280, 1), (1920, 1080, 100, 2))
    ):
        path = data / "video" / f"{clip}.mp4"
        pictures = list(_pictures(path, 880, 880 + count, width=width, height=height))
        makers = (BackgroundSubtractor, cv2.createBackgroundSubtractorMOG2)
        ours, theirs = np.min([[_seconds(m(), pictures) for m in makers] for _ in range(2)], axis=0)
        yield Row(
            f"apply on {clip} at {width} x {height}, frame rate against MOG2",
            f"{theirs / ours:.2f}x ({1 / ours:.0f} against {1 / theirs:.0f} frames a second)",
            f"at least {target}x",
            bool(theirs >= target * ours),
        )


SUITES = {"video-quality": quality, "video-light": light, "video-apply": speed}
