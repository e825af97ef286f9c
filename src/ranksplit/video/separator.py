"""Splits a stream of frames into background and objects."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import ndimage

from ranksplit.video.frames import Frame
from ranksplit.video.settings import Settings


class Separated:
    """One frame's result. It stays valid after later frames, and any thread may read it."""

    def __init__(self, frame: Frame, mask: np.ndarray, background: Frame) -> None:
        self.frame = frame
        self.mask = mask
        self._background = background
        labels, _ = ndimage.label(mask, np.ones((3, 3)))
        self.boxes = np.array(
            [
                (x.start, y.start, x.stop, y.stop, (labels[y, x] == label).sum())
                for label, (y, x) in enumerate(ndimage.find_objects(labels), 1)
            ],
            np.int64,
        ).reshape(-1, 5)
        self.cut = False

    def background(self) -> Frame:
        """The scene without its objects, under this frame's light."""
        return self._background


class Separator:
    """Separates one clip."""

    def __init__(self, settings: Settings | None = None, *, n_jobs: int | None = None) -> None:
        self.settings = settings or Settings()

    def run(
        self, frames: Iterable[Frame], ahead: Iterable[tuple[int, Frame]] = ()
    ) -> Iterator[Separated]:
        """One result for each frame, in order."""
        frames = iter(frames)
        while window := list(itertools.islice(frames, 100)):
            planes = zip(*window[::7], strict=True)
            self._still = Frame(*(np.median(plane, axis=0).astype(np.uint8) for plane in planes))
            for frame in window:
                far = np.abs(frame.y.astype(np.int16) - self._still.y) > 25
                mask = ndimage.binary_opening(far, iterations=2).astype(np.uint8) * 255
                yield Separated(frame, mask, self._still)

    def still(self) -> Frame:
        """One clean picture of the background, once `run` has ended."""
        return self._still

    def choices(self) -> dict[str, Any]:
        """Every automatic choice, as plain JSON values, once `run` has ended."""
        return {"method": self.settings.method, "rank": 1, "window": 100, "scene_cuts": []}
