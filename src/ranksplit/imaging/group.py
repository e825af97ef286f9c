"""Restoring one group of pictures: align them, fit them at a size that is quick, and enlarge."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ranksplit.imaging.alignment import find_motions
from ranksplit.imaging.detail import Enlarger, tiles
from ranksplit.imaging.frames import Frame
from ranksplit.imaging.geometry import enlarged, whole
from ranksplit.imaging.model import Fit, fit_stack, low_rank_part
from ranksplit.imaging.pixels import cast, interpolate, reduce
from ranksplit.support.errors import InputError
from ranksplit.support.threads import Workers

_WHOLE_PIXELS = 2_500_000  # A group with no more than this is fitted at full size.
_SMALL_PIXELS = 600_000  # What a larger group is reduced to, in all,
_LEAST_SMALL_PIXELS = 160 * 120  # but to no less than this a picture.
_REGISTER_PIXELS = 1_000_000  # Pictures are reduced to about this for registration.


def restore_group(
    frames: list[Frame],
    composite: np.ndarray,
    low_rank: bool,
    align: bool,
    advance: Callable[[float], None],
    workers: Workers,
) -> tuple[list[Frame], Fit, int]:
    """Fill `composite`. Returns the frames with repairs pending, the fit and its reduction."""
    shape = composite.shape
    first, second = _reductions(len(frames), shape)
    factor = first * second
    advance(0)
    copies = workers.map(lambda frame: _reduced(frame, first), frames)
    if align:
        motions = find_motions(workers.map(_grey, copies), workers)
        copies = [replace(c, motion=m) for c, m in zip(copies, motions, strict=True)]
        frames = [
            replace(f, motion=enlarged(m, first, shape))
            for f, m in zip(frames, motions, strict=True)
        ]
    small = np.stack(workers.map(lambda copy: reduce(_read(copy), second), copies))
    del copies
    if np.isnan(small).any(axis=1).all():
        raise InputError("Every pixel is masked or transparent, so there is nothing to learn from.")
    advance(0.2)
    fit = fit_stack(
        small, float(composite.dtype.kind in "iu"), any(frame.motion for frame in frames), workers
    )
    smooth = low_rank_part(fit.repaired, workers.count) if low_rank else None
    advance(0.4)
    if factor == 1:
        composite[...] = cast(np.moveaxis(fit.repaired.mean(axis=0), 0, 2), composite.dtype)
        repairs = np.moveaxis(fit.repaired if smooth is None else smooth, 1, 3)
        for frame, repair, found in zip(frames, repairs, fit.damage, strict=True):
            frame.repair(whole(shape), whole(shape), repair, found, fit.noise_level, low_rank)
    else:
        enlarger, boxes = Enlarger(frames, fit, factor, smooth, composite), tiles(shape)
        batch = 16 * workers.count
        for start in range(0, len(boxes), batch):
            advance(0.4 + 0.6 * start / len(boxes))
            workers.map(enlarger.restore, boxes[start : start + batch])
    advance(1)
    return frames, fit, factor


def _reductions(count: int, shape: tuple[int, ...]) -> tuple[int, int]:
    """By how much to reduce for registration, and by how much more for the fit."""
    pixels, short = shape[0] * shape[1], min(shape[:2])
    if count * pixels <= _WHOLE_PIXELS:
        return 1, 1
    factor = min(math.sqrt(pixels / max(_SMALL_PIXELS / count, _LEAST_SMALL_PIXELS)), short / 8)
    first = max(1, min(math.ceil(math.sqrt(pixels / _REGISTER_PIXELS)), int(factor)))
    return first, max(1, round(factor / first))


def _reduced(frame: Frame, factor: int) -> Frame:
    """A smaller copy that is only read from. A block is unknown if any of its pixels is."""
    if factor == 1:
        return frame
    known, transparent = (
        None if mask is None else reduce(mask[..., None], factor)[0] > 0
        for mask in (frame.known, frame.transparent)
    )
    source = np.moveaxis(reduce(frame.source, factor), 0, 2)
    return replace(frame, source=source, known=known, transparent=transparent)


def _read(frame: Frame) -> np.ndarray:
    pixels = np.empty(frame.source.shape, np.float32)
    if (hidden := frame.read(whole(pixels.shape), pixels)) is not None:
        pixels[hidden] = np.nan
    return pixels


def _grey(frame: Frame) -> np.ndarray:
    """For registration. Known holes are smoothed over: their edges need not move with the scene."""
    planes = np.moveaxis(frame.source, 2, 0)
    grey = planes.astype(np.float32, order="C", copy=False).sum(axis=0, keepdims=True)
    for holes in (frame.known, frame.transparent):
        grey = grey if holes is None else interpolate(grey, holes)
    return grey[0]
