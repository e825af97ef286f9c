"""Splits a clip into background and objects."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from ranksplit.support.errors import InputError
from ranksplit.video.evidence import THRESHOLD
from ranksplit.video.frames import Frame, frozen
from ranksplit.video.grid import Grid
from ranksplit.video.live import Live
from ranksplit.video.lookahead import LookAhead
from ranksplit.video.settings import Settings
from ranksplit.video.watcher import Separated, check_size, min_area


class Separator:
    """Separates one clip, in memory that does not grow with its length.

    Parameters
    ----------
    settings
        The model's options.
    n_jobs
        Threads for the solver. The rest runs on the caller's thread, leaving the others to codecs.

    Examples
    --------
    >>> import numpy as np
    >>> plain = np.full((30, 40), 128, np.uint8)
    >>> lumas = np.full((12, 60, 80), 60, np.uint8)
    >>> for t, luma in enumerate(lumas):
    ...     luma[20:40, 6 * t : 6 * t + 10] = 200
    >>> results = list(Separator().run(Frame(luma, plain, plain) for luma in lumas))
    >>> results[5].boxes.tolist()
    [[30, 20, 40, 40, 200]]
    """

    def __init__(self, settings: Settings | None = None, *, n_jobs: int | None = None) -> None:
        self.settings, self.n_jobs = settings or Settings(), n_jobs
        self._still: Separated | None = None

    def run(
        self, frames: Iterable[Frame], ahead: Iterable[tuple[int, Frame]] = ()
    ) -> Generator[Separated]:
        """Yield one result for each frame, in order.

        `ahead` may give a few of the same frames with their indices, in order, such as the key
        frames. It is read only if the clip outgrows the look-ahead buffer.
        """
        frames = iter(frames)
        first = next(frames, None)
        if first is None:
            return
        grid, settings = Grid(first.y.shape), self.settings
        if settings.region is not None:
            check_size("The region of interest", settings.region, grid)
        frames = _checked(itertools.chain([first], frames), grid)
        self._cuts: list[int] = []
        self._shaken = longest = 0
        results: Iterator[Separated]
        if settings.live:
            self._model: Live | LookAhead = Live(grid, settings)
            results = map(self._model.step, frames)
        else:
            self._model = LookAhead(grid, settings, self.n_jobs)
            results = self._model.run(frames, ahead)
        for index, result in enumerate(results):
            if result.cut:
                self._cuts.append(index)
            self._shaken += result.shaken
            age = index - (self._cuts[-1] if self._cuts else 0)
            if age >= longest:
                longest, self._still = age, result
            yield result

    def still(self) -> Frame:
        """One clean picture of the background: that of the longest scene, at its end."""
        if self._still is None:
            raise InputError("There is no background yet: separate at least one frame first.")
        return self._still.background()

    def choices(self) -> dict[str, Any]:
        """Every automatic choice of a finished run, as plain JSON values."""
        if self._still is None:
            raise InputError("Nothing has been chosen yet: separate at least one frame first.")
        model, settings, grid = self._model, self.settings, self._model.grid
        if isinstance(model, Live):
            fitted = {"method": "online", "rank": 1 + model.learned}
        else:
            fitted = {
                "method": settings.method,
                "rank": model.rank,
                "window": model.window,
                "step": model.step,
                "tiles": settings.tiles,
                "look_ahead": model.capacity,
            }
        return fitted | {
            "reduction": grid.factor,
            "threshold": settings.threshold or THRESHOLD,
            "min_area": min_area(grid, settings),
            "shaken_frames": self._shaken,
            "scene_cuts": self._cuts,
        }


def _checked(frames: Iterable[Frame], grid: Grid) -> Iterator[Frame]:
    for index, frame in enumerate(frames):
        check_size(f"Frame {index}", frame.y, grid)
        yield Frame(*map(frozen, frame))
