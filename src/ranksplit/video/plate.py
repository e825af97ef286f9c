"""A first picture of the empty scene, from frames that may none of them be empty."""

import itertools

import numpy as np

from ranksplit.video.grid import ZERO, Grid
from ranksplit.video.lowrank import LowRank
from ranksplit.video.scene import Scene
from ranksplit.video.settings import Settings
from ranksplit.video.shake import Steadier

_ALIKE = np.float32(4)  # Grey levels within which two samples show the same thing.
_PEERS = 12  # Each sample is compared with about this many others.
_CROWDING = np.float32(50)  # A sample counts half where one part in this, nearby, is objects.


def first_plate(
    grid: Grid, samples: list[np.ndarray], twins: list[np.ndarray | None], settings: Settings
) -> np.ndarray:
    """The plate (3, cells) behind reduced frames, even where objects hide it in most of them.

    The start is what recurs most exactly at each cell. That includes whatever stood still for
    long, so one pass over the samples removes those things by their ghosts. A last pass averages
    each cell over the samples that have no object near it.

    `twins` holds, where there is one, a frame close in time to each sample. It shows what is at
    rest in a sample that is like no other, such as the only empty one.
    """
    steadier = Steadier(LowRank(grid, _median(samples[:: 1 + len(samples) // 16]) - ZERO, 0))
    stack = [steadier.align(cells - ZERO, np.zeros(grid.cells, bool)).x for cells in samples]
    support = _support(grid, [_soft(grid, x[0]) for x in stack])
    # One sample a cell, since an average of someone who sways has no outline to judge.
    plate, best = stack[0].copy(), grid.planes(1)[0]
    for x, recurs in zip(stack, support, strict=True):
        recurs = grid.blur(grid.blur(recurs, 2), 5)
        np.copyto(plate, x, where=recurs > best)
        np.maximum(best, recurs, out=best)

    resting = support > 0.5
    for cells, twin, calm in zip(samples, twins, resting, strict=True):
        if twin is not None:
            calm |= _alike(grid, _soft(grid, cells[0]), _soft(grid, twin[0])) > 0.5

    scene = Scene(grid, plate, settings, 0)
    scene.low_rank.settled += len(samples)
    for cells, recurs in zip(samples, resting, strict=True):
        scene.step(cells, thorough=True, resting=recurs)
    total, weight = grid.planes(3), grid.planes(1)[0]
    for cells, recurs in zip(samples[::-1], resting[::-1], strict=True):
        view = scene.step(cells, thorough=True, resting=recurs)
        crowded = view.hidden.astype(np.float32)
        for step in (2, 3, 6):
            crowded = grid.blur(crowded, step)
        share = ~view.hidden / (1 + np.square(_CROWDING * crowded))
        if view.renewed is not None:
            total[:, view.renewed] = weight[view.renewed] = 0
        total += share * (scene.low_rank.plate + (view.x - view.background) / view.gain)
        weight += share
    return (total + np.float32(1e-6) * scene.low_rank.plate) / (weight + np.float32(1e-6))


def _support(grid: Grid, lumas: list[np.ndarray]) -> np.ndarray:
    """For each sample and cell, about how many other samples look the same around that cell."""
    support = grid.planes(len(lumas))
    stride = -(-len(lumas) // _PEERS)
    for a, b in itertools.combinations(range(len(lumas)), 2):
        if (b - a - 1) % stride == 0:
            alike = _alike(grid, lumas[a], lumas[b])
            support[a] += alike
            support[b] += alike
    return support


def _soft(grid: Grid, luma: np.ndarray) -> np.ndarray:
    """Blurred, so that one stretch of water is like another."""
    return grid.blur(grid.blur(luma.astype(np.float32)), 2)


def _alike(grid: Grid, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.square(grid.blur(np.abs(a - b), 3) / _ALIKE))


def _median(layers: list[np.ndarray]) -> np.ndarray:
    """By a sorting network, which is quick for a few large arrays."""
    layers = list(layers)
    for turn in range(len(layers)):
        for k in range(turn % 2, len(layers) - 1, 2):
            pair = layers[k], layers[k + 1]
            layers[k], layers[k + 1] = np.minimum(*pair), np.maximum(*pair)
    return layers[len(layers) // 2]
