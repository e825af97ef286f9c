"""A first picture of the empty scene, from frames that may none of them be empty."""

import itertools

import numpy as np

from ranksplit.video.grid import ZERO, Grid
from ranksplit.video.scene import Scene
from ranksplit.video.settings import Settings

_ALIKE = np.float32(4)  # Grey levels within which two samples show the same thing.
_PEERS = 12  # Each sample is compared with about this many others.
_CROWDING = np.float32(50)


def first_plate(grid: Grid, samples: list[np.ndarray], settings: Settings) -> np.ndarray:
    """The plate (3, cells) behind reduced frames, even where objects hide it in most of them.

    The start is what recurs most exactly at each cell. That includes whatever stood still for
    long, so one pass over the samples removes those things by their ghosts. A last pass averages
    each cell over the samples that have no object near it.
    """
    scene = Scene(grid, _median(samples[:: 1 + len(samples) // 16]) - ZERO, settings, 0)
    stack = [scene.align(cells - ZERO)[0] for cells in samples]
    support = _support(grid, [x[0] for x in stack])
    weights = np.square(np.square(support / support.max(axis=0)))
    plate = sum(x * weight for x, weight in zip(stack, weights, strict=True)) / weights.sum(axis=0)

    scene = Scene(grid, plate, settings, 0)
    scene.noise.settled += len(samples)
    for cells, recurs in zip(samples, support > 0.5, strict=True):
        scene.step(cells, thorough=True, resting=recurs)
    total, weight = grid.planes(3), grid.planes(1)[0]
    for cells, recurs in zip(samples[::-1], support[::-1] > 0.5, strict=True):
        view = scene.step(cells, thorough=True, resting=recurs)
        crowded = view.hidden.astype(np.float32)
        for step in (2, 3, 6):
            crowded = grid.blur(crowded, step)
        share = ~view.hidden / (1 + np.square(_CROWDING * crowded))
        if view.renewed is not None:
            total[:, view.renewed] = weight[view.renewed] = 0
        total += share * (scene.low_rank.plate + (view.x - view.background) / max(view.gain, 0.1))
        weight += share
    return (total + np.float32(1e-6) * scene.low_rank.plate) / (weight + np.float32(1e-6))


def _support(grid: Grid, lumas: list[np.ndarray]) -> np.ndarray:
    """For each sample and cell, about how many other samples look the same around that cell."""
    support = grid.planes(len(lumas)) + np.float32(1e-6)
    stride = -(-len(lumas) // _PEERS)
    for a, b in itertools.combinations(range(len(lumas)), 2):
        if (b - a - 1) % stride == 0:
            distance = grid.blur(grid.blur(np.abs(lumas[a] - lumas[b])), 2)
            alike = 1 / (1 + np.square(distance / _ALIKE))
            support[a] += alike
            support[b] += alike
    return support


def _median(layers: list[np.ndarray]) -> np.ndarray:
    """By a sorting network, which is quick for a few large arrays."""
    layers = list(layers)
    for turn in range(len(layers)):
        for k in range(turn % 2, len(layers) - 1, 2):
            pair = layers[k], layers[k + 1]
            layers[k], layers[k + 1] = np.minimum(*pair), np.maximum(*pair)
    return layers[len(layers) // 2]
