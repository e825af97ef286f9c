"""Pictures made from a frame and its mask. Only the objects' boxes are ever visited."""

import numpy as np

from ranksplit.video.frames import BLACK, NO_COLOUR, Frame

_BLACK = (BLACK, NO_COLOUR, NO_COLOUR)
# Y, U and V of bright colours, one for each track in turn.
_COLOURS = (
    (150, 60, 50),
    (200, 30, 150),
    (110, 190, 215),
    (165, 165, 25),
    (150, 50, 190),
    (95, 105, 230),
    (120, 210, 90),
)
# An outline is one pixel wide for this many pixels of the frame's long side.
_PIXELS_PER_LINE = 480


def without_colour(frame: Frame) -> Frame:
    """The frame in grey."""
    neutral = np.full(frame.u.shape, NO_COLOUR, np.uint8)
    return Frame(frame.y, neutral, neutral)


def foreground(frame: Frame, mask: np.ndarray, boxes: np.ndarray) -> Frame:
    """The objects alone, on black."""
    planes = (np.full(p.shape, black, np.uint8) for p, black in zip(frame, _BLACK, strict=True))
    picture = Frame(*planes)
    for box in boxes.tolist():
        for target, source, inside in _patches(picture, frame, mask, box):
            np.copyto(target, source, where=inside)
    return picture


def overlay(frame: Frame, mask: np.ndarray, boxes: np.ndarray, tracks: list[int]) -> Frame:
    """The frame with each object tinted and boxed in the colour of its track."""
    picture = Frame(*(plane.copy() for plane in frame))
    line = max(1, round(max(mask.shape) / _PIXELS_PER_LINE))
    for box, track in zip(boxes.tolist(), tracks, strict=True):
        patches = _patches(picture, frame, mask, box)
        widths = (line, (line + 1) // 2, (line + 1) // 2)
        colour = _COLOURS[track % len(_COLOURS)]
        for (target, source, inside), level, width in zip(patches, colour, widths, strict=True):
            np.copyto(target, source - source // 4 + level // 4, where=inside)
            target[:width] = target[-width:] = target[:, :width] = target[:, -width:] = level
    return picture


def _patches(
    target: Frame, source: Frame, mask: np.ndarray, box: list[int]
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each plane: the box in `target`, the box in `source`, and which of it is object."""
    # Corners on even pixels, so that the box holds whole colour samples.
    left, top, right, bottom = box[0] & ~1, box[1] & ~1, box[2], box[3]
    luma = np.s_[top:bottom, left:right]
    chroma = np.s_[top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2]
    inside = mask[luma] != 0
    coarse = inside[::2, ::2]
    return [
        (target.y[luma], source.y[luma], inside),
        (target.u[chroma], source.u[chroma], coarse),
        (target.v[chroma], source.v[chroma], coarse),
    ]
