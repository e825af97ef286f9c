import numpy as np
import pytest
from scipy import ndimage

from ranksplit import InputError
from ranksplit.imaging.geometry import Motion, outside
from ranksplit.imaging.registration import Reference
from ranksplit.imaging.warping import warp


def scene(seed, shape=(240, 320)):
    rng = np.random.default_rng(seed)
    layers = sum(s * ndimage.gaussian_filter(rng.normal(size=shape), s) for s in (1, 3, 9))
    return 128 + 35 * layers / layers.std()


def naive_warp(image, motion, order):
    cos, sin = np.cos(motion.angle), np.sin(motion.angle)
    turn, centre = np.array([[cos, -sin], [sin, cos]]), (np.array(image.shape) - 1) / 2
    offset = centre - turn @ centre + motion[:2]
    return ndimage.affine_transform(image, turn, offset, order=order, mode="nearest")


def spoil(image, rng):
    """Uneven light, noise, and an object over a fifth of the view."""
    image = image * np.linspace(0.5, 1.1, image.shape[1]) + 15 + rng.normal(0, 2, image.shape)
    image[60:180, 40:170] = scene(99)[:120, :130]
    return image.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("rotation", [False, True])
def test_finds_planted_motion_despite_light_and_objects(seed, rotation):
    rng = np.random.default_rng(seed)
    truth = Motion(*rng.uniform(-15, 15, 2), rng.uniform(-0.08, 0.08) * rotation)
    moved = spoil(naive_warp(scene(seed), truth.inverse(), 3), rng)
    found = Reference(scene(seed), rotation=rotation).estimate(moved)
    assert Motion(*np.subtract(found, truth)).largest(moved.shape) < 0.2


@pytest.mark.parametrize("seed", range(4))
def test_reports_no_motion_when_there_is_none(seed):
    rng = np.random.default_rng(seed)
    reference = Reference(scene(seed), rotation=True)
    assert reference.estimate(spoil(scene(seed), rng)) == Motion()
    assert reference.estimate(scene(seed + 50)) == Motion()
    assert reference.estimate(np.zeros((240, 320))) == Motion()


@pytest.mark.parametrize("shape", [(1, 1), (5, 400), (17, 16), (64, 64)])
def test_flat_and_tiny_references_give_no_motion(shape):
    assert not Reference(np.ones(shape)).estimate(np.random.default_rng(0).random(shape))


def test_refuses_another_size():
    with pytest.raises(InputError, match="reference"):
        Reference(scene(0)).estimate(np.zeros((3, 3)))


@pytest.mark.parametrize("motion", [Motion(2, -3), Motion(-0.3, 1.6), Motion(1.2, 0.4, -0.1)])
def test_warp_agrees_with_scipy(motion):
    image = scene(0, (50, 70)).astype(np.float32)
    # Under rotation the second pass runs at a slant, so only a plane comes out the same.
    plane = np.add.outer(np.arange(50.0), 2 * np.arange(70.0)) if motion.angle else image
    edges = np.s_[6:-6, 6:-6] if motion.angle else np.s_[:]
    assert np.abs(warp(plane, motion) - naive_warp(plane, motion, 1))[edges].max() < 0.01
    assert np.abs(warp(image, motion) - naive_warp(image, motion, 1)).mean() < 0.2
    inner = ~ndimage.binary_dilation(outside(image.shape, motion), iterations=3, border_value=1)
    spline = naive_warp(image, motion, 3)
    errors = [np.abs(warp(image, motion, cubic=c) - spline)[inner].mean() for c in (False, True)]
    assert errors[1] < 0.5 * errors[0] + 1e-3
    colour = np.dstack([image] * 3).clip(0, 255).astype(np.uint8)
    box = np.s_[10:30, 25:60]
    expected = warp(colour[..., 0].astype(float), motion)[box]
    assert np.abs(warp(colour, motion)[box][..., 1] - expected).max() < 0.6


def test_outside_marks_what_the_picture_does_not_show():
    assert np.array_equal(outside((3, 4), Motion(0, 1)), np.tile([0, 0, 0, 1], (3, 1)))
