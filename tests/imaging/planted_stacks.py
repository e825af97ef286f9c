"""Stacks of pictures whose clean versions and damage are known."""

import numpy as np
from scipy import ndimage


def texture(seed, shape):
    rng = np.random.default_rng(seed)
    planes = [
        sum(s * ndimage.gaussian_filter(rng.normal(size=shape[:2]), s) for s in (1.2, 3, 8))
        for _ in range(shape[2] if len(shape) == 3 else 1)
    ]
    layers = np.dstack(planes).reshape(shape)
    return 120 + 30 * layers / layers.std()


def shots(count, shape=(64, 80), seed=0, noise=2.0, shake=0.0):
    """One scene under changing exposure, moved by up to `shake` pixels and shake / 3 degrees."""
    rng, scene = (
        np.random.default_rng(seed),
        texture(seed, (shape[0] + 24, shape[1] + 24, *shape[2:])),
    )
    stack, poses = [], rng.uniform(-shake, shake, (count, 3)) * (1, 1, 1 / 3)
    for down, right, degrees in poses:
        view = scene
        if shake:
            view = ndimage.rotate(view, degrees, (0, 1), reshape=False, mode="nearest")
            view = ndimage.shift(view, (down, right, 0)[: view.ndim], mode="nearest")
        view = view[12:-12, 12:-12] * rng.uniform(0.8, 1.15) + rng.uniform(-8, 8)
        stack.append(view + rng.normal(0, noise, shape))
    return np.rint(stack).clip(0, 255).astype(np.uint8), poses


def lit_relief(count, seed=0, shape=(64, 56)):
    """A bumpy surface under a lamp that moves, with the shadows of its own slopes."""
    rng = np.random.default_rng(seed)
    height = ndimage.gaussian_filter(rng.normal(size=shape), 7)
    normals = np.stack([*np.gradient(6 * height / height.std()), np.ones(shape)])
    normals /= np.linalg.norm(normals, axis=0)
    lamps = np.column_stack([rng.uniform(-1.5, 1.5, (count, 2)), np.ones(count)])
    shading = np.tensordot(lamps / np.linalg.norm(lamps, axis=1, keepdims=True), normals, 1)
    stack = (shading.clip(0) + 0.05) * (110 + 0.6 * texture(seed, shape))
    return np.rint(stack + rng.normal(0, 1, stack.shape)).clip(0, 255).astype(np.uint8)


def spoil(clean, seed=0, side=14):
    """A block and a scratch in every picture but the first."""
    rng, damaged = np.random.default_rng(seed), clean.copy()
    mask, (height, width) = np.zeros(clean.shape[:3], bool), clean.shape[1:3]
    for i in range(1, len(clean)):
        y, x = rng.integers(4, (height - side - 4, width - side - 4))
        damaged[i, y : y + side, x : x + side] = rng.choice([5, 235])
        mask[i, y : y + side, x : x + side] = True
        scratch = (
            np.linspace(*rng.integers(4, height - 4, 2), width - 8).astype(int),
            np.arange(4, width - 4),
        )
        damaged[i][scratch], mask[i][scratch] = 250, True
    return damaged, mask


def rms(a, b):
    return np.sqrt(np.mean(np.square(np.asarray(a, float) - b)))
