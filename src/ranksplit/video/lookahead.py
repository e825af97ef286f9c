"""Separates frames with the help of those that follow, in a bounded buffer."""

import copy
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
from ranksplit.video.scene import LEARNED, Scene
from ranksplit.video.settings import Settings
from ranksplit.video.watcher import Separated, Watcher
from ranksplit.video.windows import components

_BUFFER_BYTES, _MOST_BYTES = 400e6, 16e9  # By default, and for a window that the user asks for.
_HORIZON = 3000  # Frames: the background is what the next minute or two show.
_WINDOW = 300
_WINDOW_SAMPLES = 16
_PLATE_SAMPLES = 32
_REHEARSAL = 64  # Frames that the noise is learned from before the first result.
_FULL_EFFORT_CELLS = 36_000  # Larger grids take fewer samples, to start as soon.
_LEAST_NEAR = 8
_TWIN = 3  # Frames between a sample and its twin.
_DETAIL_EVERY = 8
_VETTED = 30
_FAR_SAMPLES, _FAR_APART = 16, 60  # From beyond the buffer.


class Waiting(NamedTuple):
    """A frame in the buffer."""

    frame: Frame
    cells: np.ndarray
    cut: bool


class LookAhead:
    """The model that rehearses each scene first, and fits each window before it plays."""

    def __init__(self, grid: Grid, settings: Settings) -> None:
        self.grid, self.settings = grid, settings
        frame_bytes = 1.5 * grid.size[0] * grid.size[1] + 3 * grid.cells
        self.capacity = int(np.clip(_BUFFER_BYTES // frame_bytes, 2, _HORIZON))
        self.window = settings.window or max(min(_WINDOW, self.capacity), settings.step or 0)
        self.step = settings.step or max(1, self.window * 3 // 4)
        self.capacity = max(self.capacity, self.window)
        self._most = int(_MOST_BYTES // frame_bytes)
        self.rank = 1  # The largest of any window.
        self.watcher: Watcher | None = None

    def run(
        self, frames: Iterable[Frame], ahead: Iterable[tuple[int, Frame]]
    ) -> Iterator[Separated]:
        """One result for each frame."""
        incoming, far = self._read(frames), iter(ahead)
        buffer: deque[Waiting] = deque()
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
            if self.watcher is None or buffer[0].cut or self.watcher.lost:
                self.watcher, age, self._newest = self._rehearse(buffer, far, index), 0, 0
            if age % self.step == 0:
                self._fit(self.watcher.scene, _same_scene(buffer, self.window))
            self._blend(self.watcher.scene, age)
            head = buffer.popleft()
            result = self.watcher.step(head.frame, head.cells)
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
        effort = min(_FULL_EFFORT_CELLS / grid.cells, 1)
        if index == 0 and settings.background is not None:
            watcher = Watcher.given(grid, settings.background, settings, learned)
        else:
            count = max(round(effort * _PLATE_SAMPLES) - len(far), _LEAST_NEAR)
            places = _evenly(len(near), count)
            samples = [waiting.cells for waiting in [near[place] for place in places] + far]
            twins = [
                near[abs(place - _TWIN)].cells if len(near) > count else None for place in places
            ]
            plate = first_plate(grid, samples, twins + [None] * len(far), settings)
            watcher = Watcher(grid, plate, settings, learned)
            watcher.scene.noise.settled += _VETTED
        # The nearer the start, the closer together.
        places = np.linspace(0, 1, round(effort * _REHEARSAL)) ** 1.5 * (len(near) - 1)
        rehearsed = [near[place] for place in sorted(set(places.astype(int)))] + far
        for count, waiting in enumerate(reversed(rehearsed)):
            view = watcher.scene.step(waiting.cells, thorough=True)
            if count % _DETAIL_EVERY == 0:
                watcher.detail.learn(waiting.frame, view)
            else:
                watcher.detail.fill(waiting.frame, view)
        return watcher

    def _fit(self, scene: Scene, window: list[Waiting]) -> None:
        """Add the window's components to the basis, beside those of the window before."""
        scout, low_rank = copy.deepcopy(scene, {id(self.grid): self.grid}), scene.low_rank
        places = _evenly(len(window), max(_WINDOW_SAMPLES, 2 * (self.settings.rank or 0)))
        views = [scout.step(window[place].cells, thorough=True) for place in places]
        pictures, rank = components(self.grid, low_rank.plate, views, self.settings)
        kept = low_rank.basis[len(low_rank.basis) - self._newest :]
        low_rank.basis = np.concatenate([low_rank.basis[: low_rank.learned], kept, pictures])
        low_rank.trust = np.ones(len(low_rank.basis))
        self._newest = len(pictures)
        self.rank = max(self.rank, rank)

    def _blend(self, scene: Scene, age: int) -> None:
        """Across the overlap, move the trust from the older window's components to the newer's."""
        low_rank = scene.low_rank
        older = slice(low_rank.learned, len(low_rank.basis) - self._newest)
        overlap = max(min(self.window - self.step, self.step), self.step // 8)
        share = (age % self.step + 1) / (overlap + 1) if age >= self.step else 1
        if share < 1:
            # Cubed, since the data outweigh all but a faint trust.
            low_rank.trust[older], low_rank.trust[older.stop :] = (1 - share) ** 3, share**3
        else:
            if older.stop > older.start:
                low_rank.basis = np.delete(low_rank.basis, older, axis=0)
            low_rank.trust = np.ones(len(low_rank.basis))


def _same_scene(buffer: deque[Waiting], most: int) -> list[Waiting]:
    """The buffer's first frames, up to the next cut."""
    rest = itertools.islice(buffer, 1, most)
    return [buffer[0], *itertools.takewhile(lambda waiting: not waiting.cut, rest)]


def _evenly(length: int, most: int) -> list[int]:
    return [round(place) for place in np.linspace(0, length - 1, min(most, length))]
