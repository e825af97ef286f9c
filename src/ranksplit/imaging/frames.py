"""One picture of a stack as seen from the stack's common frame."""

import functools
from dataclasses import dataclass, field

import numpy as np

from ranksplit.imaging.geometry import Box, Motion, lands_in, mapped_box, whole, within
from ranksplit.imaging.pixels import cast, grow
from ranksplit.imaging.warping import resample

_TOUCHED = 0.2  # The share of a pixel that damage must cover; a half would lose thin lines.
_SMEAR = 2  # Pixels: how far cubic interpolation reaches.
_TAINTED = 0.01  # The weight at which an unknown pixel spoils an interpolated one.


@dataclass(frozen=True)
class Frame:
    """Reads a picture in the common frame, and carries repairs back into the picture's own.

    The picture itself is never resampled, so pixels that are not repaired stay exactly as they
    were. `source` is (h, w, c) without alpha; the masks are (h, w). Repairs wait for `apply`, so
    that they can go into the very array that is being read.
    """

    source: np.ndarray
    damage: np.ndarray
    known: np.ndarray | None
    transparent: np.ndarray | None
    motion: Motion = field(default_factory=Motion)
    repairs: list[tuple[Box, np.ndarray, np.ndarray]] = field(default_factory=list)

    def read(self, box: Box, out: np.ndarray) -> np.ndarray | None:
        """Put `box` of the common frame into `out`. Returns where it says nothing, or None."""
        shape, masks = (
            self.source.shape,
            [m for m in (self.known, self.transparent) if m is not None],
        )
        if self.motion:
            resample(self.source, self.motion, shape, box, out=out)
            weights = (resample(mask[..., None], self.motion, shape, box) for mask in masks)
            gaps = [np.abs(weight[..., 0]) > _TAINTED for weight in weights]
            reach = mapped_box(self.motion, shape, box)
            if any(a.start == 0 or a.stop == n for a, n in zip(reach, shape, strict=False)):
                gaps.append(~lands_in(self.motion, shape, box, whole(shape)))
        else:
            out[...], gaps = self.source[box], [mask[box] for mask in masks]
        return functools.reduce(np.logical_or, gaps) if gaps else None

    def has_known_damage(self, core: Box) -> bool:
        """Whether any may lie in `core` of the common frame."""
        if self.known is None:
            return False
        return bool(self.known[mapped_box(self.motion, self.source.shape, self._owned(core))].any())

    def repair(
        self, box: Box, core: Box, sound: np.ndarray, found: np.ndarray, noise: float, smooth: bool
    ) -> None:
        """Take the damage that is `found` or known within `core` of the common frame from `sound`.

        `sound` and `found` cover `box`, which surrounds `core`. Cores that tile the common frame
        lead to pixels that tile the picture. With `smooth`, undamaged pixels are taken too.
        """
        if not smooth and self.known is None:
            core = _around(found, box, core)
        if _is_empty(core):
            return
        shape, own, mine = self.source.shape, core, np.ones((), bool)
        if self.motion:
            back, owned = self.motion.inverse(), self._owned(core)
            own = mapped_box(self.motion, shape, owned)
            if _is_empty(own):
                return
            mine, corner = lands_in(back, shape, own, owned), (box[0].start, box[1].start)
            sound = resample(sound, back, shape, own, corner=corner)
            cover = resample(found[..., None], back, shape, own, corner=corner, cubic=False)
            found = mine & (cover[..., 0] > _TOUCHED)
            # Resampling smears a thin scratch, so rims are judged again on the original pixels.
            for _ in range(_SMEAR):
                rim = np.divmod(np.flatnonzero(found & grow(mine & ~found)), found.shape[1])
                found[rim] = np.abs(self.source[own][rim] - sound[rim]).max(axis=1) > 4 * noise
            seen = lands_in(back, shape, own, core) if smooth else False
        else:
            sound, found, seen = sound[within(core, box)], found[within(core, box)], smooth
        if self.known is not None:
            found = found | (self.known[own] & mine)
        changed = found | seen
        if self.transparent is not None:
            found, changed = found & ~self.transparent[own], changed & ~self.transparent[own]
        np.copyto(self.damage[own], True, where=found)
        values = sound.reshape(-1, shape[2]).compress(changed.ravel(), axis=0)
        self.repairs.append((own, changed, cast(values, self.source.dtype)))

    def apply(self, target: np.ndarray) -> None:
        """Write the repairs into an (h, w, c) picture."""
        while self.repairs:
            box, changed, values = self.repairs.pop()
            for k in range(values.shape[1]):
                target[box][..., k][changed] = values[:, k]

    def _owned(self, core: Box) -> Box:
        """`core`, stretched over the strips of the picture that lie beyond the common frame."""
        shape = self.source.shape
        far = int(self.motion.largest(shape)) + 1
        rows, columns = (
            slice(a.start - far * (a.start == 0), a.stop + far * (a.stop == n))
            for a, n in zip(core, shape, strict=False)
        )
        return rows, columns


def _around(found: np.ndarray, box: Box, core: Box) -> Box:
    """The part of `core` within a pixel of anything `found` in `box`."""
    sides = []
    for axis, (outer, inner) in enumerate(zip(box, core, strict=True)):
        at = np.flatnonzero(found.any(axis=1 - axis)) + outer.start
        first, last = (int(at[0]) - 1, int(at[-1]) + 2) if at.size else (0, 0)
        sides.append(slice(max(first, inner.start), min(last, inner.stop)))
    return sides[0], sides[1]


def _is_empty(box: Box) -> bool:
    return any(side.start >= side.stop for side in box)
