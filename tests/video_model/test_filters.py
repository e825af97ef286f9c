"""The fast filters against naive references."""

import numpy as np
import pytest
from scipy import ndimage

from ranksplit.imaging.geometry import Motion
from ranksplit.imaging.warping import warp
from ranksplit.video.cuts import Look
from ranksplit.video.detail import Detail, render
from ranksplit.video.frames import from_image, to_image
from ranksplit.video.grid import ZERO, Grid
from ranksplit.video.regions import Regions
from ranksplit.video.scene import View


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
    for reach in (1, 2):
        widest = ndimage.maximum_filter(picture, 2 * reach + 1)
        assert np.array_equal(grid.crop(grid.widen(plane, reach)), grid.crop(widest))


@pytest.mark.parametrize("size", [(90, 121), (241, 322), (700, 1100)])
@pytest.mark.parametrize("motion", [Motion(), Motion(-4.3, 5.6, 0.03), Motion(3.2, -6.1, -0.02)])
def test_outlines_follow_a_moved_frame_without_cracks_and_to_its_border(size, motion):
    grid, plain = Grid(size), from_image(np.full(size, 100, np.uint8))
    x = grid.shrink(plain) - ZERO
    objects = np.zeros(grid.shape, bool)
    objects[:40, :50] = objects[-30:, -20:] = True
    score = np.where(objects, np.float32(1), np.float32(-1)).reshape(-1)
    mask = np.zeros(size, bool)
    view = View(x, x, score, x[0], score > 0, None, motion, 1.0)
    rows = Detail(grid).outline(plain, view, mask)
    whole = np.kron(grid.crop(objects), np.ones((grid.factor,) * 2, np.float32))
    expected = warp(whole[: size[0], : size[1]], motion.scaled(grid.factor).inverse()) > 0.5
    clear = ndimage.maximum_filter(expected, 7) == ndimage.minimum_filter(expected, 7)
    assert np.array_equal(mask[clear], expected[clear])
    assert mask[rows].sum() == mask.sum()


@pytest.mark.parametrize("size", [(90, 121), (241, 322), (700, 1100)])
def test_a_ramp_of_cells_is_drawn_as_the_ramp_it_came_from(size):
    down, across = np.indices(size)
    frame = from_image(np.abs((down + 2 * across) % 400 - 200).astype(np.uint8) + 20)
    grid = Grid(size)
    drawn = render(grid, Detail(grid).ratios, grid.shrink(frame) - ZERO)
    assert np.percentile(np.abs(drawn.y - frame.y.astype(int)), 90) <= 1


def test_a_picture_is_like_itself_after_a_jump_and_unlike_another():
    random, grid = np.random.default_rng(0), Grid((120, 160))
    scenes = ndimage.gaussian_filter(random.normal(128, 300, (2, 140, 180)), (0, 3, 3))
    first, jumped, other = (
        Look(grid, grid.shrink(from_image(picture.clip(0, 255).astype(np.uint8))))
        for picture in (scenes[0, 8:128, :160], scenes[0, :120, 12:172], scenes[1, :120, :160])
    )
    assert min(first.likeness(jumped), jumped.likeness(first)) > 0.65
    assert first.likeness(other) < 0.3


def test_views_convert_like_their_copies():
    picture = np.random.default_rng(0).integers(0, 256, (21, 30, 4), np.uint8)
    colour = picture[..., :3].copy()
    for view in (picture[..., :3], colour[..., ::-1], colour[:, ::-1], np.rot90(colour)):
        assert all(map(np.array_equal, from_image(view), from_image(view.copy()), strict=True))


def test_colours_follow_bt601_and_come_back():
    for bgr in np.random.default_rng(0).integers(0, 256, (50, 3), np.uint8):
        frame = from_image(np.tile(bgr, (3, 5, 1)))
        luma = bgr @ [0.114, 0.587, 0.299]
        assert abs(frame.y[2, 4] - (16 + luma * 219 / 255)) < 1.1
        assert abs(frame.u[1, 2] - (128 + (bgr[0] - luma) / 1.772 * 224 / 255)) < 1.1
        assert np.abs(to_image(frame) - bgr.astype(int)).max() <= 3
