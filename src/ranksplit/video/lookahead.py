"""Separates frames with the help of those that follow, in a bounded buffer."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ranksplit.support.errors import InputError
from ranksplit.video.cuts import Cuts, Look
from ranksplit.video.frames import Frame
from ranksplit.video.grid import Grid
from ranksplit.video.plate import first_plate
from ranksplit.video.scene import LEARNED
from ranksplit.video.settings import Settings
from ranksplit.video.watcher import Separated, Watcher
from ranksplit.video.windows import Windows, evenly

_BUFFER_BYTES, _MOST_BYTES = 400e6, 16e9  # By default, and for a window that the user asks for.
_HORIZON = 3000  # Frames: the background is what the next minute or two show.
_WINDOW = 300  # About ten seconds, over which light has few degrees of freedom.
_PLATE_SAMPLES, _LEAST_NEAR = 32, 8  # In all, and from the buffer.
_FAR_SAMPLES, _FAR_APART = 16, 60  # From beyond the buffer: how many, and how many frames apart.
_TWIN = 3  # Frames between a sample and its twin.
_VETTED = 30  # The first plate counts as much as having seen it this often.
_REHEARSAL = 64  # Frames that the noise is learned from before the first result.
_DETAIL_EVERY = 8  # Of those.


class Waiting(NamedTuple):
    """A frame in the buffer."""

    frame: Frame
    cells: np.ndarray
    cut: bool


class LookAhead:
    """The model that rehearses each scene first, and fits each window before it plays."""

    def __init__(self, grid: Grid, settings: Settings, n_jobs: int | None) -> None:
        self.grid, self.settings, self.n_jobs = grid, settings, n_jobs
        frame_bytes = 1.5 * grid.size[0] * grid.size[1] + 3 * grid.cells
        self.capacity = int(np.clip(_BUFFER_BYTES // frame_bytes, 2, _HORIZON))
        self.window = settings.window or max(min(_WINDOW, self.capacity), settings.step or 0)
        self.step = settings.step or max(1, self.window * 7 // 8)
        self.capacity = max(self.capacity, self.window)
        self._most = int(_MOST_BYTES // frame_bytes)
        self.rank = 1  # The largest of any window.

    def run(
        self, frames: Iterable[Frame], ahead: Iterable[tuple[int, Frame]]
    ) -> Iterator[Separated]:
        """One result for each frame."""
        incoming, far = self._read(frames), iter(ahead)
        buffer: deque[Waiting] = deque()
        watcher = None
        for index in itertools.count():
            for waiting in itertools.islice(incoming, self.capacity - len(buffer)):
                buffer.append(waiting)
                if len(buffer) > self._most:
                    raise InputError(
                        f"A window of {self.window} frames of this size needs too much memory: "
                        f"choose at most {self._most}."
                    )
            if not buffer:
                return
            if watcher is None or buffer[0].cut or watcher.lost:
                watcher, age = self._rehearse(buffer, far, index), 0
                windows = Windows(watcher.scene, self.settings, self.window, self.step, self.n_jobs)
            if age % self.step == 0:
                window = [waiting.cells for waiting in _same_scene(buffer, self.window)]
                self.rank = max(self.rank, windows.fit(window))
            windows.blend(age)
            head = buffer.popleft()
            result = watcher.step(head.frame, head.cells)
            result.cut, age = head.cut, age + 1
            yield result

    def _read(self, frames: Iterable[Frame]) -> Iterator[Waiting]:
        cuts = Cuts(self.grid)
        for frame in frames:
            cells = self.grid.shrink(frame)
            yield Waiting(frame, cells, cuts.at(cells))

    def _beyond(self, far: Iterator[tuple[int, Frame]], start: int, last: Waiting) -> list[Waiting]:
        """A few frames of the same scene from past the buffer, which ends before `start`."""
        found: list[Waiting] = []
        look, due = Look(self.grid, last.cells), start
        for index, frame in far:
            if index < due:
                continue
            cells = self.grid.shrink(frame)
            if Look(self.grid, cells).differs(look):
                break
            found.append(Waiting(frame, cells, False))
            due = index + _FAR_APART
            if len(found) == _FAR_SAMPLES or index > start + _HORIZON:
                break
        return found

    def _rehearse(
        self, buffer: deque[Waiting], ahead: Iterator[tuple[int, Frame]], index: int
    ) -> Watcher:
        """A watcher that has played the scene backwards, and so is ready for its first frame."""
        grid, settings = self.grid, self.settings
        learned = LEARNED if settings.rank is None else 0
        near = _same_scene(buffer, self.capacity)
        far = self._beyond(ahead, index + len(near), near[-1]) if len(near) == self.capacity else []
        if index == 0 and settings.background is not None:
            watcher = Watcher.given(grid, settings.background, settings, learned)
        else:
            count = max(round(grid.effort * _PLATE_SAMPLES) - len(far), _LEAST_NEAR)
            places = evenly(len(near), count)
            samples = [waiting.cells for waiting in [near[place] for place in places] + far]
            twins = [
                near[abs(place - _TWIN)].cells if len(near) > count else None for place in places
            ]
            plate = first_plate(grid, samples, twins + [None] * len(far), settings)
            watcher = Watcher(grid, plate, settings, learned)
            watcher.scene.low_rank.settled += _VETTED
        # The nearer the start, the closer together.
        times = np.linspace(0, 1, round(grid.effort * _REHEARSAL)) ** 1.5 * (len(near) - 1)
        rehearsed = [near[place] for place in sorted(set(times.astype(int)))] + far
        for count, waiting in enumerate(reversed(rehearsed)):
            view = watcher.scene.step(waiting.cells, thorough=True)
            if count % _DETAIL_EVERY == 0:
                watcher.detail.learn(waiting.frame, view)
            else:
                watcher.detail.fill(waiting.frame, view)
        return watcher


def _same_scene(buffer: deque[Waiting], most: int) -> list[Waiting]:
    """The buffer's first frames, up to the next cut."""
    rest = itertools.islice(buffer, 1, most)
    return [buffer[0], *itertools.takewhile(lambda waiting: not waiting.cut, rest)]
