"""What passes between the video readers and the writer: planes, their times and their format."""

import math
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

Planes = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Y, U and V of an upright 4:2:0 picture: uint8 in video range, whatever the source holds."""

DEFAULT_RATE = Fraction(25)
GLIMPSE_GAP = 30
"""The fewest frames from one glimpse to the next, which keeps glimpsing cheap."""

# Code points of ITU-T H.273 for the matrix that turns RGB into YUV.
RGB_MATRIX, UNSPECIFIED, BT601 = 0, 2, 6


class Stamp(NamedTuple):
    """A frame's place in its source: its number from 0, and seconds from the first frame."""

    number: int
    time: Fraction
    duration: Fraction


@dataclass(frozen=True)
class Format:
    """How a clip is shown. `matrix`, `primaries` and `transfer` are H.273 code points."""

    width: int
    height: int
    rate: Fraction
    time_base: Fraction
    pixel_aspect: Fraction = Fraction(1)
    full_range: bool = False
    matrix: int = BT601
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED


def local_address(path: Path) -> str:
    """A path as FFmpeg must take it: a bare name with a colon would be read as a protocol."""
    return f"file:{path.absolute()}"


def planes_of(frame: av.VideoFrame) -> Planes:
    """Views of a planar frame's pixels, which keep the frame alive."""
    views = []
    for plane in frame.planes:
        rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
        views.append(rows[:: 1 if plane.line_size > 0 else -1, : plane.width])
    return views[0], views[1], views[2]


class Converter:
    """Converts pictures to and from planes of one format. Use it from one thread at a time."""

    def __init__(self, form: Format) -> None:
        self.form = form
        self._scaler = VideoReformatter()

    def from_frame(self, frame: av.VideoFrame, *, sideways: bool = False) -> Planes:
        """A decoded frame at the format's size (with width and height swapped if `sideways`)."""
        width, height = (self.form.width, self.form.height)[:: -1 if sideways else 1]
        if frame.color_range == ColorRange.UNSPECIFIED and frame.format.name == "yuv420p":
            frame.color_range = ColorRange.MPEG  # Which it means; this spares a copy.
        if frame.format.is_rgb or frame.colorspace == RGB_MATRIX:
            frame.colorspace = self.form.matrix  # The result inherits it.
        converted = self._scaler.reformat(
            frame,
            width,
            height,
            "yuv420p",
            interpolation="AREA",
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        return planes_of(converted)

    def from_rgb(self, pixels: np.ndarray) -> Planes:
        """A uint8 picture of any size, (h, w) or (h, w, 3), at the format's size."""
        frame = av.VideoFrame.from_ndarray(pixels, "gray" if pixels.ndim == 2 else "rgb24")
        return self.from_frame(frame)

    def to_frame(self, planes: Planes, layout: str, full_range: bool) -> av.VideoFrame:
        """A new frame whose pixel format is `layout`."""
        frame = av.VideoFrame(self.form.width, self.form.height, "yuv420p")
        for target, plane in zip(planes_of(frame), planes, strict=True):
            target[...] = plane
        frame.colorspace, frame.color_range = self.form.matrix, ColorRange.MPEG
        levels = ColorRange.JPEG if full_range else ColorRange.MPEG
        return self._scaler.reformat(frame, format=layout, dst_color_range=levels, threads=1)

    def to_rgb(self, planes: Planes, longest_side: float = math.inf) -> np.ndarray:
        """uint8 (h, w, 3), reduced if need be."""
        scale = min(1, longest_side / max(self.form.width, self.form.height))
        width, height = (math.ceil(scale * side) for side in (self.form.width, self.form.height))
        frame = self.to_frame(planes, "yuv420p", full_range=False)
        # Through 4:4:4: the direct route repeats each colour sample, and rounds down.
        frame = self._scaler.reformat(frame, width, height, "yuv444p", threads=1)
        return frame.to_ndarray(format="rgb24", threads=1)
