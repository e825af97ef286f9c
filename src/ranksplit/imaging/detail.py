"""Restoring large pictures, tile by tile, from a fit of small copies.

The small fit knows the light and the large damage. What it lacks is fine detail, which all the
pictures share up to a gain. So picture i should be  enlarge(small_i) + gain_i * detail,  where the
detail is the median over the pictures of  (picture - enlarge(small)) / gain.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranksplit.imaging.consensus import Tile, median_detail, square_errors
from ranksplit.imaging.frames import Frame
from ranksplit.imaging.geometry import Box, within
from ranksplit.imaging.model import Fit
from ranksplit.imaging.pixels import (
    box_mean,
    cast,
    compiled_type,
    grow,
    interpolate,
    quantile,
    sample,
)

_TILE = (184, 248)  # Small enough for the noise to be even across it, and to stay in cache.
_MARGIN = 4  # Covers the 5 x 5 window below, and the taps of cubic interpolation.
_VOTERS = 9  # The least damaged pictures of a tile. Their median has under half the noise of one.
_NOISE_ROWS = 12  # Of a tile; the noise is measured on these.
_ABREAST = 4  # Pictures searched together: fewer calls, which threads wait for each other at.
_LEAST_GAIN = 0.25  # Dividing by less would blow up a dark picture's noise.
_SLIP = 0.003  # Edges may be a ninth of a pixel off: the square of half that.
_RESTLESS = 0.15  # Of the squared quartile range; 0.55 would count the noise twice.
_ALONE = 7.0**2  # A pixel's squared error, in variances, that is damage with no other sign.
_SEED = 4.5**2  # The same, where the small fit found damage too.
_PATCH = 3.5  # The mean squared error of a 5 x 5 window there; noise gives 1.


def tiles(shape: tuple[int, ...]) -> list[Box]:
    """Boxes that cover a picture."""
    rows, columns = (
        [slice(at, min(at + step, size)) for at in range(0, size, step)]
        for size, step in zip(shape, _TILE, strict=False)
    )
    return [(row, column) for row in rows for column in columns]


class Enlarger:
    """Carries a `Fit` of pictures reduced by `factor` over to the pictures themselves.

    `smooth` holds the small low-rank pictures if those are wanted in place of repairs.
    """

    def __init__(
        self,
        frames: Sequence[Frame],
        fit: Fit,
        factor: int,
        smooth: np.ndarray | None,
        composite: np.ndarray,
    ) -> None:
        self.frames, self.fit, self.factor, self.composite = frames, fit, factor, composite
        mean = fit.repaired.mean(axis=0, keepdims=True)
        self.mean, self.smooth = _interleaved(mean)[0], smooth is not None
        self.levels, self.gains = _levels_and_gains(fit.repaired, mean)
        self.wanted = (
            (self.levels, self.gains) if smooth is None else _levels_and_gains(smooth, mean)
        )
        held: Any = np.iinfo(composite.dtype) if composite.dtype.kind in "iu" else np.finfo("f")
        self.limits = np.array([held.min, held.max], np.float32)
        self.suspect = grow(fit.damage)
        self.unfit = fit.damage | fit.unknown
        self.dimness = 1 / self.gains.mean(axis=(1, 2, 3))

    def restore(self, core: Box) -> None:
        """Find and repair the damage in one tile of every picture, and fill the composite."""
        rows, columns = (
            slice(max(side.start - _MARGIN, 0), min(side.stop + _MARGIN, size))
            for side, size in zip(core, self.composite.shape, strict=False)
        )
        box = rows, columns
        grid = _Grid(box, self.factor, self.mean.shape)
        tile, height = self._read(box, grid), grid.shape[0]
        spoilt = self.unfit[:, grid.rows, grid.columns].mean(axis=(1, 2))
        detail, spread = self._consensus(tile, spoilt, grid)
        scene = grid.enlarge(self.mean) + detail
        self.composite[core] = cast(scene[within(core, box)], self.composite.dtype)

        unrest, everyone = _unrest(scene, spread), np.arange(len(self.frames))
        against = tile, detail.reshape(height, -1), self.limits, _ALONE * unrest.reshape(height, -1)
        few, peaks = square_errors(*against, everyone, min(_NOISE_ROWS, height))
        noise = _noise(few, spoilt) + np.float32(self.fit.floor**2)
        suspect = grid.widen_mask(self.suspect)
        wanted = [self.smooth or frame.has_known_damage(core) for frame in self.frames]
        doubtful = np.flatnonzero(suspect.any(axis=(1, 2)) | (peaks > _ALONE * noise) | wanted)
        for start in range(0, len(doubtful), _ABREAST):
            some = doubtful[start : start + _ABREAST]
            errors = square_errors(*against, some, height)[0].reshape(-1, *grid.shape)
            errors /= unrest + noise[some, None, None, None]
            for i, found in zip(some, _find(errors, suspect[some][:, grid.nearest]), strict=True):
                if wanted[i] or found.any():
                    level, gain = (grid.enlarge(small[i]) for small in self.wanted)
                    gain *= detail
                    level += gain
                    self.frames[i].repair(box, core, level, found, noise[i] ** 0.5, self.smooth)

    def _read(self, box: Box, grid: _Grid) -> Tile:
        pixels = np.empty((len(self.frames), *grid.shape), compiled_type(self.composite.dtype))
        hidden, gapped = np.empty(pixels.shape[:3], bool), np.zeros(pixels.shape[:2], bool)
        for i, frame in enumerate(self.frames):
            if (gaps := frame.read(box, pixels[i])) is not None:
                hidden[i], gapped[i] = gaps, gaps.any(axis=1)
        small = grid.widen(self.levels), grid.widen(self.gains)
        return Tile(pixels.reshape(*gapped.shape, -1), hidden, gapped, *small, grid.down)

    def _consensus(
        self, tile: Tile, spoilt: np.ndarray, grid: _Grid
    ) -> tuple[np.ndarray, np.ndarray]:
        ranked = np.lexsort((self.dimness, spoilt))
        # In a crowd, only all the pictures together are sure to show every pixel.
        voters = ranked if spoilt[ranked[:_VOTERS]].mean() > 0.1 else ranked[:_VOTERS]
        both = median_detail(tile, grid.widen_mask(self.fit.damage), voters)
        detail, spread = (values.reshape(grid.shape) for values in both)
        if tile.gapped.any() and np.isnan(detail).any():  # No picture shows these pixels.
            unseen = np.isnan(detail).any(axis=2)
            detail[...] = np.moveaxis(interpolate(np.moveaxis(detail, 2, 0).copy(), unseen), 0, 2)
            spread[unseen] = 0
        return detail, spread


class _Grid:
    """Bilinear enlargement of (..., h, w, c) small pictures to one box of the large ones."""

    def __init__(self, box: Box, factor: int, small: tuple[int, ...]) -> None:
        y, x = (
            ((np.arange(side.start, side.stop) + 0.5) / factor - 0.5).clip(0, size - 1)
            for side, size in zip(box, small, strict=False)
        )
        self.shape = len(y), len(x), small[2]
        self.rows, self.columns = (slice(int(at[0]), int(np.ceil(at[-1])) + 1) for at in (y, x))
        self.down, self.across = (y - self.rows.start).astype(np.float32), x - self.columns.start
        self.nearest = np.rint(self.down).astype(int)
        self.lengthen = _hats(self.down)
        hats, channels = _hats(self.across).T, small[2]
        self.stretch = np.zeros((len(hats) * channels, len(x) * channels), np.float32)
        for channel in range(channels):
            self.stretch[channel::channels, channel::channels] = hats

    def widen(self, small: np.ndarray) -> np.ndarray:
        """Enlarge along the rows only, to (..., a few rows, columns * channels)."""
        part = small[..., self.rows, self.columns, :]
        return (part.reshape(-1, len(self.stretch)) @ self.stretch).reshape(*part.shape[:-2], -1)

    def widen_mask(self, masks: np.ndarray) -> np.ndarray:
        return masks[:, self.rows, self.columns].take(np.rint(self.across).astype(int), axis=2)

    def enlarge(self, small: np.ndarray) -> np.ndarray:
        return (self.lengthen @ self.widen(small)).reshape(self.shape)


def _hats(places: np.ndarray) -> np.ndarray:
    knots = np.arange(int(np.ceil(places[-1])) + 1)
    return np.maximum(1 - np.abs(places[:, None] - knots), 0).astype(np.float32)


def _interleaved(stack: np.ndarray) -> np.ndarray:
    return np.moveaxis(stack, 1, 3).astype(np.float32, order="C")


def _levels_and_gains(stack: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A gain is a picture's contrast against the mean's: local where there is texture to tell."""
    own, common = stack - box_mean(stack, 3), mean - box_mean(mean, 3)
    shared, power = own * common, common * common + 1e-20
    prior = power.mean(axis=(2, 3), keepdims=True)
    overall = (shared.mean(axis=(2, 3), keepdims=True) + 1e-20) / prior
    local = (box_mean(shared, 5) + prior * overall) / (box_mean(power, 5) + prior)
    return _interleaved(stack), _interleaved(np.maximum(local, _LEAST_GAIN))


def _unrest(scene: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The variance that is not noise: edges move a little, and leaves and water a lot."""
    unrest = _RESTLESS / _SLIP * np.square(spread)
    unrest[1:-1] += np.square(scene[2:] - scene[:-2])
    unrest[:, 1:-1] += np.square(scene[:, 2:] - scene[:, :-2])
    return np.multiply(unrest, _SLIP, out=unrest)


def _noise(errors: np.ndarray, spoilt: np.ndarray) -> np.ndarray:
    """Each picture's noise variance in a tile; the stack's, if much of the tile is damaged."""
    # From the upper quartile, since a median leaves many errors at exactly 0.
    own = quantile(sample(errors, 512), 0.75) / 1.32
    common = np.fmax(quantile(own, 0.5), 0)
    return np.where(spoilt < 0.1, np.fmax(own, common), common)


def _find(ratios: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """Pixels that are far off, their neighbours, and the patches that are `suspect` and off.

    `ratios` are (n, h, w, c) squared errors in variances.
    """
    channels = ratios.shape[-1]
    ratio = ratios.reshape(-1, channels) @ np.full(channels, 1 / channels, np.float32)
    ratio = np.fmax(ratio, 0, out=ratio).reshape(suspect.shape)
    found = (ratio > _ALONE) | (suspect & (ratio > _SEED))
    found |= grow(found) & (ratio > _SEED / 2)
    if suspect.any():
        patch = box_mean(np.minimum(ratio, 9), 5)
        found |= suspect & (patch > _PATCH) & ((ratio > _PATCH) | (patch > 2 * _PATCH))
    return found
