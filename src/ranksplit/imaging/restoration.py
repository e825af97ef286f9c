"""`restore`: many pictures of one thing in, each one repaired out."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ranksplit.imaging.alignment import find_motions
from ranksplit.imaging.detail import Enlarger, tiles
from ranksplit.imaging.frames import Frame
from ranksplit.imaging.geometry import enlarged
from ranksplit.imaging.model import Fit, fit_stack, low_rank_part
from ranksplit.imaging.pixels import cast, interpolate, reduce, sample
from ranksplit.imaging.registration import Motion
from ranksplit.support.errors import InputError
from ranksplit.support.memory import require_memory
from ranksplit.support.threads import Workers

LEAST_PICTURES = 3  # With two, nothing says which of them is the damaged one.
_GROUP = 96  # Pictures fitted together. More add little, and cost grows with the square.
_WHOLE_PIXELS = 2_500_000  # A group with no more than this is fitted at full size.
_SMALL_PIXELS = 600_000  # What a larger group is reduced to, in all,
_LEAST_SMALL_PIXELS = 160 * 120  # but to no less than this a picture.
_HUGE = np.float32(1e15)  # Sums of squares of more overflow single precision.
_REGISTER_PIXELS = 1_000_000  # Pictures are reduced to about this for registration.

Callback = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Restoration:
    """What `restore` returns.

    Attributes
    ----------
    images
        The repaired stack, with the input's shape and dtype.
    damage
        (n, h, w) bool: True at the pixels that were found or known to be damaged.
    scores
        (n,) the share of each picture that is damaged, to rank them by.
    composite
        One clean picture of the scene, in average light and in the median pose.
    motions
        (n, 3) each picture's shift down and to the right, in pixels, and its anticlockwise
        rotation, in degrees, against the composite.
    noise_level, light_level
        The deviation of the noise, and of the shading that a change of exposure does not explain,
        in the pictures' own units, at the size at which they were fitted.
    reduction
        How many times smaller than the pictures that size was.
    """

    images: np.ndarray
    damage: np.ndarray
    scores: np.ndarray
    composite: np.ndarray
    motions: np.ndarray
    noise_level: float
    light_level: float
    reduction: int

    def __repr__(self) -> str:
        return (
            f"Restoration({len(self.scores)} pictures, {np.count_nonzero(self.scores)} damaged, "
            f"{self.scores.mean():.2%} of pixels)"
        )


def restore(
    stack: ArrayLike | Sequence[np.ndarray],
    *,
    mask: ArrayLike | None = None,
    low_rank: bool = False,
    align: bool = True,
    copy: bool = True,
    callback: Callback | None = None,
    n_jobs: int | None = None,
) -> Restoration:
    """Repair each picture of a stack from the others. Only damaged pixels change.

    Parameters
    ----------
    stack
        (n, h, w) or (n, h, w, c), or a list of pictures; at least three, and better five.
        With 2 or 4 channels the last is alpha: it is kept, and pixels where it is 0 are left alone.
    mask
        Damage that is known already, True or non-zero there: (n, h, w), or (h, w) for all
        pictures. NaN and masked entries count as known damage too.
    low_rank
        Return fully smoothed pictures, without their shadows, highlights and noise.
    align
        Allow for small shifts and rotations. Each picture is returned in its own position.
    copy
        If False, repair the given pictures in place and return them, which halves the memory.
    callback
        Called with a stage's name, the steps done and their total.
    n_jobs
        Threads to use. By default one a core. The result does not depend on it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> stack = rng.uniform(50, 200, (40, 60)) + rng.normal(0, 2, (5, 40, 60))
    >>> stack[3, 10:20, 10:30] = 255
    >>> damage = restore(stack).damage
    >>> bool(damage[3, 10:20, 10:30].all())
    True
    >>> damage[3, 9:21, 9:31] = False  # A few pixels of the rim are taken with it.
    >>> int(damage.sum())
    0
    """
    pictures = _pictures(stack)
    shape, count = pictures[0].shape, len(pictures)
    known = _known(mask, (count, *shape[:2]))
    size = count * (copy * pictures[0].nbytes + shape[0] * shape[1])
    require_memory(size, f"Restoring {count} pictures", "restore fewer at a time")
    if not copy and not all(picture.flags.writeable for picture in pictures):
        raise InputError("copy=False needs pictures that can be written to.")
    images: Any = np.empty((count, *shape), pictures[0].dtype) if copy else stack
    damage, composite = np.zeros((count, *shape[:2]), bool), np.empty(shape, pictures[0].dtype)
    groups = np.array_split(np.arange(count), math.ceil(count / _GROUP))
    motions: list[Motion] = []
    levels: list[tuple[float, float, int]] = []

    def advance(done: float) -> None:
        if callback:
            callback("restoring", round(100 * (len(levels) + done) / len(groups)), 100)

    def finish(job: tuple[int, Frame]) -> None:
        i, frame = job
        if copy:
            images[i] = np.ma.getdata(pictures[i])
        frame.apply(split_alpha(images[i])[0])

    with Workers(n_jobs) as workers:
        for group in (group.tolist() for group in groups):
            frames = workers.map(lambda i: _frame(pictures[i], damage[i], known[i]), group)
            scene = split_alpha(np.empty_like(composite) if levels else composite)[0]
            frames, fit, factor = _restore_group(frames, scene, low_rank, align, advance, workers)
            workers.map(finish, list(zip(group, frames, strict=True)))
            motions += [frame.motion for frame in frames]
            levels.append((fit.noise_level, fit.light_level, factor))
    if split_alpha(composite)[1] is not None:
        composite[..., -1] = functools.reduce(np.maximum, (p[..., -1] for p in pictures))
    scores = np.array([np.count_nonzero(found) / found.size for found in damage])
    poses = np.array(motions) * (1, 1, 180 / math.pi)
    return Restoration(images, damage, scores, composite, poses, *levels[0])


def _restore_group(
    frames: list[Frame],
    composite: np.ndarray,
    low_rank: bool,
    align: bool,
    advance: Callable[[float], None],
    workers: Workers,
) -> tuple[list[Frame], Fit, int]:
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
            frame.repair(frame.whole, frame.whole, repair, found, fit.noise_level, low_rank)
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
    return frame.read(frame.whole, np.empty(frame.source.shape, np.float32))


def _grey(frame: Frame) -> np.ndarray:
    """For registration. Known holes are smoothed over: their edges need not move with the scene."""
    planes = np.moveaxis(frame.source, 2, 0)
    grey = planes.astype(np.float32, order="C", copy=False).sum(axis=0, keepdims=True)
    for holes in (frame.known, frame.transparent):
        grey = grey if holes is None else interpolate(grey, holes)
    return grey[0]


def _frame(picture: np.ndarray, damage: np.ndarray, known: Any) -> Frame:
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


def split_alpha(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Views of a picture's (h, w, c) colour and of its (h, w) alpha, if it has one."""
    if picture.ndim == 3 and picture.shape[2] in (2, 4):
        return picture[..., :-1], picture[..., -1]
    return np.atleast_3d(picture), None


def _pictures(stack: Any) -> list[np.ndarray]:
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
    colours = (np.moveaxis(split_alpha(np.ma.getdata(p))[0], 2, 0) for p in pictures[:_GROUP])
    values = np.concatenate([sample(planes[:, ::3, ::3]) for planes in colours], axis=None)
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, (5, 95)).tolist() if values.size else (0, 0)
    size = max(abs(low), abs(high))
    if size > float(_HUGE) / 1e3 or 0 < size < 1e-9 or 0 < high - low < 1e-5 * size:
        raise InputError(
            f"The values lie from about {low:.9g} to {high:.9g}, which single precision cannot "
            "resolve; subtract their offset and scale them nearer to 1."
        )


def _known(mask: ArrayLike | None, shape: tuple[int, ...]) -> Sequence[Any] | np.ndarray:
    if mask is None:
        return [None] * shape[0]
    known: Any = np.asarray(mask).astype(bool, copy=False)
    if known.ndim == 4 and known.shape[:3] == shape:
        known = known.any(axis=3)
    if known.shape not in (shape, shape[1:]):
        raise InputError(f"The mask has shape {known.shape}; it must be {shape} or {shape[1:]}.")
    return np.broadcast_to(known, shape)
