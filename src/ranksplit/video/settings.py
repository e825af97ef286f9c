"""The options of the background model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ranksplit.api import METHODS, options
from ranksplit.support.errors import InputError
from ranksplit.video.frames import Frame

_MOST_TILES, _MOST_PICTURES = 8, 256  # Each basis picture takes up to a megabyte, and time.


@dataclass(frozen=True, eq=False)
class Settings:
    """What a user may choose. None means that the model chooses.

    Parameters
    ----------
    method
        The solver that splits each window of frames.
    rank
        The number of background images that are mixed to explain a frame.
    sparsity
        For GoDec, the share of a window's pixels that is foreground.
    window, step
        Frames that one fit covers, and frames from one fit to the next. Overlaps are blended.
    tiles
        Fit this many tiles along each side separately, for light that varies by region.
    background
        A picture of the empty scene to start from, of the frames' size.
    threshold
        How far from the background a pixel must be, in units of its own noise.
    min_area
        Objects of fewer pixels are dropped.
    keep_largest
        Keep only this many objects in each frame.
    region
        Boolean, of the frames' size: objects are looked for where it is True.
    grey
        Ignore colour.
    live
        Never look ahead.
    """

    method: Literal["auto", "pcp", "godec"] = "auto"
    rank: int | None = None
    sparsity: float | None = None
    window: int | None = None
    step: int | None = None
    tiles: int = 1
    background: Frame | None = None
    threshold: float | None = None
    min_area: int | None = None
    keep_largest: int | None = None
    region: np.ndarray | None = None
    grey: bool = False
    live: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be auto, pcp or godec, not {self.method!r}.")
        least = {"rank": 1, "window": 2, "step": 1, "tiles": 1, "min_area": 0, "keep_largest": 1}
        for name, low in least.items():
            if getattr(self, name) is not None:
                options.whole(name, getattr(self, name), low)
        if self.tiles > _MOST_TILES:
            raise InputError(
                f"tiles counts along each side, up to {_MOST_TILES}, not {self.tiles}."
            )
        if self.rank is not None and self.rank * self.tiles**2 > _MOST_PICTURES:
            raise InputError(f"rank times the number of tiles must be at most {_MOST_PICTURES}.")
        if self.rank is not None and self.window is not None and self.rank > self.window:
            raise InputError(f"A rank of {self.rank} needs a window of at least as many frames.")
        if self.live and (self.method != "auto" or self.window or self.step or self.tiles > 1):
            raise InputError(
                "live fits no windows of frames: leave out method, window, step and tiles."
            )
        options.number("threshold", self.threshold)
        if (options.number("sparsity", self.sparsity) or 0) >= 1:
            raise InputError(f"sparsity is a share between 0 and 1, not {self.sparsity!r}.")
        if self.sparsity is not None and self.method != "godec":
            raise InputError("sparsity belongs to GoDec: choose the method godec, or leave it out.")
        if self.window is not None and self.step is not None and self.step > self.window:
            raise InputError(
                f"A step of {self.step} would skip frames between windows of {self.window}: "
                "make the step no longer than the window."
            )
        if self.region is not None and not np.any(self.region):
            raise InputError("The region of interest is empty: mark at least one pixel.")
