"""Reads a folder of images as a video."""

import re
from collections.abc import Generator
from fractions import Fraction
from pathlib import Path

import numpy as np

from ranksplit.io.images import FORMATS, list_images, read_image
from ranksplit.io.video_frames import GLIMPSE_GAP, Converter, Format, Planes, Stamp
from ranksplit.support.errors import InputError


class FrameFolder:
    """The images of a folder in natural order, with the interface of `VideoFile`."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        self.notes: list[str] = []
        self._files = _by_seconds(list_images(path)[0])
        if not self._files:
            raise InputError(
                f"{path} holds no images ({', '.join(FORMATS)}); give a folder of frames or a "
                "video file."
            )
        first = read_image(self._files[0])
        self._white = white_level(first)
        self.form = Format(first.shape[1], first.shape[0], rate, time_base=1 / rate)
        self.length: int | None = len(self._files)

    def read(self, form: Format, start: int, stop: int | None) -> Generator[tuple[Stamp, Planes]]:
        """Frames `start` to `stop` at the size of `form`."""
        converter, tick = Converter(form), self.form.time_base
        for number, file in enumerate(self._files[start:stop], start):
            pixels = self._pixels(file)
            if pixels.dtype != np.uint8 and not self.notes and np.mean(pixels > self._white) > 0.01:
                self.notes.append(
                    f"Parts of {file.name} are far brighter than the first frame, which set the "
                    "scale, and were clipped; convert the frames to 8 bits to choose the scale."
                )
            yield (
                Stamp(number, number * tick, tick),
                converter.from_rgb(to_bytes(pixels, self._white)),
            )

    def glimpse(self, form: Format, start: int, stop: int | None) -> Generator[tuple[int, Planes]]:
        """A few frames from `start` to `stop`, each with its number counted from `start`."""
        converter = Converter(form)
        for count, file in enumerate(self._files[start:stop:GLIMPSE_GAP]):
            yield count * GLIMPSE_GAP, converter.from_rgb(to_bytes(self._pixels(file), self._white))

    def _pixels(self, file: Path) -> np.ndarray:
        pixels = read_image(file)
        if pixels.shape[:2] != (self.form.height, self.form.width):
            raise InputError(
                f"{file} is {pixels.shape[1]} x {pixels.shape[0]}, but {self._files[0].name} is "
                f"{self.form.width} x {self.form.height}; all frames must have one size."
            )
        return pixels


def _by_seconds(files: list[Path]) -> list[Path]:
    """Names that end in decimals, such as t0.25 and t0.5, go by value; others keep their order.

    A counter after a dot is no decimal, and gives itself away on reaching 10, as in take1.10.
    """
    names = [re.fullmatch(r"(\D*)(\d+(?:\.(?:0|\d*[1-9]))?)(\D*)", file.stem) for file in files]
    values = [Fraction(name[2]) for name in names if name]
    if len(values) < len(files) or len({name.group(1, 3) for name in names if name}) > 1:
        return files
    return [file for _, file in sorted(zip(values, files, strict=True))]


def white_level(pixels: np.ndarray) -> float:
    """The value that a deep picture's white has: the next power of two above its brightest pixel.

    Cameras store 10, 12 or 14 bits in 16-bit files, which the type's range would turn near black.
    """
    peak = float(np.max(_opaque(pixels), initial=0, where=np.isfinite(_opaque(pixels))))
    least = 1 if pixels.dtype.kind == "f" else 256
    return float(2 ** np.ceil(np.log2(max(peak, least))))


def to_bytes(pixels: np.ndarray, white: float) -> np.ndarray:
    """uint8 (h, w) or (h, w, 3). `white` is the value of white, unless the pixels are uint8."""
    pixels = _opaque(pixels)
    if pixels.dtype == np.uint8:
        return pixels
    return np.rint(np.nan_to_num(pixels * np.float32(255 / white)).clip(0, 255)).astype(np.uint8)


def _opaque(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3]
