"""Checks on the stack and the mask that a caller passes in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ranksplit.imaging.frames import Frame
from ranksplit.imaging.pixels import sample, split_alpha
from ranksplit.support.errors import InputError

LEAST_PICTURES = 3  # With two, nothing says which of them is the damaged one.
_HUGE = np.float32(1e15)  # Sums of squares of more overflow single precision.
_SAMPLED = 96  # Pictures whose values stand for all.


def as_frame(picture: np.ndarray, damage: np.ndarray, known: Any) -> Frame:
    """A picture with all that is known to be missing from it."""
    source, alpha = split_alpha(np.ma.getdata(picture))
    gaps = [known]
    if np.ma.is_masked(picture):
        gaps.append(split_alpha(np.ma.getmaskarray(picture))[0].any(axis=2))
    if source.dtype.kind == "f" and not (usable := np.abs(source) < _HUGE).all():
        gaps.append(~usable.all(axis=2))
        source = np.where(usable, source, 0)
    gaps = [gap for gap in gaps if gap is not None and gap.any()]
    clear = None if alpha is None or alpha.all() else alpha == 0
    return Frame(source, damage, np.any(gaps, axis=0) if gaps else None, clear)


def as_pictures(stack: Any) -> list[np.ndarray]:
    """The stack's pictures, checked. A list is never joined, which would copy it."""
    items = stack if isinstance(stack, list | tuple) else np.atleast_1d(np.asanyarray(stack))
    pictures = [np.asanyarray(item) for item in items]
    if pictures and (pictures[0].ndim not in (2, 3) or pictures[0].dtype.kind not in "iuf"):
        raise InputError(
            "A stack is numbers shaped (n, h, w) or (n, h, w, c), not "
            f"{pictures[0].dtype} shaped {(len(pictures), *pictures[0].shape)}."
        )
    if len(pictures) < LEAST_PICTURES:
        raise InputError(
            f"Restoring needs at least {LEAST_PICTURES} pictures of one thing, and works best "
            f"with 5 or more; there are {len(pictures)}."
        )
    first = pictures[0]
    for number, picture in enumerate(pictures):
        if (picture.shape, picture.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"Picture {number} is {picture.dtype} {picture.shape}, but picture 0 is "
                f"{first.dtype} {first.shape}; give them all one size and dtype."
            )
    if first.size == 0 or min(first.shape[:2]) < 4:
        raise InputError(
            f"Pictures of shape {first.shape} are too small: each side needs 4 pixels or more, and "
            "channels go last, as in (n, h, w, c)."
        )
    if first.itemsize > 2:
        _require_single_precision(pictures)
    return pictures


def _require_single_precision(pictures: list[np.ndarray]) -> None:
    colours = (np.moveaxis(split_alpha(np.ma.getdata(p))[0], 2, 0) for p in pictures[:_SAMPLED])
    values = np.concatenate([sample(planes[:, ::3, ::3]) for planes in colours], axis=None)
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, (5, 95)).tolist() if values.size else (0, 0)
    size = max(abs(low), abs(high))
    if size > float(_HUGE) / 1e3 or 0 < size < 1e-9 or 0 < high - low < 1e-5 * size:
        raise InputError(
            f"The values lie from about {low:.9g} to {high:.9g}, which single precision cannot "
            "resolve; subtract their offset and scale them nearer to 1."
        )


def as_masks(mask: ArrayLike | None, shape: tuple[int, ...]) -> Sequence[Any] | np.ndarray:
    """Each picture's known damage, or None for each."""
    if mask is None:
        return [None] * shape[0]
    known: Any = np.asarray(mask).astype(bool, copy=False)
    if known.ndim == 4 and known.shape[:3] == shape:
        known = known.any(axis=3)
    if known.shape not in (shape, shape[1:]):
        raise InputError(f"The mask has shape {known.shape}; it must be {shape} or {shape[1:]}.")
    return np.broadcast_to(known, shape)
