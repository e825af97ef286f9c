"""Finding how the pictures of a stack lie against each other."""

import math
from collections.abc import Sequence

import numpy as np

from ranksplit.imaging.geometry import Motion, after
from ranksplit.imaging.pixels import box_mean, quantile, reduce
from ranksplit.imaging.registration import LEAST_MOTION, Reference
from ranksplit.imaging.warping import warp
from ranksplit.support.threads import Workers

_PATCHES = 300  # More than for video: there are few pictures, and each is looked at closely.
_THUMBNAIL = 128 * 128  # Pixels; enough to tell which picture is the most typical.
_WINDOW = 64  # Pixels a side.
_CLEAR = 0.7  # The share of the misfit that a true motion leaves. A moving lamp leaves 0.75 to 1.
_SHADOW_REACH = 0.035  # Of the short side. The motions that a moving lamp fakes are smaller.


def find_motions(greys: Sequence[np.ndarray], workers: Workers) -> list[Motion]:
    """Each picture's motion against the stack's median pose; none for a stack that is aligned.

    A lamp that moves shifts shadows and highlights, which reads as a slight motion. So motions
    count only if undoing them makes the fine detail of the pictures agree clearly better.
    """
    shape, still = greys[0].shape, [Motion()] * len(greys)
    factor = max(1, min(math.isqrt(greys[0].size // _THUMBNAIL), min(shape) // 4))
    thumbnails = np.stack(workers.map(lambda grey: reduce(grey[..., None], factor)[0], greys))
    typical = int(_correlations(_texture(thumbnails)).sum(axis=1).argmax())
    motions = workers.map(_reference(greys[typical]).estimate, greys)
    moved = np.flatnonzero([bool(motion) for motion in motions])
    if not moved.size:
        return still
    ratio = _misfits(greys, motions, workers) / _misfits(greys, still, workers)
    far = np.array([motion.largest(shape) > _SHADOW_REACH * min(shape) for motion in motions])
    clear = (ratio < _CLEAR) | (far & (ratio < 1))
    if clear[moved].mean() < 0.5:
        return [m if r < _CLEAR**2 else Motion() for m, r in zip(motions, ratio, strict=True)]

    # A picture in a very different light matches only others like it.
    likeness, placed = _correlations(thumbnails), [typical, *moved]
    waiting = sorted(set(range(len(greys))) - set(placed))
    while waiting:
        pairs = likeness[np.ix_(waiting, placed)]
        row, column = np.unravel_index(pairs.argmax(), pairs.shape)
        late, like = waiting.pop(row), placed[column]
        motions[late] = _reference(warp(greys[like], motions[like])).estimate(greys[late])
        if motions[late]:
            placed.append(late)
    return _about_median(motions, shape)


def _reference(grey: np.ndarray) -> Reference:
    return Reference(grey, rotation=True, patches=_PATCHES)


def _misfits(greys: Sequence[np.ndarray], motions: list[Motion], workers: Workers) -> np.ndarray:
    """How badly each picture's fine detail agrees with its nearest three, in nine windows."""
    shape = greys[0].shape
    rows, columns = (
        [
            slice(at, at + min(_WINDOW, n // 3))
            for at in np.linspace(0, n - min(_WINDOW, n // 3), 3, dtype=int)
        ]
        for n in shape
    )

    def windows(i: int) -> np.ndarray:
        aligned = warp(greys[i], motions[i])
        return _texture(np.block([[aligned[row, column] for column in columns] for row in rows]))

    agreement = _correlations(np.stack(workers.map(windows, range(len(greys)))))
    return 1.001 - np.sort(agreement, axis=1)[:, -4:-1].mean(axis=1)


def _correlations(pictures: np.ndarray) -> np.ndarray:
    rows = pictures.reshape(len(pictures), -1)
    rows = rows - rows.mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30
    return rows @ rows.T


def _texture(grey: np.ndarray) -> np.ndarray:
    """Fine detail at unit contrast everywhere, which light hardly changes."""
    detail = grey - box_mean(grey, 5)
    contrast = box_mean(detail * detail, 7)
    return detail / np.sqrt(contrast + 0.1 * contrast.mean(axis=(-2, -1), keepdims=True) + 1e-30)


def _about_median(motions: list[Motion], shape: tuple[int, ...]) -> list[Motion]:
    middle = Motion(*quantile(np.array(motions), 0.5, axis=0).tolist()).inverse()
    rebased = [after(m, middle) for m in motions]
    return [m if m.largest(shape) >= LEAST_MOTION else Motion() for m in rebased]
