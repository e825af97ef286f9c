"""The fast filters against naive references."""

import numpy as np
import pytest
from scipy import ndimage

from ranksplit.video.frames import from_image, to_image
from ranksplit.video.grid import Grid
from ranksplit.video.regions import Regions


@pytest.mark.parametrize("seed", range(20))
def test_regions_match_scipy(seed):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 30, 2)) < random.random()
    plane = random.random((1, mask.size), np.float32)
    regions = Regions(mask)
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    assert np.array_equal(regions.area[regions.on], np.bincount(labels.ravel())[1:])
    assert np.count_nonzero(~regions.on) == ndimage.label(~mask)[1]
    totals = ndimage.sum_labels(plane.reshape(mask.shape), labels, np.arange(1, count + 1))
    assert np.allclose(regions.totals(plane, regions.on)[0, regions.on], totals)
    filled = regions.paint(regions.on | regions.holes())
    assert np.array_equal(filled, ndimage.binary_fill_holes(mask).ravel())


@pytest.mark.parametrize("size", [(7, 9), (161, 203), (481, 642), (1080, 1920)])
def test_cells_are_block_means(size):
    frame = from_image(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    grid = Grid(size)
    luma = np.pad(frame.y, [(0, -side % grid.factor) for side in size], mode="edge")
    means = luma.reshape(-1, grid.factor, luma.shape[1] // grid.factor, grid.factor).mean((1, 3))
    assert np.abs(grid.crop(grid.shrink(frame)[0]) - means).max() <= 0.501


def test_blur_and_widen_match_scipy():
    grid = Grid((30, 41))
    plane = np.random.default_rng(0).random(grid.cells, np.float32)
    picture = plane.reshape(grid.shape)
    blurred = ndimage.convolve(picture, np.outer([1, 2, 1], [1, 2, 1]) / 16)
    assert np.allclose(grid.crop(grid.blur(plane)), grid.crop(blurred))
    widest = ndimage.maximum_filter(picture, 3)
    assert np.array_equal(grid.crop(grid.widen(plane)), grid.crop(widest))


def test_colours_follow_bt601_and_come_back():
    for bgr in np.random.default_rng(0).integers(0, 256, (50, 3), np.uint8):
        frame = from_image(np.tile(bgr, (3, 5, 1)))
        luma = bgr @ [0.114, 0.587, 0.299]
        assert abs(frame.y[2, 4] - (16 + luma * 219 / 255)) < 1.1
        assert abs(frame.u[1, 2] - (128 + (bgr[0] - luma) / 1.772 * 224 / 255)) < 1.1
        assert np.abs(to_image(frame) - bgr.astype(int)).max() <= 3
