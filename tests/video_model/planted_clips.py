"""Small grey or colour clips with known masks, and the two ways to separate them."""

import numpy as np
from scipy.ndimage import gaussian_filter

from ranksplit.metrics import f_measure
from ranksplit.video import Separator, Settings
from ranksplit.video.frames import from_image

SIZE = (120, 176)


def scenery(seed=0, size=SIZE):
    """A BGR picture with texture at two scales."""
    random = np.random.default_rng(seed)
    layers = [gaussian_filter(random.normal(size=size), sigma) for sigma in (1.5, 8)]
    luma = 130 + sum(18 * layer / max(layer.std(), 0.01) for layer in layers)
    return luma[..., None] * (0.9, 1.0, 0.95)


def clip(count, place=lambda t: None, *, light=lambda t, picture: picture, seed=0, size=SIZE):
    """Frames and masks of a red box whose (top, left) is `place(t)`, or which is absent."""
    random, scene = np.random.default_rng(seed), scenery(seed, size)
    frames, masks = [], np.zeros((count, *size), bool)
    for t in range(count):
        picture = light(t, scene.copy())
        if (corner := place(t)) is not None:
            top, left = corner
            masks[t, top : top + 30, max(left, 0) : max(left + 20, 0)] = True
        picture[masks[t]] = (30, 40, 200)
        picture += 2 * random.standard_normal((*size, 1), np.float32)
        frames.append(picture.clip(0, 255).astype(np.uint8))
    return frames, masks


def walking(t):
    return 40, 4 * t - 40


def separate(frames, **options):
    return list(Separator(Settings(**options)).run(map(from_image, frames)))


def found(frames, **options):
    return np.array([result.mask for result in separate(frames, **options)]) > 0


def score(frames, masks, start=0, **options):
    return f_measure(found(frames, **options)[start:], masks[start:])
