"""The part of a source that the video job works on, at the size it works at."""

import dataclasses
import itertools
import math
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ranksplit.api import options
from ranksplit.io.images import read_image
from ranksplit.io.video_folder import FrameFolder, to_bytes, white_level
from ranksplit.io.video_frames import DEFAULT_RATE, Converter, Format, Planes, Stamp
from ranksplit.io.video_reader import VideoFile
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike
from ranksplit.video import Frame, render

PREVIEW_FRAMES, PREVIEW_SIDE = 300, 480
# H.264's limit on a side.
_LONGEST_SIDE = 16384
# From a frame every few hours, as in a time-lapse, to a high-speed camera.
_SLOWEST_FPS, _FASTEST_FPS = 1e-4, 1e5
# An image may be a scaled copy of a frame, with its sides rounded.
_SHAPE_TOLERANCE = 0.02


class Clip:
    """A checked source with the options that choose its frames. See `run_video` for those."""

    def __init__(
        self,
        path: Path,
        *,
        start: int = 0,
        frames: int | None = None,
        size: str | int | tuple[int, int] | None = None,
        fps: float | None = None,
        grey: bool = False,
        preview: bool = False,
    ) -> None:
        start = options.whole("start", start, 0)
        frames = None if frames is None else options.whole("frames", frames, 2)
        self.path, self._start, self._grey = path, start, grey
        self._source = _open(path, fps)
        self.notes = self._source.notes
        whole, length = self._source.form, self._source.length
        if preview:
            frames = frames or PREVIEW_FRAMES
            if size is None and (side := max(whole.width, whole.height)) > PREVIEW_SIDE:
                size = _even(whole.width * PREVIEW_SIDE / side)
        self.form = whole if size is None else _resized(whole, size)
        if max(self.form.width, self.form.height) > _LONGEST_SIDE:
            raise InputError(f"A side may be {_LONGEST_SIDE} pixels at most; give a smaller size.")
        self._stop = None if frames is None else start + frames
        self.length = length and max(0, min(length, self._stop or length) - start)

    def read(self) -> Generator[tuple[Stamp, Frame]]:
        """The frames. There are at least two."""
        with closing(self._source.read(self.form, self._start, self._stop)) as frames:
            first = list(itertools.islice(frames, 2))
            if len(first) < 2:
                advice = "; a background needs a video or a folder of frames"
                if self.path.suffix.lower() in (".tif", ".tiff"):
                    advice = " that FFmpeg reads; save a TIFF's pages as a folder of frames"
                elif self._start:
                    advice = f" from frame {self._start} on; start earlier"
                raise InputError(f"{self.path} has fewer than two frames{advice}.")
            for stamp, planes in itertools.chain(first, frames):
                yield stamp, self._frame(planes)

    def glimpse(self) -> Generator[tuple[int, Frame]]:
        """A few frames from all along the clip, for the model to look ahead with."""
        with closing(self._source.glimpse(self.form, self._start, self._stop)) as frames:
            for number, planes in frames:
                yield number, self._frame(planes)

    def picture(self, path: Path) -> Frame:
        """An image of the same view, as a frame."""
        pixels = self._same_view(path)
        return self._frame(Converter(self.form).from_rgb(to_bytes(pixels, white_level(pixels))))

    def region(self, region: PathLike | Sequence[int]) -> np.ndarray:
        """A boolean mask from a rectangle in the source's pixels, or from an image."""
        whole = self._source.form
        if isinstance(region, str) and re.fullmatch(r"[\d\s,;:xX()+.-]+", region):
            inside = _rectangle(region, whole)
        elif isinstance(region, str | Path):
            pixels = np.atleast_3d(self._same_view(Path(region)))
            brightness = pixels[..., : 3 if pixels.shape[2] > 2 else 1].max(axis=2)
            if pixels.shape[2] % 2 == 0:
                brightness = brightness * (pixels[..., -1] > 0)
            inside = brightness > brightness.max() / 2
        else:
            inside = _rectangle(region, whole)
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for new, old in zip((self.form.height, self.form.width), inside.shape, strict=True)
        )
        return inside[np.ix_(rows, columns)]

    def area(self, pixels: int) -> int:
        """An area of the source, in pixels of the working size."""
        whole = self._source.form
        return math.ceil(pixels * self.form.width * self.form.height / (whole.width * whole.height))

    def describe(self) -> dict[str, Any]:
        """The clip, for summary.json."""
        whole = self._source.form
        return {
            "input": str(self.path),
            "source_size": [whole.width, whole.height],
            "width": self.form.width,
            "height": self.form.height,
            "fps": float(self.form.rate),
            "start": self._start,
            "grey": self._grey,
        }

    def _frame(self, planes: Planes) -> Frame:
        return render.without_colour(Frame(*planes)) if self._grey else Frame(*planes)

    def _same_view(self, path: Path) -> np.ndarray:
        pixels, whole = read_image(path), self._source.form
        shapes = [form.width / form.height for form in (whole, self.form)]
        shapes.append(float(shapes[0] * whole.pixel_aspect))
        if min(abs(pixels.shape[1] / pixels.shape[0] / s - 1) for s in shapes) > _SHAPE_TOLERANCE:
            raise InputError(
                f"{path} is {pixels.shape[1]} x {pixels.shape[0]}, but the video is {whole.width} "
                f"x {whole.height}; give an image of the same view."
            )
        return pixels


def _open(path: Path, fps: float | None) -> VideoFile | FrameFolder:
    if path.is_dir():
        if fps is not None and not _SLOWEST_FPS <= fps <= _FASTEST_FPS:
            raise InputError(f"fps must be from {_SLOWEST_FPS} to {_FASTEST_FPS:.0f}, not {fps}.")
        rate = DEFAULT_RATE if fps is None else Fraction(fps).limit_denominator(10_000)
        return FrameFolder(path, rate)
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}; give a local video file or a folder of frames.")
    if fps is not None:
        raise InputError(f"fps is for a folder of frames; {path} keeps its own timing.")
    return VideoFile(path)


def _whole_numbers(value: object) -> list[int]:
    """The numbers of a sequence or of text such as "640x360"; none if any is not whole."""
    if isinstance(value, str):
        parts = re.split(r"[\s,;:xX*\u00d7]+", value.strip(" ()"))
    else:
        parts = [str(part) for part in np.ravel(np.asarray(value, object))]
    return [int(part) for part in parts] if all(map(str.isdecimal, parts)) else []


def _even(length: float) -> int:
    return max(2, 2 * round(length / 2))


def _resized(form: Format, size: str | int | tuple[int, int]) -> Format:
    sides = _whole_numbers(size)
    if len(sides) not in (1, 2) or min(sides) < 1:
        raise InputError(f"size must be like 640x360, or a width alone, not {size!r}.")
    if len(sides) == 1:
        sides.append(_even(form.height * sides[0] / form.width))
    return dataclasses.replace(form, width=sides[0], height=sides[1])


def _rectangle(region: object, form: Format) -> np.ndarray:
    corner_and_size = _whole_numbers(region)
    if len(corner_and_size) != 4:
        raise InputError(
            f"region must be X,Y,WIDTH,HEIGHT in whole pixels, or an image file, not {region!r}."
        )
    x, y, width, height = corner_and_size
    if x + width > form.width or y + height > form.height:
        raise InputError(
            f"The region {x},{y},{width},{height} (X,Y,WIDTH,HEIGHT) reaches outside the "
            f"{form.width} x {form.height} frame; make it smaller."
        )
    inside = np.zeros((form.height, form.width), bool)
    inside[y : y + height, x : x + width] = True
    return inside
