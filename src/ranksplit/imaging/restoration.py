"""`restore`: many pictures of one thing in, each one repaired out."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ranksplit.imaging.frames import Frame
from ranksplit.imaging.geometry import Motion
from ranksplit.imaging.group import restore_group
from ranksplit.imaging.inputs import as_frame, as_masks, as_pictures
from ranksplit.imaging.pixels import split_alpha
from ranksplit.support.errors import InputError
from ranksplit.support.memory import require_memory
from ranksplit.support.threads import Workers, worker_count

_GROUP = 96  # Pictures fitted together. More add little, and cost grows with the square.
_THREADED = 25_000  # Pixels a picture. On fewer, threads only wait for each other.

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
    pictures = as_pictures(stack)
    shape, count = pictures[0].shape, len(pictures)
    known = as_masks(mask, (count, *shape[:2]))
    size = count * (copy * pictures[0].nbytes + shape[0] * shape[1])
    require_memory(size, f"Restoring {count} pictures", "restore fewer at a time")
    if not copy and not all(picture.flags.writeable for picture in pictures):
        raise InputError("copy=False needs pictures that can be written to.")
    images: Any = np.empty((count, *shape), pictures[0].dtype) if copy else stack
    damage, composite = np.zeros((count, *shape[:2]), bool), np.empty(shape, pictures[0].dtype)
    groups = np.array_split(np.arange(count), math.ceil(count / _GROUP))
    scores: list[float] = []
    motions: list[Motion] = []
    levels: list[tuple[float, float, int]] = []

    def advance(done: float) -> None:
        if callback:
            callback("restoring", round(100 * (len(levels) + done) / len(groups)), 100)

    def finish(job: tuple[int, Frame]) -> float:
        i, frame = job
        if copy:
            images[i] = np.ma.getdata(pictures[i])
        frame.apply(split_alpha(images[i])[0])
        return np.count_nonzero(damage[i]) / damage[i].size

    threads = worker_count(n_jobs)
    with Workers(threads if shape[0] * shape[1] >= _THREADED else 1) as workers:
        for group in (group.tolist() for group in groups):
            frames = workers.map(lambda i: as_frame(pictures[i], damage[i], known[i]), group)
            scene = split_alpha(np.empty_like(composite) if levels else composite)[0]
            frames, fit, factor = restore_group(frames, scene, low_rank, align, advance, workers)
            scores += workers.map(finish, list(zip(group, frames, strict=True)))
            motions += [frame.motion for frame in frames]
            levels.append((fit.noise_level, fit.light_level, factor))
    if split_alpha(composite)[1] is not None:
        composite[..., -1] = functools.reduce(np.maximum, (p[..., -1] for p in pictures))
    poses = np.array(motions) * (1, 1, 180 / math.pi)
    return Restoration(images, damage, np.array(scores), composite, poses, *levels[0])
