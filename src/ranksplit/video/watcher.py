"""Follows one scene at both sizes, and turns what the model sees into a result."""

import numpy as np

from ranksplit.support.errors import InputError
from ranksplit.video.detail import Detail, render
from ranksplit.video.frames import Frame
from ranksplit.video.grid import ZERO, Grid
from ranksplit.video.regions import Regions
from ranksplit.video.scene import Scene, View
from ranksplit.video.settings import Settings

_SPECK_CELLS = 4  # The default minimum area.
_DETAIL_EVERY = 32  # Frames. Fine detail changes only when the scene is rearranged.
_GIVEN_FRAMES = 50  # A given background counts as much as having seen it this often.
# The scene is started afresh once most of it has been hidden, or out of place, for this long.
_PATIENCE, _MOSTLY, _FAR = 100, 0.85, 0.04


class Separated:
    """One frame's result. It stays valid after later frames, and any thread may read it.

    Attributes
    ----------
    frame
        The frame as it was given.
    mask
        (h, w) of uint8: 255 on objects and 0 elsewhere.
    boxes
        One row (x0, y0, x1, y1, area) for each object, the ends exclusive.
    cut, shaken
        Whether this frame is the first after a scene cut, and whether the camera was out of place.
    """

    def __init__(
        self, frame: Frame, mask: np.ndarray, boxes: np.ndarray, detail: Detail, view: View
    ) -> None:
        self.frame, self.mask, self.boxes, self.cut = frame, mask, boxes, False
        self.shaken = bool(view.motion)
        self._recipe = detail.grid, detail.ratios, view.background

    def background(self) -> Frame:
        """The scene without its objects, under this frame's light and without its shake."""
        return render(*self._recipe)


class Watcher:
    """A scene's reduced model and its full-size detail, started from a plate of (3, cells)."""

    def __init__(self, grid: Grid, plate: np.ndarray, settings: Settings, learned: int) -> None:
        self.grid, self.settings = grid, settings
        self.scene, self.detail = Scene(grid, plate, settings, learned), Detail(grid)
        self._frames = self._astray = 0

    @classmethod
    def given(cls, grid: Grid, empty: Frame, settings: Settings, learned: int) -> Watcher:
        """Start from a picture of the empty scene."""
        check_size("The background picture", empty.y, grid)
        cells = grid.shrink(empty)
        watcher = cls(grid, cells - ZERO, settings, learned)
        watcher.step(empty, cells)
        watcher.scene.low_rank.settled += _GIVEN_FRAMES
        return watcher

    @property
    def lost(self) -> bool:
        """Whether the model no longer describes what the camera shows."""
        return self._astray > _PATIENCE

    def step(self, frame: Frame, cells: np.ndarray, *, learn: bool = True) -> Separated:
        """Separate the next frame, whose reduced form is `cells`."""
        grid, view = self.grid, self.scene.step(cells, learn=learn)
        self._frames += 1
        early = self._frames in (1, 2, 4, 8, 16)
        if learn and (early or self._frames % _DETAIL_EVERY == 0):
            self.detail.learn(frame, view)
        elif learn:
            self.detail.fill(frame, view)
        astray = np.count_nonzero(view.hidden) > _MOSTLY * grid.cells
        astray |= view.motion.largest(grid.shape) > _FAR * min(grid.shape)
        self._astray = (self._astray + 1) * bool(astray)
        return Separated(frame, *self._objects(frame, view), self.detail, view)

    def _objects(self, frame: Frame, view: View) -> tuple[np.ndarray, np.ndarray]:
        grid, settings = self.grid, self.settings
        mask = np.zeros(grid.size, np.uint8)
        rows = self.detail.outline(frame, view, mask.view(bool))
        band = mask[rows]
        if not band.size:
            return mask, np.empty((0, 5), np.int64)
        if settings.region is not None:
            band &= np.asarray(settings.region[rows], bool)
        regions = Regions(band.view(bool))
        keep = regions.on & (regions.area >= min_area(grid, settings))
        if settings.keep_largest is not None:
            keep[np.argsort(-regions.area * keep, kind="stable")[settings.keep_largest :]] = False
        regions.fill(band.reshape(-1), regions.on, np.where(keep, np.uint8(255), np.uint8(0)))
        boxes = np.column_stack([regions.boxes[keep], regions.area[keep]])
        boxes[:, 1:4:2] += rows.start
        return mask, boxes


def min_area(grid: Grid, settings: Settings) -> int:
    """The fewest pixels that an object may have."""
    return _SPECK_CELLS * grid.factor**2 if settings.min_area is None else settings.min_area


def check_size(what: str, picture: np.ndarray, grid: Grid) -> None:
    """Refuse a picture that is not of the frames' size."""
    if picture.shape != grid.size:
        sizes = [" x ".join(map(str, shape[::-1])) for shape in (picture.shape, grid.size)]
        raise InputError(f"{what} is {sizes[0]}, but the frames are {sizes[1]}: resize it.")
